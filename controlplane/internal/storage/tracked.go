package storage

import (
	"context"
	"runtime"

	"go.etcd.io/etcd/client/v3/kubernetes"
)

// trackedKV counts writes as activity, and holds their replies until the hub has dispatched them.
type trackedKV struct {
	kubernetes.Interface
	hub *Hub
}

func (t trackedKV) Get(ctx context.Context, key string, options kubernetes.GetOptions) (kubernetes.GetResponse, error) {
	if options.Revision == 0 && ctx.Err() == nil {
		if response, ok := t.hub.getCached(key); ok {
			t.hub.observeRevision(response.Revision)
			return response, nil
		}
	}
	// etcd sends a change to its watchers a moment before reads can see it. A client that has got
	// the watch event must not read an older state.
	for seen := t.hub.dispatching.Load(); ; runtime.Gosched() {
		response, err := t.Interface.Get(ctx, key, options)
		if err != nil || response.Revision >= seen || !t.hub.backend.Private() {
			t.hub.observeRevision(response.Revision)
			return response, err
		}
	}
}

// getCached reads an object without asking etcd. This is a consistent read as long
// as all writes go through this hub, because none is answered before the cache has it.
func (h *Hub) getCached(key string) (kubernetes.GetResponse, bool) {
	if !h.backend.Private() || h.ctx.Err() != nil {
		return kubernetes.GetResponse{}, false
	}
	h.mu.RLock()
	rc := h.caches[prefixOf(key)]
	h.mu.RUnlock()
	if rc == nil || !rc.loaded.Load() || key == rc.prefix {
		return kubernetes.GetResponse{}, false
	}
	stored := rc.latest.named(key[len(rc.prefix):]).stored
	return kubernetes.GetResponse{KV: stored, Revision: h.dispatching.Load()}, true
}

func (t trackedKV) OptimisticPut(ctx context.Context, key string, value []byte, revision int64, options kubernetes.PutOptions) (response kubernetes.PutResponse, err error) {
	before := t.valueAt(ctx, key, revision)
	err = t.hub.write(ctx, func() (int64, error) {
		if response, err = t.Interface.OptimisticPut(ctx, key, value, revision, options); response.Succeeded {
			t.record(ctx, key, revision, response.Revision, before, value)
		}
		return response.Revision, err
	})
	return response, err
}

func (t trackedKV) OptimisticDelete(ctx context.Context, key string, revision int64, options kubernetes.DeleteOptions) (response kubernetes.DeleteResponse, err error) {
	before := t.valueAt(ctx, key, revision)
	err = t.hub.write(ctx, func() (int64, error) {
		if response, err = t.Interface.OptimisticDelete(ctx, key, revision, options); response.Succeeded {
			t.record(ctx, key, revision, response.Revision, before, nil)
		}
		return response.Revision, err
	})
	return response, err
}

func (h *Hub) write(ctx context.Context, commit func() (revision int64, err error)) error {
	h.activity.Begin()
	defer h.activity.End()
	select {
	case h.writes <- struct{}{}:
		defer func() { <-h.writes }()
	case <-ctx.Done():
		return ctx.Err()
	}
	revision, err := commit()
	if err != nil {
		return err
	}
	h.observeRevision(revision)
	// The write has happened. Report success even if the hub stops now.
	_ = h.waitFor(context.Background(), revision)
	return nil
}

func (h *Hub) observeRevision(revision int64) {
	for {
		known := h.observed.Load()
		if known >= revision || h.observed.CompareAndSwap(known, revision) {
			return
		}
	}
}
