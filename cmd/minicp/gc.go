package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// A heap below idleHeap is that of a cluster with little to do, which should stay small.
	idleHeap = 32 << 20
	// spareHeap is the garbage that a busier one may pile up between two collections.
	spareHeap = 1 << 30
)

// tuneGC trades memory for speed, unless the user has chosen otherwise.
func tuneGC() {
	if os.Getenv("GOGC") == "" {
		retuneGC(struct{}{})
	}
}

// retuneGC runs again after every collection.
func retuneGC(struct{}) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(gcPercent(live[0].Value.Uint64()))
	runtime.AddCleanup(new(*int), retuneGC, struct{}{})
}

func gcPercent(live uint64) int {
	if live < idleHeap {
		return 200
	}
	return int(min(max(100*spareHeap/live, 135), 400))
}
