package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// A heap below idleHeap belongs to a mostly idle cluster, which should stay small.
	idleHeap = 32 << 20
	// spareHeap is how much garbage a busier cluster may accumulate between two collections.
	spareHeap = 768 << 20
	// minPercent bounds the time that collections take in a heap much larger than spareHeap.
	minPercent = 40
)

// tuneGC trades memory for speed, unless the user has chosen otherwise.
func tuneGC() {
	if os.Getenv("GOGC") == "" {
		retuneGC(struct{}{})
	}
}

// retuneGC runs again after every collection.
func retuneGC(struct{}) {
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	metrics.Read(heap)
	debug.SetGCPercent(gcPercent(heap[0].Value.Uint64(), heap[1].Value.Uint64()))
	runtime.AddCleanup(new(*int), retuneGC, struct{}{})
}

func gcPercent(live, scannable uint64) int {
	if live < idleHeap {
		return 200
	}
	// The cost of a collection depends on the bytes that hold pointers. A heap of large values has few of those, so it
	// can be collected often.
	return int(min(max(100*spareHeap/live, minPercent), 400, max(1000*scannable/live, 50)))
}
