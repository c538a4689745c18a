package simulated

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/kubeletsim"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
)

// logs serves pods/log.
type logs struct {
	pods  informer.Cache[*corev1.Pod]
	rules *behavior.Rules
	now   func() time.Time

	mu        sync.Mutex
	followers map[types.UID][]*stream
}

func newLogs(host *registry.Host) *logs {
	l := &logs{pods: informer.CacheOf[*corev1.Pod](host.Informers.Core().V1().Pods()), rules: rulesOf(host), now: host.Now, followers: map[types.UID][]*stream{}}
	l.pods.OnChange(func(old, pod *corev1.Pod) {
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, follower := range l.followers[informer.Latest(old, pod).UID] {
			follower.update(pod)
		}
	})
	return l
}

func (*logs) New() runtime.Object { return &corev1.Pod{} }

func (*logs) Destroy() {}

func (*logs) ProducesMIMETypes(string) []string { return []string{"text/plain"} }

func (*logs) ProducesObject(string) any { return "" }

func (*logs) NewGetOptions() (runtime.Object, bool, string) {
	return &corev1.PodLogOptions{}, false, ""
}

func (l *logs) Get(ctx context.Context, name string, given runtime.Object) (runtime.Object, error) {
	options := given.(*corev1.PodLogOptions)
	if errs := validateLogOptions(options); len(errs) > 0 {
		return nil, apierrors.NewInvalid(schema.GroupKind{Kind: "PodLogOptions"}, name, errs)
	}
	pod := l.pods.Get(request.NamespaceValue(ctx), name)
	if pod == nil {
		return nil, apierrors.NewNotFound(corev1.Resource("pods"), name)
	}
	if options.Container == "" {
		var names []string
		for _, container := range pod.Spec.Containers {
			names = append(names, container.Name)
		}
		if len(names) != 1 {
			return nil, apierrors.NewBadRequest(fmt.Sprintf("a container name must be specified for pod %s, choose one of: %v", name, names))
		}
		options.Container = names[0]
	}
	s := &stream{logs: l, pod: pod, options: options, more: make(chan struct{}, 1)}
	if pod.Spec.NodeName == "" {
		s.log.Ended = true
		return s, nil
	}
	var err error
	if s.log, err = kubeletsim.ContainerLog(l.rules, pod, options.Container, options.Previous); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	lines := slices.DeleteFunc(slices.Clone(s.log.Lines), func(line kubeletsim.LogLine) bool {
		return options.SinceTime != nil && line.At.Before(options.SinceTime.Time) ||
			options.SinceSeconds != nil && l.now().Sub(line.At).Seconds() > float64(*options.SinceSeconds)
	})
	if tail := options.TailLines; tail != nil && *tail < int64(len(lines)) {
		lines = lines[int64(len(lines))-*tail:]
	}
	s.write(lines)
	s.log.Ended = s.log.Ended || !options.Follow
	return s, nil
}

func validateLogOptions(o *corev1.PodLogOptions) (errs field.ErrorList) {
	atLeast := func(name string, value *int64, least int64) {
		if value != nil && *value < least {
			errs = append(errs, field.Invalid(field.NewPath(name), *value, fmt.Sprintf("must be greater than or equal to %d", least)))
		}
	}
	atLeast("tailLines", o.TailLines, 0)
	atLeast("limitBytes", o.LimitBytes, 1)
	atLeast("sinceSeconds", o.SinceSeconds, 1)
	if o.SinceSeconds != nil && o.SinceTime != nil {
		errs = append(errs, field.Forbidden(field.NewPath(""), "at most one of `sinceTime` or `sinceSeconds` may be specified"))
	}
	return errs
}

// stream is the reply to one request for a log. Once it is followed, the logs' lock guards it.
type stream struct {
	logs    *logs
	pod     *corev1.Pod
	options *corev1.PodLogOptions
	ctx     context.Context
	more    chan struct{}
	log     kubeletsim.Log // as far as it has been written
	unread  bytes.Buffer
}

func (*stream) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }

func (s *stream) DeepCopyObject() runtime.Object { return s }

// InputStream implements rest.ResourceStreamer.
func (s *stream) InputStream(ctx context.Context, _, _ string) (io.ReadCloser, bool, string, error) {
	s.logs.mu.Lock()
	defer s.logs.mu.Unlock()
	s.ctx, s.logs.followers[s.pod.UID] = ctx, append(s.logs.followers[s.pod.UID], s)
	s.update(s.logs.pods.Get(s.pod.Namespace, s.pod.Name))
	var reader io.Reader = s
	if limit := s.options.LimitBytes; limit != nil {
		reader = io.LimitReader(s, *limit)
	}
	return struct {
		io.Reader
		io.Closer
	}{reader, s}, s.options.Follow, "text/plain", nil
}

func (s *stream) write(lines []kubeletsim.LogLine) {
	for _, line := range lines {
		if s.options.Timestamps {
			s.unread.WriteString(line.At.UTC().Format("2006-01-02T15:04:05.000000000Z "))
		}
		s.unread.WriteString(line.Text + "\n")
	}
}

// update appends the followed container's new log lines.
func (s *stream) update(pod *corev1.Pod) {
	if s.log.Ended {
		return
	}
	next := kubeletsim.Log{Ended: true}
	for _, previous := range []bool{false, true} {
		if pod == nil {
			break
		}
		if log, err := kubeletsim.ContainerLog(s.logs.rules, pod, s.options.Container, previous); err == nil && log.Run == s.log.Run {
			next = log
			break
		}
	}
	// A changed log text is shown from its first new line on.
	same := 0
	for same < min(len(next.Lines), len(s.log.Lines)) && next.Lines[same].Text == s.log.Lines[same].Text {
		same++
	}
	s.write(next.Lines[same:])
	s.log = next
	select {
	case s.more <- struct{}{}:
	default:
	}
}

func (s *stream) Read(into []byte) (int, error) {
	for {
		s.logs.mu.Lock()
		n, err := s.unread.Read(into)
		ended := s.log.Ended
		s.logs.mu.Unlock()
		if n > 0 || ended {
			return n, err
		}
		select {
		case <-s.more:
		case <-s.ctx.Done():
			return 0, io.EOF
		}
	}
}

func (s *stream) Close() error {
	s.logs.mu.Lock()
	defer s.logs.mu.Unlock()
	others := slices.DeleteFunc(s.logs.followers[s.pod.UID], func(other *stream) bool { return other == s })
	if s.logs.followers[s.pod.UID] = others; len(others) == 0 {
		delete(s.logs.followers, s.pod.UID)
	}
	return nil
}
