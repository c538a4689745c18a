package simulated

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/conversion"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/minicp-dev/minicp/controlplane/internal/registry"
)

var (
	streamMethods = []string{http.MethodGet, http.MethodPost}
	proxyMethods  = []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodHead, http.MethodOptions}
)

// unsupported rejects requests for a subresource that needs a real container. Authorization and
// admission see the request as they would in any cluster.
type unsupported struct {
	options      runtime.Object
	methods      []string
	find         func(ctx context.Context, name string) error
	what, action string
}

func finder[T registry.Object](host *registry.Host, plural string) func(context.Context, string) error {
	store := registry.StoreOf[T](host, corev1.Resource(plural))
	return func(ctx context.Context, name string) error {
		// A proxy's target is written [scheme:]name[:port].
		if parts := strings.Split(name, ":"); len(parts) > 1 {
			name = parts[len(parts)-2]
		}
		_, err := store.Get(ctx, name, &metav1.GetOptions{})
		return err
	}
}

func (r unsupported) New() runtime.Object { return r.options.DeepCopyObject() }

func (unsupported) Destroy() {}

func (r unsupported) ConnectMethods() []string { return r.methods }

func (r unsupported) NewConnectOptions() (runtime.Object, bool, string) {
	if len(r.methods) == len(proxyMethods) {
		return r.New(), true, "path"
	}
	return r.New(), false, ""
}

func (r unsupported) Connect(ctx context.Context, name string, _ runtime.Object, _ rest.Responder) (http.Handler, error) {
	if err := r.find(ctx, name); err != nil {
		return nil, err
	}
	return nil, apierrors.NewBadRequest(fmt.Sprintf("%s %q is simulated: minicp runs no containers, so there is nothing to %s", r.what, name, r.action))
}

// registerOptions teaches the scheme to read the subresources' query parameters.
func registerOptions(scheme *runtime.Scheme) error {
	return errors.Join(
		fromQuery(scheme, func(q *query, o *corev1.PodLogOptions) {
			o.Container, o.Follow, o.Previous, o.Timestamps = q.Get("container"), q.flag("follow"), q.flag("previous"), q.flag("timestamps")
			o.SinceSeconds, o.TailLines, o.LimitBytes, o.SinceTime = q.number("sinceSeconds"), q.number("tailLines"), q.number("limitBytes"), q.time("sinceTime")
		}),
		fromQuery(scheme, func(q *query, o *corev1.PodExecOptions) {
			o.Container, o.Command = q.Get("container"), q.Values["command"]
			o.Stdin, o.Stdout, o.Stderr, o.TTY = q.flag("stdin"), q.flag("stdout"), q.flag("stderr"), q.flag("tty")
		}),
		fromQuery(scheme, func(q *query, o *corev1.PodAttachOptions) {
			o.Container, o.Stdin, o.Stdout, o.Stderr, o.TTY = q.Get("container"), q.flag("stdin"), q.flag("stdout"), q.flag("stderr"), q.flag("tty")
		}),
		fromQuery(scheme, func(*query, *corev1.PodPortForwardOptions) {}),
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
