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
	response, err := t.Interface.Get(ctx, key, options)
	t.hub.told(response.Revision)
	return response, err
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
