package kube

import "k8s.io/apimachinery/pkg/runtime/schema"

// Resource is one stored resource, in a version that the server serves.
type Resource struct {
	schema.GroupVersionResource
	Kind       string
	Namespaced bool
}

// Catalog is the cache of every stored resource, custom ones too, for the parts
// that work on all kinds alike. A custom resource is in it before any instance
// can be written.
type Catalog interface {
	Resources() []Resource
	ResourceFor(kind schema.GroupKind) (Resource, bool)
	// Get and List read the cache. An empty namespace lists all namespaces.
	Get(resource schema.GroupResource, namespace, name string) (Object, bool)
	List(resource schema.GroupResource, namespace string) []Object
	// OnChange reports every object there is, then every change, as Cache.OnChange
	// does. Calls for different resources may overlap.
	OnChange(handle func(resource Resource, old, current Object))
}
