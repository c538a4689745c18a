package storage

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage"
)

// GetList serves a list from the cache, or from etcd if it is of a revision that the journal has dropped.
func (s *store) GetList(ctx context.Context, key string, options storage.ListOptions, out runtime.Object) error {
	selected, err := s.selection(key, options)
	if err != nil {
		return err
	}
	past, continueKey, err := storage.ValidateListOptions(string(selected.key), s.Versioner(), options)
	if err != nil {
		return err
	}
	if err := s.RequestWatchProgress(ctx); err != nil {
		return err
	}
	state := selected.snapshot()
	if past != 0 && !selected.rewind(&state, past) {
		s.hub.history.pin(past)
		return s.listFromEtcd(ctx, key, options, out)
	}
	if least, _ := s.Versioner().ParseResourceVersion(options.ResourceVersion); least > uint64(state.revision) {
		return storage.NewTooLargeResourceVersionError(least, uint64(state.revision), 1)
	}
	from := selected.key
	if continueKey != "" {
		from, state.count = []byte(continueKey), unknownCount
	}
	items, lastKey, err := selected.page(ctx, state, from)
	if err != nil {
		return err
	}
	if lastKey != nil && state.count == unknownCount && options.Predicate.Empty() {
		state.count = 0
		for range state.ascend(selected.scope, from) {
			state.count++
		}
	}
	token, remaining, err := storage.PrepareContinueToken(string(lastKey), string(selected.key), state.revision, state.count, lastKey != nil, options)
	if err != nil {
		return err
	}
	if token != "" {
		s.hub.issuedToken(state.revision)
	}
	// This copies the top level of each item, which is all that encoding changes.
	if err := meta.SetList(out, items); err != nil {
		return err
	}
	options.Predicate.SetShardInfoOnList(out)
	return s.Versioner().UpdateList(out, uint64(state.revision), token, remaining)
}

// page returns the selected objects from a key on, up to the limit. If more may follow, lastKey is that of the last one.
func (s selection) page(ctx context.Context, state snapshot, from []byte) (items []runtime.Object, lastKey []byte, _ error) {
	for v := range state.ascend(s.scope, from) {
		if limit := s.predicate.Limit; limit > 0 && int64(len(items)) == limit {
			return items, lastKey, nil
		}
		if s.store.conversionWebhook && ctx.Err() != nil {
			return nil, nil, storage.NewTimeoutError(string(v.stored.Key), "request did not complete within requested timeout")
		}
		obj, err := s.selectObject(v)
		if err != nil {
			return nil, nil, err
		} else if obj != nil {
			items, lastKey = append(items, obj), v.stored.Key
		}
	}
	return items, nil, nil
}

// listFromEtcd waits for the cache to catch up before it answers, so that a later get from the cache is not older.
func (s *store) listFromEtcd(ctx context.Context, key string, options storage.ListOptions, out runtime.Object) error {
	if err := s.Interface.GetList(ctx, key, options, out); err != nil || !s.hub.backend.Private() {
		return err
	}
	return s.RequestWatchProgress(ctx)
}

// RequestWatchProgress returns once the hub has all that etcd has.
func (s *store) RequestWatchProgress(ctx context.Context) error {
	revision, err := s.hub.currentRevision(ctx)
	if err != nil {
		return err
	}
	return s.hub.waitFor(ctx, revision)
}
