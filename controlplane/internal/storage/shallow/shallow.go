// Package shallow lets an update work on a shallow copy of the stored object. The deep copy that
// it gets otherwise is a large part of the cost of the two writes that every pod has: its binding and its status.
package shallow

import "context"

type key struct{}

// Allow marks an update that changes nothing behind the stored object's pointers, maps and slices.
func Allow(ctx context.Context) context.Context { return context.WithValue(ctx, key{}, key{}) }

// Allowed tells whether Allow has marked the update.
func Allowed(ctx context.Context) bool { return ctx.Value(key{}) != nil }
