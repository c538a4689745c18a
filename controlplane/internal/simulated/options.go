package simulated

import (
	"cmp"
	"errors"
	"net/url"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/conversion"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/minicp-dev/minicp/internal/features"
)

// registerOptions teaches the scheme to read the subresources' query parameters.
func registerOptions(scheme *runtime.Scheme) error {
	return errors.Join(
		fromQuery(scheme, func(q *query, o *corev1.PodLogOptions) {
			o.Container, o.Follow, o.Previous, o.Timestamps = q.Get("container"), q.flag("follow"), q.flag("previous"), q.flag("timestamps")
			o.SinceSeconds, o.TailLines, o.LimitBytes, o.SinceTime = q.number("sinceSeconds"), q.number("tailLines"), q.number("limitBytes"), q.time("sinceTime")
			if q.Has("stream") && features.Enabled(features.PodLogsQuerySplitStreams) {
				o.Stream = new(q.Get("stream"))
			}
		}),
		fromQuery(scheme, func(q *query, o *corev1.PodExecOptions) {
			o.Container, o.Command = q.Get("container"), q.Values["command"]
			o.Stdin, o.Stdout, o.Stderr, o.TTY = q.flag("stdin"), q.flag("stdout"), q.flag("stderr"), q.flag("tty")
		}),
		fromQuery(scheme, func(q *query, o *corev1.PodAttachOptions) {
			o.Container, o.Stdin, o.Stdout, o.Stderr, o.TTY = q.Get("container"), q.flag("stdin"), q.flag("stdout"), q.flag("stderr"), q.flag("tty")
		}),
		fromQuery(scheme, func(q *query, o *corev1.PodPortForwardOptions) {
			for text := range strings.FieldsFuncSeq(strings.Join(q.Values["ports"], ","), func(r rune) bool { return r == ',' }) {
				port, err := strconv.ParseUint(text, 10, 16)
				o.Ports, q.err = append(o.Ports, int32(port)), cmp.Or(q.err, err)
			}
		}),
		fromQuery(scheme, func(q *query, o *corev1.PodProxyOptions) { o.Path = q.Get("path") }),
		fromQuery(scheme, func(q *query, o *corev1.NodeProxyOptions) { o.Path = q.Get("path") }),
		fromQuery(scheme, func(q *query, o *corev1.ServiceProxyOptions) { o.Path = q.Get("path") }),
	)
}

func fromQuery[T any](scheme *runtime.Scheme, read func(*query, *T)) error {
	return scheme.AddConversionFunc((*url.Values)(nil), (*T)(nil), func(values, options any, _ conversion.Scope) error {
		q := &query{Values: *values.(*url.Values)}
		read(q, options.(*T))
		return q.err
	})
}

// query keeps the first error in reading parameters.
type query struct {
	url.Values
	err error
}

func (q *query) flag(name string) bool {
	return q.Has(name) && q.Get(name) != "0" && !strings.EqualFold(q.Get(name), "false")
}

func (q *query) number(name string) *int64 {
	if !q.Has(name) {
		return nil
	}
	number, err := strconv.ParseInt(q.Get(name), 10, 64)
	q.err = cmp.Or(q.err, err)
	return &number
}

func (q *query) time(name string) *metav1.Time {
	if !q.Has(name) {
		return nil
	}
	at := &metav1.Time{}
	q.err = cmp.Or(q.err, at.UnmarshalQueryParameter(q.Get(name)))
	return at
}
