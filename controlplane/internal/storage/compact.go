package storage

import (
	"sync/atomic"

	"go.etcd.io/etcd/api/v3/mvccpb"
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
			if _, err := h.client.Compact(h.ctx, revision); err == nil {
				h.history.compacted.Store(revision)
			} else if h.ctx.Err() == nil {
				h.log.Error(err, "Could not compact etcd", "revision", revision)
			}
		case <-h.ctx.Done():
			return
		}
	}
}
