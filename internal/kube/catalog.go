package kube

import "k8s.io/apimachinery/pkg/runtime/schema"

// Resource is one stored resource, in a version that the server serves.
type Resource struct {
	schema.GroupVersionResource
	Kind       string
	Namespaced bool
}

// Catalog is the cache of every stored resource, including custom resources. It serves components that handle all
// kinds, such as the garbage collector. A custom resource is listed before any object of it can be written.
type Catalog interface {
	Resources() []Resource
	ResourceFor(kind schema.GroupKind) (Resource, bool)
	// Get and List read the cache. An empty namespace lists all namespaces.
	Get(resource schema.GroupResource, namespace, name string) (Object, bool)
	List(resource schema.GroupResource, namespace string) []Object
	// OnChange is informer.Cache.OnChange for all resources. Calls for different resources may be concurrent.
	OnChange(handle func(resource Resource, old, current Object))
}
