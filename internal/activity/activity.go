// Package activity counts queued and running work, so that a caller can wait until a cluster is idle.
package activity

import (
	"context"
	"sync"
	"time"
)

// Counter counts queued and running work. Code that hands work to another goroutine calls Begin for the new work before
// End for its own, so the count is zero only when nothing is left. The zero value is idle.
type Counter struct {
	mu    sync.Mutex
	busy  int
	begun uint64
	idle  chan struct{} // created on demand, closed when busy returns to zero
	// yielded has a timer for each piece of work that waits in Yield.
	yielded map[*time.Timer]struct{}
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
	a.resumeIfAllYielded()
	a.mu.Unlock()
}

// Yield lets other work go first. It calls resume on a new goroutine once all other work has ended or yielded too, or
// after limit. The caller's work must have begun, and stays counted. Stopping the timer cancels the call.
func (a *Counter) Yield(limit time.Duration, resume func()) (timer *time.Timer) {
	a.mu.Lock()
	defer a.mu.Unlock()
	timer = time.AfterFunc(limit, func() {
		a.mu.Lock()
		delete(a.yielded, timer)
		a.mu.Unlock()
		resume()
	})
	if a.yielded == nil {
		a.yielded = map[*time.Timer]struct{}{}
	}
	a.yielded[timer] = struct{}{}
	a.resumeIfAllYielded()
	return timer
}

func (a *Counter) resumeIfAllYielded() {
	if len(a.yielded) == 0 || a.busy > len(a.yielded) {
		return
	}
	for timer := range a.yielded {
		if timer.Stop() {
			timer.Reset(0)
		}
	}
	clear(a.yielded)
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
