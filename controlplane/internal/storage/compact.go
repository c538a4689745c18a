package storage

import (
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/client/v3/kubernetes"
)

// etcd is compacted each time this many changes or bytes have been written. Each compaction
// goes up to the revision at which the previous one was triggered. A time interval would
// keep too much under a benchmark, and wake an idle cluster.
const (
	compactionChanges = 30_000
	compactionBytes   = 96 << 20
)

// A list's continue token expires after some minutes, as in Kubernetes. Issuing one starts a compaction up
// to the revision of pageMargin later, which is carried out after a further pageLifetime.
const (
	pageMargin   = time.Minute
	pageLifetime = 5 * time.Minute
)

// history counts writes and decides when to compact etcd.
type history struct {
	changes, bytes int
	mark           int64 // the revision at which the last compaction was triggered
	due            chan compaction
	compacted      atomic.Int64
	expiring       atomic.Bool // a compaction is scheduled for continue tokens

	mu sync.Mutex
	// paging has the revision of each list that is being paged through, and when its latest page was served.
	paging map[int64]time.Time
}

// compaction drops the revisions before one. Unless it is meant to expire tokens, it spares those of lists in progress.
type compaction struct {
	revision     int64
	expiresLists bool
}

// pin keeps compaction by volume away from a list's revision for pageMargin, so that a burst of writes does not expire its token.
func (h *history) pin(revision int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.paging == nil {
		h.paging = map[int64]time.Time{}
	}
	h.paging[revision] = time.Now()
}

// unpinned lowers a revision to the oldest one that is pinned.
func (h *history) unpinned(revision int64) int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	maps.DeleteFunc(h.paging, func(_ int64, served time.Time) bool { return time.Since(served) > pageMargin })
	for pinned := range h.paging {
		revision = min(revision, pinned)
	}
	return revision
}

// issuedToken notes a continue token for a revision. It schedules a compaction, unless one is scheduled already.
func (h *Hub) issuedToken(revision int64) {
	h.history.pin(revision)
	if h.history.expiring.Swap(true) {
		return
	}
	wait := func(d time.Duration) bool {
		select {
		case <-time.After(d):
			return true
		case <-h.ctx.Done():
			return false
		}
	}
	go func() {
		defer h.history.expiring.Store(false)
		if !wait(pageMargin) {
			return
		}
		if revision := h.revision(); wait(pageLifetime) {
			select {
			case h.history.due <- compaction{revision, true}:
			case <-h.ctx.Done():
			}
		}
	}()
}

func (h *history) note(change *mvccpb.KeyValue) {
	h.changes++
	h.bytes += len(change.Value)
	if h.changes < compactionChanges && h.bytes < compactionBytes {
		return
	}
	select {
	case h.due <- compaction{revision: h.mark}:
		h.changes, h.bytes, h.mark = 0, 0, change.ModRevision
	default:
	}
}

// CompactRevision implements etcd3.Compactor.
func (h *history) CompactRevision() int64 { return h.compacted.Load() }

func (h *Hub) compact() {
	for {
		select {
		case due := <-h.history.due:
			if !due.expiresLists {
				due.revision = h.history.unpinned(due.revision)
			}
			h.compactTo(due.revision)
		case <-h.ctx.Done():
			return
		}
	}
}

func (h *Hub) compactTo(revision int64) {
	// An etcd that is short of space compacts by itself, and may be ahead.
	if _, err := h.client.Compact(h.ctx, revision); err == nil || errors.Is(err, rpctypes.ErrCompacted) {
		h.history.compacted.Store(max(revision, h.history.compacted.Load()))
	} else if h.ctx.Err() == nil {
		h.log.Error(err, "Could not compact etcd", "revision", revision)
	}
}

// CompactEarlierRuns compacts the history left by earlier runs that were too short to trigger
// a compaction. Call it once the caches are loaded. etcd removes the revisions in the background.
func (h *Hub) CompactEarlierRuns(ctx context.Context) {
	h.dispatch.Lock()
	revision, live := h.dispatched, int64(0)
	for _, rc := range h.caches {
		for _, v := range rc.latest.byName {
			live += int64(len(v.stored.Key) + len(v.stored.Value))
		}
	}
	h.dispatch.Unlock()

	// Pages may be half empty, so up to twice the live size is normal. Past that, compact everything.
	if used, err := h.backend.BytesInUse(ctx); err == nil && used > 2*live+compactionBytes {
		h.compactTo(revision)
	} else if oldest := revision - 2*compactionChanges; oldest > 0 {
		if _, err := h.backend.Client().Kubernetes.Get(ctx, Root, kubernetes.GetOptions{Revision: oldest}); err == nil {
			h.compactTo(revision - compactionChanges)
		}
	}
}
