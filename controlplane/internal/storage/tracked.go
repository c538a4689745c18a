package storage

import (
	"context"

	"go.etcd.io/etcd/client/v3/kubernetes"
)

// trackedKV counts writes as activity, and holds their replies until the hub has handed them out.
type trackedKV struct {
	kubernetes.Interface
	hub *Hub
}

func (t trackedKV) Get(ctx context.Context, key string, options kubernetes.GetOptions) (kubernetes.GetResponse, error) {
	if options.Revision == 0 && ctx.Err() == nil {
		if response, ok := t.hub.fromFeed(key); ok {
			t.hub.told(response.Revision)
			return response, nil
		}
	}
	response, err := t.Interface.Get(ctx, key, options)
	t.hub.told(response.Revision)
	return response, err
}

// fromFeed reads a built-in object without asking etcd. That is as fresh while all
// writes pass through this hub, as none is answered before its feed has it.
func (h *Hub) fromFeed(key string) (kubernetes.GetResponse, bool) {
	if !h.backend.Private() || h.ctx.Err() != nil {
		return kubernetes.GetResponse{}, false
	}
	h.mu.RLock()
	feed := h.feeds[prefixOf(key)]
	h.mu.RUnlock()
	if feed == nil || feed.custom || key == feed.prefix {
		return kubernetes.GetResponse{}, false
	}
	stored := feed.present.named(key[len(feed.prefix):]).stored
	return kubernetes.GetResponse{KV: stored, Revision: h.begun.Load()}, true
}

func (t trackedKV) OptimisticPut(ctx context.Context, key string, value []byte, revision int64, options kubernetes.PutOptions) (response kubernetes.PutResponse, err error) {
	err = t.hub.write(ctx, func() (int64, error) {
		response, err = t.Interface.OptimisticPut(ctx, key, value, revision, options)
		return response.Revision, err
	})
	return response, err
}

func (t trackedKV) OptimisticDelete(ctx context.Context, key string, revision int64, options kubernetes.DeleteOptions) (response kubernetes.DeleteResponse, err error) {
	err = t.hub.write(ctx, func() (int64, error) {
		response, err = t.Interface.OptimisticDelete(ctx, key, revision, options)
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
	h.told(revision)
	// The write has happened. If the hub stops now, that is still the answer.
	_ = h.reach(context.Background(), revision)
	return nil
}

func (h *Hub) told(revision int64) {
	for {
		known := h.written.Load()
		if known >= revision || h.written.CompareAndSwap(known, revision) {
			return
		}
	}
}
