package streams

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/clock"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/kubeletsim/containers"
)

// logs serves pods/log.
type logs struct {
	backend

	mu        sync.Mutex
	followers map[types.UID][]*stream
}

func newLogs(b backend) *logs {
	l := &logs{backend: b, followers: map[types.UID][]*stream{}}
	l.pods.OnChange(func(old, pod *corev1.Pod) {
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, follower := range l.followers[informer.Latest(old, pod).UID] {
			if pod != nil {
				follower.latest.Store(pod)
			}
			follower.wake()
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
	pod, err := l.pod(ctx, name)
	if err != nil {
		return nil, err
	} else if options.Container, err = containerName(pod, options.Container); err != nil {
		return nil, err
	}
	s := &stream{logs: l, pod: pod, options: options, more: make(chan struct{}, 1)}
	if s.latest.Store(pod); pod.Spec.NodeName == "" {
		s.log.Ended = true
		return s, nil
	} else if s.log, err = l.runtime().Log(pod, options.Container, options.Previous); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	now := l.runtime().Env.Clock.Now()
	entries := slices.DeleteFunc(slices.Clone(s.log.Entries), func(e containers.Entry) bool {
		return options.SinceTime != nil && e.At.Before(options.SinceTime.Time) || options.SinceSeconds != nil && now.Sub(e.At).Seconds() > float64(*options.SinceSeconds)
	})
	if options.TailLines != nil {
		entries = lastLines(entries, *options.TailLines)
	}
	s.write(entries)
	s.log.Ended = s.log.Ended || !options.Follow
	return s, nil
}

func lastLines(entries []containers.Entry, count int64) []containers.Entry {
	first := len(entries)
	for ; first > 0 && count > 0; first-- {
		if first == 1 || strings.HasSuffix(entries[first-2].Text, "\n") {
			count--
		}
	}
	return entries[first:]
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
	if stream := ptr.Deref(o.Stream, corev1.LogStreamAll); stream != corev1.LogStreamAll {
		if stream != corev1.LogStreamStdout && stream != corev1.LogStreamStderr {
			errs = append(errs, field.NotSupported(field.NewPath("stream"), stream, []string{corev1.LogStreamAll, corev1.LogStreamStderr, corev1.LogStreamStdout}))
		}
		if o.TailLines != nil {
			errs = append(errs, field.Forbidden(field.NewPath(""), "`tailLines` and specific `stream` are mutually exclusive for now"))
		}
	}
	return errs
}

// stream is the reply to one request for a log.
type stream struct {
	logs    *logs
	pod     *corev1.Pod
	options *corev1.PodLogOptions
	ctx     context.Context
	// latest is the pod's last state, also after its deletion.
	latest  atomic.Pointer[corev1.Pod]
	more    chan struct{}
	log     containers.Log // as far as it has been written
	unread  bytes.Buffer
	midLine bool
}

func (s *stream) wake() {
	select {
	case s.more <- struct{}{}:
	default:
	}
}

func (*stream) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }

func (s *stream) DeepCopyObject() runtime.Object { return s }

// InputStream implements rest.ResourceStreamer.
func (s *stream) InputStream(ctx context.Context, _, _ string) (io.ReadCloser, bool, string, error) {
	s.logs.mu.Lock()
	defer s.logs.mu.Unlock()
	s.ctx, s.logs.followers[s.pod.UID] = ctx, append(s.logs.followers[s.pod.UID], s)
	if pod := s.logs.pods.Get(s.pod.Namespace, s.pod.Name); pod != nil && pod.UID == s.pod.UID {
		s.latest.Store(pod)
	}
	s.wake()
	var reader io.Reader = s
	if limit := s.options.LimitBytes; limit != nil {
		reader = io.LimitReader(s, *limit)
	}
	return struct {
		io.Reader
		io.Closer
	}{reader, s}, s.options.Follow, "text/plain", nil
}

func (s *stream) write(entries []containers.Entry) {
	wanted := ptr.Deref(s.options.Stream, corev1.LogStreamAll)
	for _, entry := range entries {
		if wanted != corev1.LogStreamAll && entry.Stderr != (wanted == corev1.LogStreamStderr) {
			continue
		}
		if s.options.Timestamps && !s.midLine {
			s.unread.WriteString(entry.At.UTC().Format("2006-01-02T15:04:05.000000000Z "))
		}
		s.unread.WriteString(entry.Text)
		s.midLine = !strings.HasSuffix(entry.Text, "\n")
	}
}

// update appends the followed run's new entries.
func (s *stream) update() {
	current := s.logs.pods.Get(s.pod.Namespace, s.pod.Name)
	next := containers.Log{Ended: true}
	for _, previous := range []bool{true, false} {
		if log, err := s.logs.runtime().Log(s.latest.Load(), s.options.Container, previous); err == nil && log.Run == s.log.Run {
			next = log
		}
	}
	if s.log.Rest != nil && next.Rest == nil {
		// The run has been forgotten, but its last words are still here.
		next.Entries, next.Dropped = s.log.Rest()
	}
	// A changed log text is shown from its first new line on.
	known, same := s.log.Entries[min(max(next.Dropped-s.log.Dropped, 0), len(s.log.Entries)):], 0
	for same < min(len(next.Entries), len(known)) && next.Entries[same].Text == known[same].Text {
		same++
	}
	s.write(next.Entries[same:])
	next.Ended = next.Ended || current == nil || current.UID != s.pod.UID
	s.log = next
}

func (s *stream) Read(into []byte) (int, error) {
	for s.unread.Len() == 0 && !s.log.Ended {
		timer := s.logs.runtime().Env.Clock.NewTimer(clock.Heartbeat, s.wake)
		if !s.log.Next.IsZero() {
			timer.Set(s.log.Next)
		}
		select {
		case <-s.more:
		case <-s.log.Changed:
		case <-s.ctx.Done():
		}
		if timer.Stop(); s.ctx.Err() != nil {
			return 0, io.EOF
		}
		s.update()
	}
	return s.unread.Read(into)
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
