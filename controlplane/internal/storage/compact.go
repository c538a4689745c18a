package storage

import (
	"context"
	"errors"
	"sync/atomic"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/client/v3/kubernetes"
)

// History is measured out in spans, which end after so many changes or bytes.
// The latest whole span is always kept. A period of time would keep too much
// under a benchmark, and wake an idle cluster.
const (
	spanChanges = 30_000
	spanBytes   = 96 << 20
)

// history decides when etcd's old revisions go.
type history struct {
	changes, bytes int
	mark           int64 // where the current span began
	due            chan int64
	compacted      atomic.Int64
}

func (h *history) note(change *mvccpb.KeyValue) {
	h.changes++
	h.bytes += len(change.Value)
	if h.changes < spanChanges && h.bytes < spanBytes {
		return
	}
	select {
	case h.due <- h.mark:
		h.changes, h.bytes, h.mark = 0, 0, change.ModRevision
	default:
	}
}

// CompactRevision implements etcd3.Compactor.
func (h *history) CompactRevision() int64 { return h.compacted.Load() }

func (h *Hub) compact() {
	for {
		select {
		case revision := <-h.history.due:
			h.compactTo(revision)
		case <-h.ctx.Done():
			return
		}
	}
}

func (h *Hub) compactTo(revision int64) {
	// An etcd that is short of space compacts by itself, and may be ahead.
	if _, err := h.client.Compact(h.ctx, revision); err == nil || errors.Is(err, rpctypes.ErrCompacted) {
		h.history.compacted.Store(revision)
	} else if h.ctx.Err() == nil {
		h.log.Error(err, "Could not compact etcd", "revision", revision)
	}
}

// CompactEarlierRuns drops the history that runs too short to end a span have piled
// up. Call it once the feeds are loaded. etcd removes the revisions in the background.
func (h *Hub) CompactEarlierRuns(ctx context.Context) {
	h.dispatch.Lock()
	revision, live := h.seen, int64(0)
	for _, feed := range h.feeds {
		for _, v := range feed.present.byName {
			live += int64(len(v.stored.Key) + len(v.stored.Value))
		}
	}
	h.dispatch.Unlock()

	// The database's pages may be half empty. Which revisions hold the other bytes is not known, so all go.
	if used, err := h.backend.BytesInUse(ctx); err == nil && used > 2*live+spanBytes {
		h.compactTo(revision)
	} else if oldest := revision - 2*spanChanges; oldest > 0 {
		if _, err := h.backend.Client().Kubernetes.Get(ctx, Root, kubernetes.GetOptions{Revision: oldest}); err == nil {
			h.compactTo(revision - spanChanges)
		}
	}
}
