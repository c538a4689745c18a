// Package cause links a built-in component's write to the change that triggered it, for the cluster's history.
package cause

import (
	"context"
	"sync/atomic"
)

// Tracker knows which change the informers' handlers are being called for. A nil Tracker knows none.
type Tracker struct{ revision atomic.Int64 }

// Set is called with a change's revision before its handlers run, and with 0 afterwards.
func (t *Tracker) Set(revision int64) { t.revision.Store(revision) }

// Current returns the revision of the change that is being dispatched, or 0.
func (t *Tracker) Current() int64 {
	if t == nil {
		return 0
	}
	return t.revision.Load()
}

type key struct{}

// NewContext returns a context for the writes that react to the change at a revision.
func NewContext(ctx context.Context, revision int64) context.Context {
	if revision == 0 {
		return ctx
	}
	return context.WithValue(ctx, key{}, revision)
}

// From returns the revision that NewContext was given, or 0.
func From(ctx context.Context) int64 {
	revision, _ := ctx.Value(key{}).(int64)
	return revision
}
