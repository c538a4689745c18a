package storage

import (
	"context"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/cacher"
)

// cacheStartLimit bounds the wait for a watch cache, which may need a conversion webhook.
const cacheStartLimit = 2 * time.Second

// store is what a registry gets. Its watch cache starts with the first write, list
// or watch, so a resource that nobody uses costs no goroutine.
type store struct {
	storage.Interface // etcd, uncached
	hub               *Hub
	feed              *feed
	config            cacher.Config
	afterWrite        func(context.Context, runtime.Object)
	closeRaw          func()

	start     sync.Once
	cacher    *cacher.Cacher
	delegator *cacher.CacheDelegator
	startErr  error
	release   context.CancelFunc
	stop      sync.Once
}

func (s *store) cached() (storage.Interface, error) {
	s.start.Do(func() {
		stopped, release := context.WithCancel(s.hub.ctx)
		s.release, s.config.Clock = release, releasingClock{stopped: stopped}
		if s.cacher, s.startErr = cacher.NewCacherFromConfig(s.config); s.startErr != nil {
			return
		}
		s.delegator = cacher.NewCacheDelegator(s.cacher, s.config.Storage)
		limit := time.Minute
		if s.feed.custom {
			limit = cacheStartLimit
		}
		ctx, cancel := context.WithTimeout(stopped, limit)
		defer cancel()
		// A cache that is late asks its readers to retry, and writes do not need it.
		_ = s.cacher.Wait(ctx)
	})
	return s.delegator, s.startErr
}

// reader returns the watch cache, told of etcd's present revision: a read at a
// version that another resource's write made would otherwise wait for a tick.
func (s *store) reader(ctx context.Context) (storage.Interface, error) {
	cached, err := s.cached()
	if err != nil {
		return nil, err
	}
	return cached, s.RequestWatchProgress(ctx)
}

func (s *store) destroy() {
	s.stop.Do(func() {
		s.start.Do(func() {
			s.startErr = apierrors.NewServiceUnavailable(fmt.Sprintf("the store of %s has closed", s.config.GroupResource))
		})
		if s.release != nil {
			s.release()
		}
		if s.delegator != nil {
			s.delegator.Stop()
			s.cacher.Stop()
		}
		s.closeRaw()
		s.hub.mu.Lock()
		defer s.hub.mu.Unlock()
		delete(s.hub.stores, s)
	})
}

func (s *store) Get(ctx context.Context, key string, options storage.GetOptions, out runtime.Object) error {
	if options.ResourceVersion == "" {
		return s.Interface.Get(ctx, key, options, out)
	}
	cached, err := s.reader(ctx)
	if err != nil {
		return err
	}
	return cached.Get(ctx, key, options, out)
}

func (s *store) GetList(ctx context.Context, key string, options storage.ListOptions, out runtime.Object) error {
	cached, err := s.reader(ctx)
	if err != nil {
		return err
	}
	return cached.GetList(ctx, key, options, out)
}

func (s *store) Watch(ctx context.Context, key string, options storage.ListOptions) (watch.Interface, error) {
	cached, err := s.reader(ctx)
	if err != nil {
		return nil, err
	}
	return cached.Watch(ctx, key, options)
}

func (s *store) RequestWatchProgress(ctx context.Context) error {
	return s.config.Storage.RequestWatchProgress(ctx)
}

func (s *store) Create(ctx context.Context, key string, obj, out runtime.Object, ttl uint64) error {
	if _, err := s.cached(); err != nil {
		return err
	}
	restampCreation(s.hub.clock, obj)
	return s.written(ctx, out, s.Interface.Create(ctx, key, obj, out, ttl))
}

func (s *store) GuaranteedUpdate(ctx context.Context, key string, out runtime.Object, ignoreNotFound bool,
	preconditions *storage.Preconditions, update storage.UpdateFunc, _ runtime.Object,
) error {
	if _, err := s.cached(); err != nil {
		return err
	}
	err := s.Interface.GuaranteedUpdate(ctx, key, out, ignoreNotFound, preconditions, restamped(s.hub.clock, update), nil)
	return s.written(ctx, out, err)
}

func (s *store) Delete(ctx context.Context, key string, out runtime.Object, preconditions *storage.Preconditions,
	validate storage.ValidateObjectFunc, _ runtime.Object, options storage.DeleteOptions,
) error {
	if _, err := s.cached(); err != nil {
		return err
	}
	return s.written(ctx, out, s.Interface.Delete(ctx, key, out, preconditions, validate, nil, options))
}

func (s *store) written(ctx context.Context, result runtime.Object, err error) error {
	if err == nil && s.afterWrite != nil {
		s.afterWrite(ctx, result)
	}
	return err
}
