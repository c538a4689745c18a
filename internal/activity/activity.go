// Package activity counts the work that is queued or under way, so that a caller can wait until a
// cluster is idle.
package activity

import (
	"context"
	"sync"
)

// Counter counts the work that is queued or under way. Whoever hands work on
// begins the new piece before ending its own, so the count is zero only when
// nothing is left. The zero value is idle.
type Counter struct {
	mu    sync.Mutex
	busy  int
	begun uint64
	idle  chan struct{} // made on demand, closed when busy returns to zero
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

// State tells how much work has ever begun, and whether all of it has ended. Two
// idle states with the same count mean that nothing happened between them.
func (a *Counter) State() (begun uint64, idle bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.begun, a.busy == 0
}

// Wait returns once no work is left, even if only for a moment.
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
