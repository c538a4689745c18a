package storage

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"

	"github.com/minicp-dev/minicp/internal/kube"
)

var _ kube.Catalog = (*Hub)(nil)

func (h *Hub) sortedFeeds() []*feed {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return slices.SortedFunc(maps.Values(h.feeds), func(a, b *feed) int { return cmp.Compare(a.prefix, b.prefix) })
}

// Resources implements kube.Catalog.
func (h *Hub) Resources() (resources []kube.Resource) {
	feeds := h.sortedFeeds()
	h.mu.RLock()
	defer h.mu.RUnlock()
	for _, feed := range feeds {
		resources = append(resources, feed.resource)
	}
	return resources
}

// ResourceFor implements kube.Catalog.
func (h *Hub) ResourceFor(kind schema.GroupKind) (kube.Resource, bool) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	for _, feed := range h.feeds {
		if feed.resource.Kind == kind.Kind && feed.resource.Group == kind.Group {
			return feed.resource, true
		}
	}
	return kube.Resource{}, false
}

// Get implements kube.Catalog.
func (h *Hub) Get(resource schema.GroupResource, namespace, name string) (kube.Object, bool) {
	feed := h.feedOf(resource)
	if feed == nil {
		return nil, false
	}
	obj := feed.get(cache.ObjectName{Namespace: namespace, Name: name}.String())
	return obj, obj != nil
}

// List implements kube.Catalog.
func (h *Hub) List(resource schema.GroupResource, namespace string) (objects []kube.Object) {
	feed := h.feedOf(resource)
	if feed == nil {
		return nil
	}
	var items []any
	if namespace == "" {
		items = feed.indexer.List()
	} else {
		// Every feed has this index.
		items, _ = feed.indexer.ByIndex(cache.NamespaceIndex, namespace)
	}
	for _, item := range items {
		objects = append(objects, item.(kube.Object))
	}
	return objects
}

// OnChange implements kube.Catalog.
func (h *Hub) OnChange(handle func(resource kube.Resource, old, current kube.Object)) {
	h.dispatch.Lock()
	defer h.dispatch.Unlock()
	for _, feed := range h.sortedFeeds() {
		for _, obj := range feed.indexer.List() {
			h.guard(func() { handle(feed.resource, nil, obj.(kube.Object)) })
		}
	}
	h.observers = append(h.observers, handle)
}
