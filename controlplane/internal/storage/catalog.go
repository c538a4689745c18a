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

func (h *Hub) sortedCaches() []*resourceCache {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return slices.SortedFunc(maps.Values(h.caches), func(a, b *resourceCache) int { return cmp.Compare(a.prefix, b.prefix) })
}

// Resources implements kube.Catalog.
func (h *Hub) Resources() (resources []kube.Resource) {
	caches := h.sortedCaches()
	h.mu.RLock()
	defer h.mu.RUnlock()
	for _, rc := range caches {
		resources = append(resources, rc.resource)
	}
	return resources
}

// ResourceFor implements kube.Catalog.
func (h *Hub) ResourceFor(kind schema.GroupKind) (kube.Resource, bool) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	for _, rc := range h.caches {
		if rc.resource.Kind == kind.Kind && rc.resource.Group == kind.Group {
			return rc.resource, true
		}
	}
	return kube.Resource{}, false
}

// Get implements kube.Catalog.
func (h *Hub) Get(resource schema.GroupResource, namespace, name string) (kube.Object, bool) {
	rc := h.cacheOf(resource)
	if rc == nil {
		return nil, false
	}
	obj := rc.get(cache.ObjectName{Namespace: namespace, Name: name}.String())
	return obj, obj != nil
}

// List implements kube.Catalog.
func (h *Hub) List(resource schema.GroupResource, namespace string) (objects []kube.Object) {
	rc := h.cacheOf(resource)
	if rc == nil {
		return nil
	}
	var items []any
	if namespace == "" {
		items = rc.indexer.List()
	} else {
		// Every cache has this index.
		items, _ = rc.indexer.ByIndex(cache.NamespaceIndex, namespace)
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
	for _, rc := range h.sortedCaches() {
		for _, obj := range rc.indexer.List() {
			h.recovering(func() { handle(rc.resource, nil, obj.(kube.Object)) })
		}
	}
	h.observers = append(h.observers, handle)
}
