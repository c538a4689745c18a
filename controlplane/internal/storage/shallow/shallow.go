// Package shallow lets a write work on a shallow copy of the stored object. The deep copy that it gets
// otherwise is a large part of the cost of the writes that every pod has: its binding, its status and its deletion.
package shallow

import "context"

type key struct{}

// Allow marks a write that changes nothing behind the stored object's pointers, maps and slices.
func Allow(ctx context.Context) context.Context { return context.WithValue(ctx, key{}, key{}) }

// Allowed tells whether Allow has marked the write.
func Allowed(ctx context.Context) bool { return ctx.Value(key{}) != nil }
