package storage

import (
	"context"
	"time"
)

// Disturbance is what injected faults do to one watch.
type Disturbance interface {
	// End yields the error that the watch ends with, or nil for it to just close.
	End() <-chan error
	// Delay is how late the next events are to be.
	Delay() time.Duration
}

type disturbanceKey struct{}

// WithDisturbance has the watch that a request opens suffer d.
func WithDisturbance(ctx context.Context, d Disturbance) context.Context {
	return context.WithValue(ctx, disturbanceKey{}, d)
}

func disturbanceOf(ctx context.Context) Disturbance {
	if d, ok := ctx.Value(disturbanceKey{}).(Disturbance); ok {
		return d
	}
	return undisturbed{}
}

type undisturbed struct{}

func (undisturbed) End() <-chan error { return nil }

func (undisturbed) Delay() time.Duration { return 0 }

// applyFaults holds events back or ends the watch, if a fault says so.
func (w *watcher) applyFaults(d Disturbance) (ended bool, err error) {
	if delay := d.Delay(); delay > 0 {
		select {
		case <-time.After(delay):
		case <-w.ctx.Done():
		}
	}
	select {
	case err := <-d.End():
		return true, err
	default:
		return false, nil
	}
}
