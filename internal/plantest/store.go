package plantest

import (
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
)

// Store stands in for a shared informer. As in a control plane, a change reaches the handlers before Put or Delete returns.
type Store[T kube.Pointer] struct {
	informer.Cache[T]
	source *source
}

type source struct {
	cache.SharedIndexInformer
	indexer  *countingIndexer
	handlers []cache.ResourceEventHandler
}

func (s *source) GetIndexer() cache.Indexer { return s.indexer }

func (s *source) AddIndexers(indexers cache.Indexers) error { return s.indexer.AddIndexers(indexers) }

func (s *source) AddEventHandler(handler cache.ResourceEventHandler) (none cache.ResourceEventHandlerRegistration, _ error) {
	for _, obj := range s.indexer.List() {
		handler.OnAdd(obj, true)
	}
	s.handlers = append(s.handlers, handler)
	return none, nil
}

type countingIndexer struct {
	cache.Indexer
	reads int
}

func (c *countingIndexer) GetByKey(key string) (any, bool, error) {
	c.reads++
	return c.Indexer.GetByKey(key)
}

func (c *countingIndexer) List() []any {
	items := c.Indexer.List()
	c.reads += len(items)
	return items
}

func (c *countingIndexer) ByIndex(index, value string) ([]any, error) {
	items, err := c.Indexer.ByIndex(index, value)
	c.reads += len(items)
	return items, err
}

// NewStore returns a store that holds objects.
func NewStore[T kube.Pointer](objects ...T) Store[T] {
	indexer := cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	from := &source{indexer: &countingIndexer{Indexer: indexer}}
	s := Store[T]{informer.CacheFor[T](from), from}
	for _, obj := range objects {
		s.Put(obj)
	}
	return s
}

// Put adds or replaces an object.
func (s Store[T]) Put(obj T) {
	var none T
	old := s.Get(obj.GetNamespace(), obj.GetName())
	utilruntime.Must(s.source.indexer.Update(obj))
	for _, handler := range s.source.handlers {
		if old == none {
			handler.OnAdd(obj, false)
		} else {
			handler.OnUpdate(old, obj)
		}
	}
}

// Delete removes the object of that name, if there is one.
func (s Store[T]) Delete(name string) {
	var none T
	if old := s.Get("", name); old != none {
		utilruntime.Must(s.source.indexer.Delete(old))
		for _, handler := range s.source.handlers {
			handler.OnDelete(old)
		}
	}
}

// Reads returns how many objects were read from the store while do ran.
func (s Store[T]) Reads(do func()) int {
	before := s.source.indexer.reads
	do()
	return s.source.indexer.reads - before
}
