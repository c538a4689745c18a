// Package mutation is the switch of the hub's mutation detector, for this project's own tests.
// Informers, lists and watches all share the hub's objects, so nobody may change one.
package mutation

import "sync/atomic"

var detecting atomic.Bool

// Detect switches the detector, which has any cluster of the process panic when it finds a cached object changed.
func Detect(on bool) { detecting.Store(on) }

// Detecting tells whether the detector is on.
func Detecting() bool { return detecting.Load() }
