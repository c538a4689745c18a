// Package health detects components that are stuck or have died. It has no goroutine and no timer: each worker records
// when it begins a step, and Check reads those times.
package health

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A step that has run for suspectAfter is stuck, unless it ends within a further confirmAfter.
	suspectAfter = time.Second
	confirmAfter = 500 * time.Millisecond
	// timeSlice is how long Go lets a goroutine run while others wait.
	timeSlice = 10 * time.Millisecond
)

var epoch = time.Now()

func now() int64 { return int64(time.Since(epoch)) + 1 }

// Monitor tracks the components of one cluster. The zero value is ready to use, and a nil Monitor tracks nothing.
type Monitor struct {
	mu      sync.Mutex
	workers []*Worker
	deaths  []string
}

// Worker is one goroutine of a component. Its steps do no I/O, so each should be short.
type Worker struct {
	component string
	began     atomic.Int64 // zero between steps
	stuck     atomic.Int64 // the start time of a step that Check has already found stuck
	waits     atomic.Int32
}

// NewWorker registers a goroutine of a component.
func (m *Monitor) NewWorker(component string) *Worker {
	w := &Worker{component: component}
	if m != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.workers = append(m.workers, w)
	}
	return w
}

// Begin starts a step, and ends the one before.
func (w *Worker) Begin() { w.began.Store(now()) }

// End says that the worker is idle, or is doing something that may take long.
func (w *Worker) End() { w.began.Store(0) }

type workerKey struct{}

// Context returns a context through which Pause finds this worker.
func (w *Worker) Context(ctx context.Context) context.Context {
	return context.WithValue(ctx, workerKey{}, w)
}

// Pause stops timing the step that ctx belongs to, if any, until resume is called. Call it around a request, so that a
// slow webhook or extender does not make its caller look stuck.
func Pause(ctx context.Context) (resume func()) {
	w, ok := ctx.Value(workerKey{}).(*Worker)
	if !ok {
		return func() {}
	}
	w.waits.Add(1)
	return func() {
		if began := w.began.Load(); began != 0 {
			w.began.CompareAndSwap(began, now())
		}
		w.waits.Add(-1)
	}
}

// runningSince is zero unless the worker is computing.
func (w *Worker) runningSince() int64 {
	if w.waits.Load() > 0 {
		return 0
	}
	return w.began.Load()
}

// Died records that a component has stopped permanently.
func (m *Monitor) Died(component string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.deaths = append(m.deaths, component+" has died")
}

// Check returns an error that names the dead and stuck components. It returns at once, unless it has to confirm that a
// slow step is stuck.
func (m *Monitor) Check() error {
	m.mu.Lock()
	workers, problems := m.workers, slices.Clone(m.deaths)
	m.mu.Unlock()

	suspects := map[*Worker]int64{}
	for _, w := range workers {
		if began := w.runningSince(); began != 0 && time.Duration(now()-began) > suspectAfter {
			suspects[w] = began
		}
	}
	Await(confirmAfter, func() bool {
		for w, began := range suspects {
			if w.runningSince() == began && w.stuck.Load() != began {
				return false
			}
		}
		return true
	})
	longest := map[string]time.Duration{}
	for w, began := range suspects {
		if w.runningSince() == began {
			w.stuck.Store(began)
			longest[w.component] = max(longest[w.component], time.Duration(now()-began))
		}
	}
	for component, d := range longest {
		problems = append(problems, fmt.Sprintf("%s has been stuck for %s", component, d.Round(time.Second)))
	}
	if len(problems) == 0 {
		return nil
	}
	slices.Sort(problems)
	return fmt.Errorf("%s: see the log, and restart the cluster", strings.Join(problems, ", "))
}

// Await polls done, and reports whether it became true within the timeout. The timeout counts only the time that Await
// asked to sleep, so it stretches when the CPUs are busy or the process is suspended, and neither causes a false alarm.
func Await(timeout time.Duration, done func() bool) bool {
	for slept, pause := time.Duration(0), timeSlice/64; slept < timeout; slept, pause = slept+pause, min(2*pause, timeSlice) {
		if done() {
			return true
		}
		time.Sleep(pause)
		// Yield, because a goroutine that wakes from sleep runs ahead of those that are queued.
		runtime.Gosched()
	}
	return done()
}
