package scheduler

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/activity"
	"github.com/minicp-dev/minicp/internal/turns"
)

// maxDeferred is how many non-urgent messages may accumulate before they wake the scheduler.
const maxDeferred = 256

// A message is a pod event or a function to run. Pod events have their own fields to avoid allocating a closure
// for each.
type message struct {
	old, pod *corev1.Pod
	run      func()
}

// inbox carries messages to the scheduler's goroutine. The cluster counts as busy from the first message until
// that goroutine runs out of work.
type inbox struct {
	activity *activity.Counter
	turns    *turns.Sequencer
	notify   chan struct{}
	done     chan struct{} // closed once no message will be taken

	mu           sync.Mutex
	messages     []message
	busy, closed bool
}

func newInbox(activity *activity.Counter, turns *turns.Sequencer) *inbox {
	return &inbox{activity: activity, turns: turns, notify: make(chan struct{}, 1), done: make(chan struct{})}
}

func (b *inbox) post(run func()) { b.put(message{run: run}, true) }

// put never blocks. A non-urgent message is handled together with the next urgent one.
func (b *inbox) put(m message, urgent bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return
	}
	b.messages = append(b.messages, m)
	if !b.busy && (urgent || len(b.messages) > maxDeferred) {
		b.busy = true
		b.activity.Begin()
		b.turns.Wake()
		select {
		case b.notify <- struct{}{}:
		default:
		}
	}
}

// take returns the pending messages, and reuses the previous batch's slice for the next ones.
func (b *inbox) take(previous []message) []message {
	clear(previous)
	b.mu.Lock()
	defer b.mu.Unlock()
	batch := b.messages
	b.messages = previous[:0]
	return batch
}

// tryIdle ends the busy period, unless there are messages to take.
func (b *inbox) tryIdle() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.messages) > 0 {
		return false
	}
	b.becomeIdle()
	return true
}

// wait returns once there are messages to take.
func (b *inbox) wait(ctx context.Context) {
	if !b.tryIdle() {
		return
	}
	select {
	case <-b.notify:
	case <-ctx.Done():
	}
}

func (b *inbox) becomeIdle() {
	select {
	case <-b.notify:
	default:
	}
	if b.busy {
		b.busy = false
		b.activity.End()
	}
}

func (b *inbox) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed, b.messages = true, nil
	close(b.done)
	b.becomeIdle()
}

// workerPool runs API writes. It reuses its goroutines, because a write grows a goroutine's stack and that is slow
// to repeat. Callers limit how many jobs run at once.
type workerPool struct {
	jobs chan func()
	wg   sync.WaitGroup
}

func (w *workerPool) do(job func()) {
	select {
	case w.jobs <- job:
	default:
		w.wg.Go(func() {
			job()
			for job := range w.jobs {
				job()
			}
		})
	}
}

func (w *workerPool) stop() {
	close(w.jobs)
	w.wg.Wait()
}

// async runs write on a worker, and then done on the scheduler's goroutine. A seeded cluster has no workers.
func (s *Scheduler) async(write func() error, done func(error)) {
	if s.env.Turns != nil {
		// The write may wait for a webhook, which does not make the scheduler stuck.
		s.worker.End()
		err := write()
		s.inbox.post(func() { done(err) })
		return
	}
	s.env.Activity.Begin()
	s.writers.do(func() {
		defer s.env.Activity.End()
		err := write()
		s.inbox.post(func() { done(err) })
	})
}
