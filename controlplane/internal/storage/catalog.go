package storage

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/tools/cache"

	"github.com/minicp-dev/minicp/controllers/reconcile"
)

var _ reconcile.Catalog = (*Hub)(nil)

func (h *Hub) sortedFeeds() []*feed {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return slices.SortedFunc(maps.Values(h.feeds), func(a, b *feed) int { return cmp.Compare(a.prefix, b.prefix) })
}

// Resources implements reconcile.Catalog.
func (h *Hub) Resources() (resources []reconcile.Resource) {
	feeds := h.sortedFeeds()
	h.mu.RLock()
	defer h.mu.RUnlock()
	for _, feed := range feeds {
		resources = append(resources, feed.resource)
	}
	return resources
}

// ResourceFor implements reconcile.Catalog.
func (h *Hub) ResourceFor(kind schema.GroupKind) (reconcile.Resource, bool) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	for _, feed := range h.feeds {
		if feed.resource.Kind == kind.Kind && feed.resource.Group == kind.Group {
			return feed.resource, true
		}
	}
	return reconcile.Resource{}, false
}

// Get implements reconcile.Catalog.
func (h *Hub) Get(resource schema.GroupResource, namespace, name string) (reconcile.Object, bool) {
	feed := h.feedOf(resource)
	if feed == nil {
		return nil, false
	}
	obj := feed.get(cache.ObjectName{Namespace: namespace, Name: name}.String())
	return obj, obj != nil
}

// List implements reconcile.Catalog.
func (h *Hub) List(resource schema.GroupResource, namespace string) (objects []reconcile.Object) {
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
		objects = append(objects, item.(reconcile.Object))
	}
	return objects
}

// OnChange implements reconcile.Catalog.
func (h *Hub) OnChange(handle func(resource reconcile.Resource, old, current reconcile.Object)) {
	h.dispatch.Lock()
	defer h.dispatch.Unlock()
	for _, feed := range h.sortedFeeds() {
		for _, obj := range feed.indexer.List() {
			h.guard(func() { handle(feed.resource, nil, obj.(reconcile.Object)) })
		}
	}
	h.observers = append(h.observers, handle)
}

// followDefinition keeps a feed for each CustomResourceDefinition whose names
// have been accepted. It runs before the CRD server can hear of the change.
func (h *Hub) followDefinition(old, current reconcile.Object, revision int64) {
	crd, ok := cmp.Or(current, old).(*apiextensions.CustomResourceDefinition)
	if !ok || crd.Status.AcceptedNames.Kind == "" {
		return
	}
	resource := reconcile.Resource{
		GroupVersionResource: schema.GroupVersionResource{Group: crd.Spec.Group, Version: cheapestVersion(crd), Resource: crd.Spec.Names.Plural},
		Kind:                 crd.Status.AcceptedNames.Kind, Namespaced: crd.Spec.Scope == apiextensions.NamespaceScoped,
	}
	existing := h.feedOf(resource.GroupResource())
	switch {
	case existing != nil && !existing.custom:
	case existing != nil && current != nil:
		h.mu.Lock()
		existing.resource = resource
		h.mu.Unlock()
	case existing != nil:
		for _, obj := range existing.indexer.List() {
			existing.publish(obj.(reconcile.Object), nil, revision)
		}
		h.mu.Lock()
		delete(h.feeds, existing.prefix)
		h.mu.Unlock()
	case current != nil:
		if err := h.addFeed(&feed{resource: resource, custom: true, decode: decodeMetadata}, revision); err != nil && h.ctx.Err() == nil {
			h.log.Error(err, "Cannot load a custom resource", "crd", crd.Name)
		}
	}
}

// cheapestVersion is the stored version if that is served, as it needs no conversion.
func cheapestVersion(crd *apiextensions.CustomResourceDefinition) (name string) {
	for _, version := range crd.Spec.Versions {
		if name == "" || version.Served && (version.Storage || !apiextensions.HasServedCRDVersion(crd, name)) {
			name = version.Name
		}
	}
	return name
}

func decodeMetadata(data []byte) (reconcile.Object, error) {
	obj := &metav1.PartialObjectMetadata{}
	err := json.Unmarshal(data, obj)
	obj.ManagedFields = nil
	return obj, err
}
