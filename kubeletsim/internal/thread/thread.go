// Package thread lets the goroutines of a script count as cluster activity exactly while they can run. Whoever wakes a
// thread marks it busy first, so Settle never sees a gap between a timer and the script that slept on it.
package thread

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/minicp-dev/minicp/internal/activity"
)

// Thread is the state of one goroutine.
type Thread struct {
	activity *activity.Counter
	wake     chan struct{}

	mu                     sync.Mutex
	busy, signalled, ended bool
}

type key struct{}

// New returns a busy thread, and a context that carries it. With a nil counter it is not counted.
func New(ctx context.Context, counter *activity.Counter) (context.Context, *Thread) {
	t := &Thread{activity: cmp.Or(counter, &activity.Counter{}), wake: make(chan struct{}, 1)}
	t.setBusy(true)
	return context.WithValue(ctx, key{}, t), t
}

// From returns the context's thread, or else a new one that is not counted.
func From(ctx context.Context) *Thread {
	t, ok := ctx.Value(key{}).(*Thread)
	if !ok {
		_, t = New(ctx, nil)
	}
	return t
}

// Detach returns a context without a thread, for another goroutine.
func Detach(ctx context.Context) context.Context { return context.WithValue(ctx, key{}, nil) }

func (t *Thread) setBusy(busy bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.setBusyLocked(busy)
}

func (t *Thread) setBusyLocked(busy bool) {
	switch busy = busy && !t.ended; {
	case busy && !t.busy:
		t.activity.Begin()
	case !busy && t.busy:
		t.activity.End()
	}
	t.busy = busy
}

// Wake ends the present or the next Park. It never blocks.
func (t *Thread) Wake() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.signalled = true
	t.setBusyLocked(true)
	select {
	case t.wake <- struct{}{}:
	default:
	}
}

// Park is idle until Wake or the end of ctx. It may return early, so call it in a loop that checks a condition.
func (t *Thread) Park(ctx context.Context) error {
	t.mu.Lock()
	waits := !t.signalled && ctx.Err() == nil
	t.signalled = false
	t.setBusyLocked(!waits)
	t.mu.Unlock()
	if waits {
		select {
		case <-t.wake:
		case <-ctx.Done():
		}
		t.setBusy(true)
	}
	return context.Cause(ctx)
}

// Await calls wait, which blocks on something that is not a thread, such as a Go program. The thread stays busy until
// the timeout, in wall time, and is then idle until wait returns.
func (t *Thread) Await(timeout time.Duration, wait func()) {
	waiting := true
	timer := time.AfterFunc(timeout, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.setBusyLocked(!waiting && t.busy)
	})
	defer func() {
		timer.Stop()
		t.mu.Lock()
		defer t.mu.Unlock()
		waiting = false
		t.setBusyLocked(true)
	}()
	wait()
}

// End stops counting the thread.
func (t *Thread) End() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ended = true
	t.setBusyLocked(false)
}

// Hold counts as activity until release is called, or until the timeout, in wall time.
func Hold(counter *activity.Counter, timeout time.Duration) (release func()) {
	counter.Begin()
	end := sync.OnceFunc(counter.End)
	timer := time.AfterFunc(timeout, end)
	return func() {
		timer.Stop()
		end()
	}
}

// Waiters are the threads that wait for a change of some state. That state's lock guards them.
type Waiters []*Thread

// Wait unlocks mu and parks until WakeAll, like sync.Cond.Wait.
func (w *Waiters) Wait(ctx context.Context, mu *sync.Mutex) error {
	t := From(ctx)
	*w = append(*w, t)
	mu.Unlock()
	err := t.Park(ctx)
	mu.Lock()
	*w = slices.DeleteFunc(*w, func(other *Thread) bool { return other == t })
	return err
}

// WakeAll wakes the threads in Wait.
func (w *Waiters) WakeAll() {
	for _, t := range *w {
		t.Wake()
	}
}
