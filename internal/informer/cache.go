// Package informer gives typed access to shared informers: listers, indexes and change handlers.
package informer

import (
	"fmt"

	"k8s.io/client-go/tools/cache"

	"github.com/minicp-dev/minicp/internal/kube"
)

// Cache is a typed lister for a shared informer. Its objects are shared with the API server, so never modify one. Lists
// are unordered.
type Cache[T kube.Pointer] struct {
	informer cache.SharedIndexInformer
}

// CacheOf returns the Cache of an informer such as env.Informers.Core().V1().Pods().
func CacheOf[T kube.Pointer](source interface {
	Informer() cache.SharedIndexInformer
},
) Cache[T] {
	return Cache[T]{source.Informer()}
}

// CacheFor returns the Cache of an informer that client-go's factory has no method for.
func CacheFor[T kube.Pointer](informer cache.SharedIndexInformer) Cache[T] { return Cache[T]{informer} }

// Get returns the object of that name, or nil.
func (c Cache[T]) Get(namespace, name string) (obj T) {
	if namespace != "" {
		name = namespace + "/" + name
	}
	if item, found, _ := c.informer.GetIndexer().GetByKey(name); found {
		return item.(T)
	}
	return obj
}

// List returns all objects.
func (c Cache[T]) List() []T { return typed[T](c.informer.GetIndexer().List()) }

// InNamespace returns the objects of one namespace.
func (c Cache[T]) InNamespace(namespace string) []T {
	return c.lookup(cache.NamespaceIndex, namespace)
}

// Index adds an indexer, and returns a function that looks objects up in it. Components that use the same name share
// one index, so they must pass equivalent functions. Call it from a component's constructor.
func (c Cache[T]) Index(name string, values func(T) []string) func(value string) []T {
	if _, exists := c.informer.GetIndexer().GetIndexers()[name]; !exists {
		must(c.informer.AddIndexers(cache.Indexers{name: func(obj any) ([]string, error) { return values(obj.(T)), nil }}))
	}
	return func(value string) []T { return c.lookup(name, value) }
}

func (c Cache[T]) lookup(index, value string) []T {
	items, err := c.informer.GetIndexer().ByIndex(index, value)
	must(err)
	return typed[T](items)
}

// OnChange adds an event handler. It is called for every existing object, and then after every change to the cache. old
// is nil for a new object, and current is nil for a deleted one. An object that was recreated under the same name is
// reported as a deletion followed by an addition.
func (c Cache[T]) OnChange(handle func(old, current T)) {
	var none T
	_, err := c.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(obj any) { handle(none, obj.(T)) },
		UpdateFunc: func(before, after any) {
			if old, current := before.(T), after.(T); old.GetUID() == current.GetUID() {
				handle(old, current)
			} else {
				handle(old, none)
				handle(none, current)
			}
		},
		DeleteFunc: func(obj any) {
			if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
				obj = tombstone.Obj
			}
			if old, ok := obj.(T); ok {
				handle(old, none)
			}
		},
	})
	must(err)
}

// Latest returns current, or old if the object has been deleted.
func Latest[T kube.Pointer](old, current T) T {
	var none T
	if current == none {
		return old
	}
	return current
}

func typed[T any](items []any) []T {
	objects := make([]T, len(items))
	for i, item := range items {
		objects[i] = item.(T)
	}
	return objects
}

// must panics on an error that only a programming mistake can cause.
func must(err error) {
	if err != nil {
		panic(fmt.Errorf("shared informer: %w", err))
	}
}
