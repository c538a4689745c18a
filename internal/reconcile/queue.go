package reconcile

import (
	"sync"
	"time"

	"github.com/minicp-dev/minicp/internal/activity"
	"github.com/minicp-dev/minicp/internal/clock"
	"github.com/minicp-dev/minicp/internal/component"
)

// queue holds each key once and hands it to one worker at a time. It counts as
// activity for as long as any key is waiting or being worked on.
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
	queued   bool // in order, or to be put there when the worker lets go
	held     bool // by a worker, or resting
	failures int
	timer    *clock.Timer
	rest     *time.Timer
}

// outcome is what a worker asks for a key that it lets go.
type outcome struct {
	failures int
	wakeAt   time.Time
	again    bool
	// rest is wall time for which the key stays held, and the cluster busy.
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

// take waits for a key, and tells how often in a row it has failed.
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
