// Package watchfault carries injected faults from a watch request to the watch that serves it.
package watchfault

import (
	"context"
	"time"
)

// Faults are the injected faults that apply to one watch.
type Faults interface {
	// End yields the error that the watch ends with, or nil if it should just close.
	End() <-chan error
	// Delay is how long to hold back the next events.
	Delay() time.Duration
}

type contextKey struct{}

// NewContext returns a request context whose watch is subject to faults.
func NewContext(ctx context.Context, faults Faults) context.Context {
	return context.WithValue(ctx, contextKey{}, faults)
}

// FromContext returns the faults of a request's watch. It never returns nil.
func FromContext(ctx context.Context) Faults {
	if faults, ok := ctx.Value(contextKey{}).(Faults); ok {
		return faults
	}
	return none{}
}

type none struct{}

func (none) End() <-chan error { return nil }

func (none) Delay() time.Duration { return 0 }

// BeforeSend waits out the injected delay, and tells whether a fault ends the watch.
func BeforeSend(ctx context.Context, faults Faults) (ended bool, err error) {
	if delay := faults.Delay(); delay > 0 {
		select {
		case <-time.After(delay):
		case <-ctx.Done():
		}
	}
	select {
	case err := <-faults.End():
		return true, err
	default:
		return false, nil
	}
}
