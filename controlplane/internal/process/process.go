// Package process holds the few process-wide settings that the libraries force
// on a program that runs clusters.
package process

import (
	"context"
	"runtime"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"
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

	// Every API server would otherwise write this while others read it.
	jsonpatch.AccumulatedCopySizeLimit = MaxRequestBytes

	// The watch cache serves consistent lists and streaming lists only once an etcd
	// endpoint has been seen to report progress. Embedded etcd has no endpoint,
	// and the storage hub reports progress itself.
	checker := feature.DefaultFeatureSupportChecker
	checker.CheckClient(context.Background(), reportsProgress{}, storage.RequestWatchProgress)
	for !checker.Supports(storage.RequestWatchProgress) {
		runtime.Gosched()
	}
	checker.MarkUnsupported(storage.RangeStream)
})

type reportsProgress struct{}

func (reportsProgress) Endpoints() []string { return []string{"minicp"} }

func (reportsProgress) Status(context.Context, string) (*clientv3.StatusResponse, error) {
	return &clientv3.StatusResponse{Version: "3.7.0"}, nil
}
