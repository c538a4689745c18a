// Package process holds the few process-wide settings that the libraries force
// on a program that runs clusters.
package process

import (
	"sync"

	"go.etcd.io/etcd/server/v3/storage/backend"
	"go.etcd.io/etcd/server/v3/storage/wal"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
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
