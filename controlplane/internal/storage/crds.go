package storage

import (
	"cmp"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/minicp-dev/minicp/internal/kube"
)

// followDefinition keeps a feed for each CustomResourceDefinition whose names
// have been accepted. It runs before the CRD server can hear of the change.
func (h *Hub) followDefinition(old, current kube.Object, revision int64) {
	crd, ok := cmp.Or(current, old).(*apiextensions.CustomResourceDefinition)
	if !ok || crd.Status.AcceptedNames.Kind == "" {
		return
	}
	resource := kube.Resource{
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
			existing.publish(obj.(kube.Object), nil, revision)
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

func decodeMetadata(data []byte) (kube.Object, error) {
	obj := &metav1.PartialObjectMetadata{}
	err := json.Unmarshal(data, obj)
	obj.ManagedFields = nil
	return obj, err
}
