package reconcile

import (
	"sync"
	"time"

	"github.com/minicp-dev/minicp/internal/activity"
	"github.com/minicp-dev/minicp/internal/clock"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/metrics"
	"github.com/minicp-dev/minicp/internal/turns"
)

// queue is a work queue like client-go's: it deduplicates keys, and gives a key to one worker at a time. Unlike
// client-go's, it uses the cluster's clock, and counts as activity while any key is queued or being processed.
type queue[K comparable] struct {
	clock      *clock.Clock
	activity   *activity.Counter
	timerClass clock.TimerClass
	turns      *turns.Sequencer
	metrics    *metrics.Workqueue
	created    time.Time

	mu       sync.Mutex
	nonEmpty *sync.Cond
	fifo     []K
	keys     map[K]*keyState
	closed   bool
}

type keyState struct {
	queued     bool // in fifo, or to be added to it when processing ends
	processing bool // held by a worker, or cooling down
	failures   int
	cause      int64 // the revision of the first change that queued it, or 0
	timer      *clock.Timer
	cooldown   *time.Timer
	// These are the queue's ages. startedAt is zero unless a worker has the key.
	queuedAt, startedAt time.Duration
}

// outcome says what to do with a key that a worker has finished.
type outcome struct {
	failures  int
	requeueAt time.Time
	requeue   bool
	// backoff is the wall time before the key may be processed again. yield is the same, but ends as soon as the
	// cluster has no other work. The cluster is not idle during either.
	backoff, yield time.Duration
}

func newQueue[K comparable](env component.Env, timerClass clock.TimerClass) *queue[K] {
	q := &queue[K]{clock: env.Clock, activity: env.Activity, timerClass: timerClass, turns: env.Turns, metrics: env.Workqueue, created: time.Now(), keys: map[K]*keyState{}}
	q.nonEmpty = sync.NewCond(&q.mu)
	q.metrics.Track(q.state)
	return q
}

// age is a cheap monotonic timestamp.
func (q *queue[K]) age() time.Duration { return time.Since(q.created) }

// state is a metrics.QueueState.
func (q *queue[K]) state() (depth int, running []time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, state := range q.keys {
		if state.startedAt != 0 {
			running = append(running, q.age()-state.startedAt)
		}
	}
	return len(q.fifo), running
}

// push hands a key to the workers.
func (q *queue[K]) push(key K, state *keyState) {
	q.fifo, state.queuedAt = append(q.fifo, key), q.age()
	q.metrics.Added()
	q.nonEmpty.Signal()
	q.turns.Wake()
}

func (q *queue[K]) add(key K) { q.addFor(key, 0) }

// addFor queues a key because of the change at a revision.
func (q *queue[K]) addFor(key K, revision int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.addLocked(key)
	if state := q.keys[key]; state != nil && state.cause == 0 {
		state.cause = revision
	}
}

func (q *queue[K]) takeCause(key K) (revision int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	state := q.keys[key]
	revision, state.cause = state.cause, 0
	return revision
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
	if !state.processing {
		q.activity.Begin()
		q.push(key, state)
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
func (q *queue[K]) get() (key K, failures int, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.fifo) == 0 && !q.closed {
		q.nonEmpty.Wait()
	}
	if q.closed {
		return key, 0, false
	}
	key, q.fifo = q.fifo[0], q.fifo[1:]
	state := q.keys[key]
	state.queued, state.processing, state.startedAt = false, true, q.age()
	return key, state.failures, true
}

func (q *queue[K]) done(key K, out outcome) {
	q.mu.Lock()
	defer q.mu.Unlock()
	state := q.keys[key]
	q.metrics.Done(state.startedAt-state.queuedAt, q.age()-state.startedAt, out.failures > 0)
	state.failures, state.startedAt = out.failures, 0
	state.queued = state.queued || out.requeue
	switch {
	case !out.requeueAt.IsZero() && !q.closed:
		if state.timer == nil {
			state.timer = q.clock.NewTimer(q.timerClass, func() { q.add(key) })
		}
		state.timer.Set(out.requeueAt)
	case state.timer != nil:
		state.timer.Stop()
		state.timer = nil
	}
	if q.closed || (out.backoff == 0 && out.yield == 0) {
		q.release(key, state)
		return
	}
	release := func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.release(key, state)
	}
	if out.backoff > 0 {
		state.cooldown = time.AfterFunc(out.backoff, release)
	} else {
		state.cooldown = q.activity.Yield(out.yield, release)
	}
}

func (q *queue[K]) release(key K, state *keyState) {
	state.processing, state.cooldown = false, nil
	if state.queued && !q.closed {
		q.push(key, state)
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
	for range q.fifo {
		q.activity.End()
	}
	q.fifo = nil
	for key, state := range q.keys {
		if state.timer != nil {
			state.timer.Stop()
		}
		if state.cooldown != nil && state.cooldown.Stop() {
			q.release(key, state)
		}
	}
	q.nonEmpty.Broadcast()
}
