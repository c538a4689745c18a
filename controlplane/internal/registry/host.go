package registry

import (
	"fmt"
	"net/netip"
	"path"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/client-go/informers"

	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podlimit"
	"github.com/minicp-dev/minicp/internal/seed"
)

// Declaration is a resource that the server serves: a Kind, or a Virtual one.
type Declaration interface {
	Resource() schema.GroupVersionResource
	// AddToScheme registers defaults, conversions and field selectors. The types
	// are there already.
	AddToScheme(*runtime.Scheme) error
	// Open creates the resource's store, if it has one. The function that it returns
	// is called once all stores are open, and gives the storage by subresource,
	// with "" for the resource itself.
	Open(*Host) (func() map[string]rest.Storage, error)
}

// Host is what the API server provides to declarations.
type Host struct {
	Scheme *runtime.Scheme
	// Storage gives the options for a kind's store.
	Storage func(kube.Resource) generic.RESTOptions
	// Now is the cluster's clock.
	Now func() time.Time
	// ServiceRange is where cluster IPs come from, besides further ServiceCIDRs.
	ServiceRange netip.Prefix
	// SetManagedFields sets the managedFields of an object that the server writes straight to a store.
	SetManagedFields func(obj runtime.Object, kind schema.GroupVersionKind) error
	// PodLimit bounds the cluster's pods.
	PodLimit *podlimit.Counter
	// Seed is nil unless the cluster has one.
	Seed *seed.Source
	// GatesSwitched tells whether any feature gate differs from the version's default.
	GatesSwitched bool

	// These are set once the stores are open, before any Storages function runs.
	Informers  informers.SharedInformerFactory
	Authorizer authorizer.UnconditionalAuthorizer

	stores map[schema.GroupResource]any
}

// StoreOf returns the store of another kind, for use in Storages or later.
func StoreOf[T Object](host *Host, resource schema.GroupResource) *Store[T] {
	return host.stores[resource].(*Store[T])
}

// Virtual declares a resource that has no store of its own, such as a review
// or a second view of a stored kind.
type Virtual struct {
	GroupVersion schema.GroupVersion
	Plural       string
	// Register is optional; see Declaration.AddToScheme.
	Register func(*runtime.Scheme) error
	Storages func(*Host) map[string]rest.Storage
}

// Resource implements Declaration.
func (c Virtual) Resource() schema.GroupVersionResource {
	return c.GroupVersion.WithResource(c.Plural)
}

// AddToScheme implements Declaration.
func (c Virtual) AddToScheme(scheme *runtime.Scheme) error {
	if c.Register == nil {
		return nil
	}
	return c.Register(scheme)
}

// Open implements Declaration.
func (c Virtual) Open(host *Host) (func() map[string]rest.Storage, error) {
	return func() map[string]rest.Storage { return c.Storages(host) }, nil
}

// Served is all storage, by group version and then by path, such as "pods/status".
type Served map[schema.GroupVersion]map[string]rest.Storage

// Open opens the stores of all declarations. Fill in the rest of the host, then
// call the function that it returns.
func Open(host *Host, declarations []Declaration) (func() Served, error) {
	host.stores = map[schema.GroupResource]any{}
	wires := make([]func() map[string]rest.Storage, len(declarations))
	for i, declaration := range declarations {
		var err error
		if wires[i], err = declaration.Open(host); err != nil {
			return nil, fmt.Errorf("opening the store of %s: %w", declaration.Resource().GroupResource(), err)
		}
	}
	return func() Served {
		served := Served{}
		for i, declaration := range declarations {
			resource := declaration.Resource()
			version := resource.GroupVersion()
			if served[version] == nil {
				served[version] = map[string]rest.Storage{}
			}
			for subresource, storage := range wires[i]() {
				served[version][path.Join(resource.Resource, subresource)] = storage
			}
		}
		return served
	}, nil
}
