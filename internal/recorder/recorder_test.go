package recorder

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"

	"github.com/minicp-dev/minicp/internal/activity"
	"github.com/minicp-dev/minicp/internal/clock"
	"github.com/minicp-dev/minicp/internal/kube"
)

// eventStore is an API that keeps the latest version of each Event.
type eventStore struct {
	kube.API
	mu     sync.Mutex
	byName map[string]*corev1.Event
}

func (s *eventStore) Create(ctx context.Context, obj kube.Object) (kube.Object, error) {
	return s.Update(ctx, obj, "")
}

func (s *eventStore) Update(_ context.Context, obj kube.Object, _ string) (kube.Object, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byName[obj.GetName()] = obj.(*corev1.Event)
	return obj, nil
}

func newRecorder() (*Recorder, *eventStore) {
	work, store := &activity.Counter{}, &eventStore{byName: map[string]*corev1.Event{}}
	return New(store, clock.New(work, 0), work), store
}

func flush(t *testing.T, r *Recorder) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { r.Run(ctx) })
	defer running.Wait()
	defer cancel()
	if err := r.Flush(ctx); err != nil {
		t.Fatal(err)
	}
}

func pod(i int) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprintf("web-5f999fb59f-%05d", i), UID: types.UID(fmt.Sprintf("%036d", i))}}
}

func TestKeepsTheEventsOfTenThousandPods(t *testing.T) {
	const pods, each = 10000, 7
	r, store := newRecorder()
	for i := range pods {
		for j := range each {
			r.Record("kubelet", Normal(pod(i), fmt.Sprint("Reason", j), "Container image %q already present on machine", "registry.example/team/web:1.2.3"))
		}
	}
	if flush(t, r); len(store.byName) != pods*each || r.Dropped() != 0 {
		t.Errorf("wrote %d events and dropped %d, want %d and none", len(store.byName), r.Dropped(), pods*each)
	}
}

func TestDropsNormalEventsBeforeWarnings(t *testing.T) {
	r, _ := newRecorder()
	text := strings.Repeat("x", 64<<10)
	for i := 0; r.Dropped() == 0; i++ {
		r.Record("test", Normal(pod(i), "Reason", "%s", text))
	}
	r.Record("test", Warning(pod(0), "Reason", "%s", text))
	if first := r.queue.pop(1)[0]; r.Dropped() != 1 || !first.warning {
		t.Errorf("dropped %d, want 1; the warning is first: %t", r.Dropped(), first.warning)
	}
}

func TestCorrelatesLikeClientGo(t *testing.T) {
	summary := func(events map[string]*corev1.Event) (lines []string) {
		for _, e := range events {
			lines = append(lines, fmt.Sprintf("%s %s %s %q x%d", e.InvolvedObject.Name, e.Type, e.Reason, e.Message, e.Count))
		}
		slices.Sort(lines)
		return lines
	}
	random := rand.New(rand.NewPCG(1, 0))
	r, store := newRecorder()
	r.clock.Detach(time.Now())
	library, want := record.NewEventCorrelator(r.clock), map[string]*corev1.Event{}
	for i := range 2000 {
		event := []Event{
			Normal(pod(random.IntN(30)), "Repeated", "text %d", random.IntN(3)),
			Normal(pod(random.IntN(30)), "Similar", "text %d", i),
			Warning(pod(random.IntN(30)), "Repeated", "text"),
		}[random.IntN(3)]
		r.Record("test", event)
		rendered, err := render("test", event, r.clock.Now())
		if err != nil {
			t.Fatal(err)
		}
		rendered.Name = fmt.Sprint(i)
		result, err := library.EventCorrelate(rendered)
		if err != nil {
			t.Fatal(err)
		}
		if !result.Skip {
			want[result.Event.Name] = result.Event
		}
		if i%300 == 0 {
			flush(t, r)
			// Some of these pauses refill the spam filter, and some also end the combining of similar events.
			r.clock.Jump(time.Duration(random.IntN(20))*time.Minute+time.Second, false)
			r.clock.Resume()
		}
	}
	if flush(t, r); !slices.Equal(summary(store.byName), summary(want)) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(summary(store.byName), "\n"), strings.Join(summary(want), "\n"))
	}
}
