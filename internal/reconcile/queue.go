package reconcile

import (
	"sync"
	"time"

	"github.com/minicp-dev/minicp/internal/activity"
	"github.com/minicp-dev/minicp/internal/clock"
	"github.com/minicp-dev/minicp/internal/component"
)

// queue is a work queue like client-go's: it deduplicates keys, and gives a key to one worker at a time. Unlike
// client-go's, it uses the cluster's clock, and counts as activity while any key is queued or being processed.
type queue[K comparable] struct {
	clock    *clock.Clock
	activity *activity.Counter
	pace     clock.Pace

	mu     sync.Mutex
	wake   *sync.Cond
	order  []K
	keys   map[K]*keyState
	closed bool
}

type keyState struct {
	queued   bool // in fifo, or to be added to it when processing ends
	held     bool // held by a worker, or cooling down
	failures int
	timer    *clock.Timer
	rest     *time.Timer
}

// outcome says what to do with a key that a worker has finished.
type outcome struct {
	failures int
	wakeAt   time.Time
	again    bool
	// cooldown is the wall time before the key may be processed again. The cluster is not idle during it.
	rest time.Duration
}

func newQueue[K comparable](env component.Env, pace clock.Pace) *queue[K] {
	q := &queue[K]{clock: env.Clock, activity: env.Activity, pace: pace, keys: map[K]*keyState{}}
	q.wake = sync.NewCond(&q.mu)
	return q
}

func (q *queue[K]) add(key K) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.addLocked(key)
}

func (q *queue[K]) addLocked(key K) {
	state := q.keys[key]
	if q.closed || (state != nil && state.queued) {
		return
	}
	if state == nil {
		state = &keyState{}
		q.keys[key] = state
	}
	state.queued = true
	if !state.held {
		q.activity.Begin()
		q.order = append(q.order, key)
		q.wake.Signal()
	}
}

func (q *queue[K]) addFailing() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for key, state := range q.keys {
		if state.failures > 0 {
			q.addLocked(key)
		}
	}
}

// get blocks until there is a key, and returns it with its number of consecutive failures.
func (q *queue[K]) take() (key K, failures int, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.order) == 0 && !q.closed {
		q.wake.Wait()
	}
	if q.closed {
		return key, 0, false
	}
	key, q.order = q.order[0], q.order[1:]
	state := q.keys[key]
	state.queued, state.held = false, true
	return key, state.failures, true
}

func (q *queue[K]) done(key K, out outcome) {
	q.mu.Lock()
	defer q.mu.Unlock()
	state := q.keys[key]
	state.failures = out.failures
	state.queued = state.queued || out.again
	switch {
	case !out.wakeAt.IsZero() && !q.closed:
		if state.timer == nil {
			state.timer = q.clock.NewTimer(q.pace, func() { q.add(key) })
		}
		state.timer.Set(out.wakeAt)
	case state.timer != nil:
		state.timer.Stop()
		state.timer = nil
	}
	if out.rest == 0 || q.closed {
		q.release(key, state)
		return
	}
	state.rest = time.AfterFunc(out.rest, func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.release(key, state)
	})
}

func (q *queue[K]) release(key K, state *keyState) {
	state.held, state.rest = false, nil
	if state.queued && !q.closed {
		q.order = append(q.order, key)
		q.wake.Signal()
		return
	}
	if state.timer == nil && state.failures == 0 {
		delete(q.keys, key)
	}
	q.activity.End()
}

func (q *queue[K]) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	for range q.order {
		q.activity.End()
	}
	q.order = nil
	for key, state := range q.keys {
		if state.timer != nil {
			state.timer.Stop()
		}
		if state.rest != nil && state.rest.Stop() {
			q.release(key, state)
		}
	}
	q.wake.Broadcast()
}
