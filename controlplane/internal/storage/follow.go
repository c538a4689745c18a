package storage

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/minicp-dev/minicp/controlplane/internal/etcd"
)

const (
	// The backoff between attempts to watch etcd again.
	minWatchBackoff = 10 * time.Millisecond
	maxWatchBackoff = time.Second
	// readTimeout bounds each of the hub's own reads, so that a silent etcd member cannot hold it.
	readTimeout = 30 * time.Second
)

// follow delivers etcd's changes until the hub closes. A broken watch is resumed where
// it ended, which clients do not notice. If those changes are gone, all caches are reloaded.
func (h *Hub) follow(changes etcd.Changes) {
	backoff := minWatchBackoff
	for {
		events, err := changes()
		if err == nil {
			h.deliver(events)
			backoff = minWatchBackoff
			continue
		}
		for missed := false; err != nil; backoff = min(2*backoff, maxWatchBackoff) {
			if h.ctx.Err() != nil {
				return
			}
			h.log.Error(err, "Lost the watch on etcd; trying again")
			h.lost.Store(new(err))
			select {
			case <-time.After(backoff):
			case <-h.ctx.Done():
				return
			}
			if missed = missed || errors.Is(err, rpctypes.ErrCompacted); missed {
				changes, err = h.reload()
			} else {
				changes, err = h.backend.Watch(h.ctx, h.revision())
			}
		}
		h.lost.Store(nil)
	}
}

// reload brings every cache to the present after changes were missed.
func (h *Hub) reload() (etcd.Changes, error) {
	ctx, cancel := context.WithTimeout(h.ctx, readTimeout)
	defer cancel()
	revision, err := h.currentRevision(ctx)
	if err != nil {
		return nil, err
	}
	if err := h.loadAll(revision); err != nil {
		return nil, err
	}
	return h.backend.Watch(h.ctx, revision)
}

func (h *Hub) loadAll(revision int64) error {
	h.dispatch.Lock()
	defer h.dispatch.Unlock()
	h.dispatching.Store(revision)
	clear(h.damaged)
	for _, rc := range h.sortedCaches() {
		if err := rc.load(revision); err != nil {
			return err
		}
	}
	h.markDispatched(revision)
	return nil
}

// CheckEtcd makes a read that needs etcd's raft loop and a quorum.
func (h *Hub) CheckEtcd(ctx context.Context) error {
	response, err := h.backend.Client().KV.Get(ctx, Root)
	if err != nil {
		return fmt.Errorf("etcd does not answer: %w", err)
	}
	h.observeRevision(response.Header.Revision)
	return nil
}

// CheckCaughtUp returns once the hub has dispatched etcd's latest known revision.
func (h *Hub) CheckCaughtUp(ctx context.Context) error {
	if err := h.CatchUp(ctx); err == nil {
		return nil
	}
	behind := fmt.Sprintf("the watch cache is behind etcd, at revision %d of %d", h.revision(), h.observed.Load())
	if lost := h.lost.Load(); lost != nil {
		return fmt.Errorf("%s: %w", behind, *lost)
	}
	return errors.New(behind)
}
