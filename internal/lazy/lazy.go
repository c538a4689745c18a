// Package lazy computes a value on first use.
package lazy

import "sync"

// Value is like sync.OnceValues, but does not keep a failure, which may be that of one caller's context. The zero value is ready.
type Value[T any] struct {
	mu    sync.Mutex
	value T
	known bool
}

// Get returns the value, and calls compute if there is none yet. Other callers wait meanwhile.
func (v *Value[T]) Get(compute func() (T, error)) (none T, _ error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if !v.known {
		value, err := compute()
		if err != nil {
			return none, err
		}
		v.value, v.known = value, true
	}
	return v.value, nil
}

// Peek returns the value if it is known, and otherwise the zero value.
func (v *Value[T]) Peek() T {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.value
}

// Set gives the value, so that it is not computed.
func (v *Value[T]) Set(value T) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.value, v.known = value, true
}
