package storage

import (
	"cmp"

	"github.com/minicp-dev/minicp/controlplane/internal/storage/crd"
	"github.com/minicp-dev/minicp/internal/kube"
)

// syncCustomCache adds, updates or removes the cache of a custom resource when its CRD
// changes. It runs before the CRD server's own handlers see the change.
func (h *Hub) syncCustomCache(old, current kube.Object, revision int64) {
	resource, ok := crd.ResourceOf(cmp.Or(current, old))
	if !ok {
		return
	}
	existing := h.cacheOf(resource.GroupResource())
	switch {
	case existing != nil && !existing.custom:
	case existing != nil && current != nil:
		existing.conversionWebhook = crd.HasConversionWebhook(current)
		h.mu.Lock()
		existing.resource = resource
		h.mu.Unlock()
	case existing != nil:
		for _, obj := range existing.indexer.List() {
			existing.publish(obj.(kube.Object), nil, revision)
		}
		h.mu.Lock()
		delete(h.caches, existing.prefix)
		h.mu.Unlock()
	case current != nil:
		rc := &resourceCache{resource: resource, custom: true, conversionWebhook: crd.HasConversionWebhook(current), decode: crd.DecodeMetadata}
		if err := h.addCache(rc, revision); err != nil && h.ctx.Err() == nil {
			h.log.Error(err, "Cannot load a custom resource", "crd", current.GetName())
		}
	}
}
