// Package mutation switches the watch cache's mutation detector on, for this project's own tests. Informers, lists and
// watches all share the cached objects, so nobody may modify one.
package mutation

import "sync/atomic"

var detecting atomic.Bool

// Detect turns the detector on or off. While it is on, any cluster in the process panics if it finds that a cached
// object was modified.
func Detect(on bool) { detecting.Store(on) }

// Detecting reports whether the detector is on.
func Detecting() bool { return detecting.Load() }
