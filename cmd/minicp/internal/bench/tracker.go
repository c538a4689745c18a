package bench

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/minicp-dev/minicp/internal/podstate"
)

type stage string

const (
	created   stage = "created"
	scheduled stage = "scheduled"
	ready     stage = "ready"
	bound     stage = "bound"
	stored    stage = "stored"
	answered  stage = "answered"
	gone      stage = "gone"
)

// curvePoints is how many points each curve of a result has.
const curvePoints = 101

// Stage says how fast objects reached one milestone, such as being scheduled.
type Stage struct {
	Name string `json:"name"`
	// Count is how many objects reached it.
	Count int `json:"count"`
	// These are milliseconds from each object's creation.
	P50 float64 `json:"p50"`
	P90 float64 `json:"p90"`
	P99 float64 `json:"p99"`
	// Latency has the same for every percentile from 0 to 100.
	Latency []float64 `json:"latency"`
	// Arrival has, for each percentile, the seconds into the run by which that share of the objects had reached the
	// stage.
	Arrival []float64 `json:"arrival"`
}

// isFinal reports whether a run waits for this stage.
func (s Stage) isFinal() bool {
	return slices.Contains([]stage{ready, bound, stored, answered}, stage(s.Name))
}

// tracker records when each object is first seen at each stage.
type tracker struct {
	watches sync.WaitGroup

	mu      sync.Mutex
	began   time.Time
	last    time.Time // of the latest mark
	times   map[stage]map[string]time.Time
	earlier sets.Set[string] // objects created before the timed part
	foreign sets.Set[string] // objects that were there before the run
	waiting func()           // called after each mark
}

func newTracker() *tracker {
	return &tracker{times: map[stage]map[string]time.Time{}, earlier: sets.New[string](), waiting: func() {}}
}

// begin starts the timed part.
func (t *tracker) begin() time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.earlier, t.times, t.began = sets.KeySet(t.times[created]), map[stage]map[string]time.Time{}, time.Now()
	return t.began
}

func (t *tracker) mark(name string, stages ...stage) { t.markAt(time.Now(), name, stages...) }

func (t *tracker) markAt(now time.Time, name string, stages ...stage) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.earlier.Has(name) {
		return
	}
	for _, s := range stages {
		if t.times[s] == nil {
			t.times[s] = map[string]time.Time{}
		}
		if _, seen := t.times[s][name]; !seen {
			t.times[s][name], t.last = now, latest(t.last, now)
		}
	}
	t.waiting()
}

func (t *tracker) await(s stage, count int) <-chan struct{} {
	reached := make(chan struct{})
	t.mu.Lock()
	defer t.mu.Unlock()
	t.waiting = func() {
		if len(t.times[s]) >= count {
			close(reached)
			t.waiting = func() {}
		}
	}
	t.waiting()
	return reached
}

// count returns the number of objects that have reached a stage.
func (t *tracker) count(s stage) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.times[s])
}

func (t *tracker) lastMark() time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.last
}

func (t *tracker) isForeign(name string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.foreign.Has(name)
}

func (t *tracker) stages() (stages []Stage) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range []stage{created, scheduled, ready, bound, stored, answered, gone} {
		var latencies, arrivals []float64
		for name, at := range t.times[s] {
			latencies, arrivals = append(latencies, millis(at.Sub(t.times[created][name]))), append(arrivals, at.Sub(t.began).Seconds())
		}
		if latencies != nil {
			stages = append(stages, newStage(s, latencies, arrivals))
		}
	}
	return stages
}

func newStage(s stage, latencies, arrivals []float64) Stage {
	curve := percentiles(latencies)
	return Stage{Name: string(s), Count: len(latencies), P50: curve[50], P90: curve[90], P99: curve[99], Latency: curve, Arrival: percentiles(arrivals)}
}

// percentiles are by nearest rank.
func percentiles(values []float64) []float64 {
	slices.Sort(values)
	curve := make([]float64, curvePoints)
	for p := range curve {
		curve[p] = values[max((p*len(values)+99)/100-1, 0)]
	}
	return curve
}

// watch starts watching a resource in the run's namespaces, and returns once the watch has synced.
func (r *run) watch(ctx context.Context, resource string, example runtime.Object) error {
	sink := &sink{tracker: r.tracker, run: r, synced: make(chan struct{})}
	source := cache.NewListWatchFromClient(r.client.CoreV1().RESTClient(), resource, r.scope(), fields.Everything())
	r.tracker.watches.Go(func() { cache.NewReflector(source, example, sink, 0).RunWithContext(ctx) })
	select {
	case <-sink.synced:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(r.Patience):
		return fmt.Errorf("could not watch %s within %s", resource, r.Patience)
	}
}

// sink is a reflector's store that keeps no object, so that the client stays small.
type sink struct {
	*tracker
	run    *run
	synced chan struct{}
	once   sync.Once
}

func (s *sink) markObject(obj metav1.Object, stages ...stage) {
	if s.run.namespaces.Has(obj.GetNamespace()) {
		s.mark(s.run.key(obj), stages...)
	}
}

func (s *sink) Add(obj any) error {
	switch obj := obj.(type) {
	case *corev1.Pod:
		stages := []stage{created, scheduled, ready}
		if obj.Spec.NodeName == "" {
			stages = stages[:1]
		} else if !podstate.Ready(obj) && obj.Status.Phase != corev1.PodSucceeded {
			stages = stages[:2]
		}
		s.markObject(obj, stages...)
	case *corev1.PersistentVolumeClaim:
		if obj.Status.Phase == corev1.ClaimBound {
			s.markObject(obj, bound)
		}
	}
	return nil
}

func (s *sink) Update(obj any) error { return s.Add(obj) }

func (s *sink) Delete(obj any) error {
	s.markObject(obj.(metav1.Object), gone)
	return nil
}

func (s *sink) Replace(objects []any, _ string) error {
	s.mu.Lock()
	missing := sets.KeySet(s.times[scheduled])
	s.mu.Unlock()
	for _, obj := range objects {
		missing.Delete(s.run.key(obj.(metav1.Object)))
		if err := s.Add(obj); err != nil {
			return err
		}
	}
	for name := range missing {
		s.mark(name, gone)
	}
	s.once.Do(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.foreign = sets.KeySet(s.times[created])
		close(s.synced)
	})
	return nil
}

func (*sink) Resync() error { return nil }
