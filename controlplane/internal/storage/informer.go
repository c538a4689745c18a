package storage

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

// Informers returns a factory whose informers for the stored kinds are the hub's
// caches: synced from the start, and sharing their objects with lists and watches.
// For any other kind it makes an ordinary informer on client.
func (h *Hub) Informers(client kubernetes.Interface, scheme runtime.ObjectCreater) informers.SharedInformerFactory {
	factory := informers.NewSharedInformerFactory(client, 0)
	for _, rc := range h.sortedCaches() {
		if example, err := scheme.New(rc.resource.GroupVersion().WithKind(rc.resource.Kind)); err == nil {
			factory.InformerFor(example, func(kubernetes.Interface, time.Duration) cache.SharedIndexInformer { return informer{rc} })
		}
	}
	return factory
}

// Informer returns the informer of a built-in resource, also of one that client-go has no types for.
func (h *Hub) Informer(resource schema.GroupResource) cache.SharedIndexInformer {
	return informer{h.cacheOf(resource)}
}

// informer presents a cache as client-go's. It never resyncs, and there is nothing to run.
type informer struct{ cache *resourceCache }

type registration struct {
	alwaysSynced
	handler cache.ResourceEventHandler
}

func (i informer) AddEventHandler(handler cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	i.cache.hub.dispatch.Lock()
	defer i.cache.hub.dispatch.Unlock()
	for _, obj := range i.GetIndexer().List() {
		i.cache.hub.recovering(func() { handler.OnAdd(obj, true) })
	}
	r := &registration{handler: handler}
	i.cache.handlers = append(i.cache.handlers, r)
	return r, nil
}

func (i informer) AddEventHandlerWithResyncPeriod(handler cache.ResourceEventHandler, _ time.Duration) (cache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandler(handler)
}

func (i informer) AddEventHandlerWithOptions(handler cache.ResourceEventHandler, _ cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandler(handler)
}

func (i informer) RemoveEventHandler(handle cache.ResourceEventHandlerRegistration) error {
	i.cache.hub.dispatch.Lock()
	defer i.cache.hub.dispatch.Unlock()
	i.cache.handlers = slices.DeleteFunc(i.cache.handlers, func(r *registration) bool { return r == handle })
	return nil
}

func (i informer) AddIndexers(indexers cache.Indexers) error {
	return i.cache.indexer.AddIndexers(indexers)
}

func (i informer) GetIndexer() cache.Indexer {
	if i.cache.hub.sortsInformers {
		return sortedIndexer{i.cache.indexer}
	}
	return i.cache.indexer
}

func (i informer) GetStore() cache.Store { return i.cache.indexer }

func (i informer) GetController() cache.Controller { return i }

func (i informer) LastSyncResourceVersion() string {
	return i.cache.indexer.LastStoreSyncResourceVersion()
}

func (i informer) IsStopped() bool { return i.cache.hub.ctx.Err() != nil }

func (informer) Run(<-chan struct{}) {}

func (informer) RunWithContext(context.Context) {}

func (informer) HasSynced() bool { return true }

func (informer) HasSyncedChecker() cache.DoneChecker { return alwaysSynced{} }

func (informer) SetWatchErrorHandler(cache.WatchErrorHandler) error { return nil }

func (informer) SetWatchErrorHandlerWithContext(cache.WatchErrorHandlerWithContext) error { return nil }

func (informer) SetTransform(cache.TransformFunc) error {
	return errors.New("objects that the API server shares cannot be transformed")
}

type alwaysSynced struct{}

func (alwaysSynced) Name() string { return "minicp watch cache" }

func (alwaysSynced) HasSynced() bool { return true }

func (s alwaysSynced) HasSyncedChecker() cache.DoneChecker { return s }

func (alwaysSynced) Done() <-chan struct{} {
	done := make(chan struct{})
	close(done)
	return done
}
