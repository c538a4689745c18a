// Package activity counts queued and running work, so that a caller can wait until a cluster is idle.
package activity

import (
	"context"
	"sync"
)

// Counter counts queued and running work. Code that hands work to another goroutine calls Begin for the new work before
// End for its own, so the count is zero only when nothing is left. The zero value is idle.
type Counter struct {
	mu    sync.Mutex
	busy  int
	begun uint64
	idle  chan struct{} // created on demand, closed when busy returns to zero
}

// Begin counts one piece of work, until the matching End.
func (a *Counter) Begin() {
	a.mu.Lock()
	a.busy++
	a.begun++
	a.mu.Unlock()
}

// End finishes a piece of work.
func (a *Counter) End() {
	a.mu.Lock()
	a.busy--
	if a.busy == 0 && a.idle != nil {
		close(a.idle)
		a.idle = nil
	}
	a.mu.Unlock()
}

// State returns the number of Begin calls so far, and whether all of them have ended. If two idle states have the same
// count, nothing happened between them.
func (a *Counter) State() (begun uint64, idle bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.begun, a.busy == 0
}

// Wait returns as soon as the count reaches zero, even if new work begins right after.
func (a *Counter) Wait(ctx context.Context) error {
	a.mu.Lock()
	if a.busy == 0 {
		a.mu.Unlock()
		return nil
	}
	if a.idle == nil {
		a.idle = make(chan struct{})
	}
	idle := a.idle
	a.mu.Unlock()
	select {
	case <-idle:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
