package storage

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage"
)

// conversions holds one state of a custom resource as each API version's store has decoded,
// defaulted and converted it.
type conversions struct {
	mu  sync.Mutex
	all []*conversion
}

type conversion struct {
	// store is the store's context. A change to the CRD replaces the store, and so its conversions.
	store  context.Context
	result func() (runtime.Object, error)
}

// get converts at most once for each store. A failure is not kept, as a webhook may come back.
func (c *conversions) get(s *store, v version) (runtime.Object, error) {
	c.mu.Lock()
	i := slices.IndexFunc(c.all, func(known *conversion) bool { return known.store == s.ctx })
	if i < 0 {
		c.all = slices.DeleteFunc(c.all, func(known *conversion) bool { return known.store.Err() != nil })
		i = len(c.all)
		c.all = append(c.all, &conversion{s.ctx, sync.OnceValues(func() (runtime.Object, error) { return s.decode(v) })})
	}
	own := c.all[i]
	c.mu.Unlock()
	obj, err := own.result()
	if err != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.all = slices.DeleteFunc(c.all, func(known *conversion) bool { return known == own })
	}
	return obj, err
}

// convertAhead converts every object as it is written, as Kubernetes' watch cache does, so
// that lists are answered while the webhook is down. What fails is left to the next reader.
func (s *store) convertAhead() {
	all := selection{scope: scope{key: []byte(s.cache.prefix), recursive: true}, store: s, predicate: storage.Everything}
	for s.ctx.Err() == nil {
		state := all.snapshot()
		sub := s.cache.journal.subscribe(all, state.position)
		for v := range state.ascend(all.scope, all.key) {
			if _, err := s.object(v); err != nil || s.ctx.Err() != nil {
				break
			}
		}
		s.convertChanges(sub)
		s.cache.journal.unsubscribe(sub)
	}
}

// convertChanges returns when the store is destroyed or the subscription has expired.
func (s *store) convertChanges(sub *subscription) {
	for s.ctx.Err() == nil {
		changes, expired := s.cache.journal.next(sub, nil)
		if expired != 0 {
			return
		}
		for _, c := range changes {
			if v := s.cache.latest.named(string(c.key()[len(s.cache.prefix):])); v.stored != nil && s.ctx.Err() == nil {
				_, _ = s.object(v)
			}
		}
		if len(changes) == 0 {
			select {
			case <-sub.wake:
			case <-s.ctx.Done():
			}
		}
	}
}
