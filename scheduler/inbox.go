package scheduler

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/activity"
)

// maxUnhurried is how many messages may pile up without waking the scheduler.
const maxUnhurried = 256

// A message is a change to a pod, which is too common to cost a closure, or a function to run.
type message struct {
	old, pod *corev1.Pod
	run      func()
}

// inbox carries messages to the scheduler's goroutine. It counts as activity from
// the first message until that goroutine has run out of work.
type inbox struct {
	activity *activity.Counter
	bell     chan struct{}
	done     chan struct{} // closed once no message will be taken

	mu           sync.Mutex
	messages     []message
	busy, closed bool
}

func newInbox(activity *activity.Counter) *inbox {
	return &inbox{activity: activity, bell: make(chan struct{}, 1), done: make(chan struct{})}
}

func (b *inbox) post(run func()) { b.put(message{run: run}, true) }

// put never blocks. A message that is not urgent waits for the next that is.
func (b *inbox) put(m message, urgent bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return
	}
	b.messages = append(b.messages, m)
	if !b.busy && (urgent || len(b.messages) > maxUnhurried) {
		b.busy = true
		b.activity.Begin()
		select {
		case b.bell <- struct{}{}:
		default:
		}
	}
}

// take returns the messages, in exchange for the memory of the last batch.
func (b *inbox) take(spent []message) []message {
	clear(spent)
	b.mu.Lock()
	defer b.mu.Unlock()
	batch := b.messages
	b.messages = spent[:0]
	return batch
}

// wait returns once there are messages to take.
func (b *inbox) wait(ctx context.Context) {
	b.mu.Lock()
	if len(b.messages) > 0 {
		b.mu.Unlock()
		return
	}
	b.rest()
	b.mu.Unlock()
	select {
	case <-b.bell:
	case <-ctx.Done():
	}
}

func (b *inbox) rest() {
	select {
	case <-b.bell:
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
	b.rest()
}

// writers are goroutines that are kept for the next write, as one that has grown
// its stack through the API server is worth keeping. Callers bound their number.
type writers struct {
	jobs chan func()
	wg   sync.WaitGroup
}

func (w *writers) do(job func()) {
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

func (w *writers) stop() {
	close(w.jobs)
	w.wg.Wait()
}

// async runs write off the scheduling path, and then done back on it.
func (s *Scheduler) async(write func() error, done func(error)) {
	s.env.Activity.Begin()
	s.writers.do(func() {
		defer s.env.Activity.End()
		err := write()
		s.inbox.post(func() { done(err) })
	})
}
