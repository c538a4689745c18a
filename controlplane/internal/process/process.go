// Package process holds the few process-wide settings that the libraries force
// on a program that runs clusters.
package process

import (
	"slices"
	"sync"

	"go.etcd.io/etcd/server/v3/storage/backend"
	"go.etcd.io/etcd/server/v3/storage/wal"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/feature"
)

// MaxRequestBytes bounds a request's body, and what a JSON patch may copy.
const MaxRequestBytes = 3 << 20

// Prepare makes the settings, the first time that it is called.
var Prepare = sync.OnceFunc(func() {
	// etcd preallocates two log segments for each cluster, of 64 MB by default.
	wal.SegmentSizeBytes = 16 << 20

	// etcd maps 10 GiB for each database up front. Without that, the mapping grows with the file.
	if _, limited := AddressSpace(); limited {
		backend.InitialMmapSize = 0
	}

	// Every API server would otherwise write this while others read it.
	jsonpatch.AccumulatedCopySizeLimit = MaxRequestBytes

	// etcd's in-process client has no streaming range, and each list would find that out anew.
	feature.DefaultFeatureSupportChecker.MarkUnsupported(storage.RangeStream)
})

// PrepareForBubbles removes the rate limit from utilruntime.HandleError. That sleeps until a millisecond after the previous
// error of the whole process, which in a synctest bubble can be hours away. Call it before any goroutine handles an error.
func PrepareForBubbles() {
	const rateLimit = 1 // its index, after the handler that logs
	if len(utilruntime.ErrorHandlers) > rateLimit {
		utilruntime.ErrorHandlers = slices.Delete(utilruntime.ErrorHandlers, rateLimit, rateLimit+1)
	}
}
