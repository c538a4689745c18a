package aggregate

import (
	"context"
	"reflect"
	"slices"
	"sync"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"

	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
)

// Catalog adds the resources of other API servers to the catalog of those that are stored
// here, so that garbage collection, quotas and autoscalers cover them. Resources lists only
// the stored ones. It keeps a metadata informer for each resource that can be watched.
type Catalog struct {
	kube.Catalog
	client metadata.Interface

	mu        sync.RWMutex
	apis      map[schema.GroupVersion]*remoteAPI
	observers []func(resource kube.Resource, old, current kube.Object)
	informers sync.WaitGroup
}

type remoteAPI struct {
	discovered []apidiscoveryv2.APIResourceDiscovery
	resources  []remoteResource
	stop       context.CancelFunc
}

type remoteResource struct {
	kube.Resource
	deletable bool
	informer  cache.SharedIndexInformer // nil if it cannot be watched
}

// setAPI starts to cache a discovered API. Without resources, it forgets the API.
func (c *Catalog) setAPI(ctx context.Context, gv schema.GroupVersion, discovered []apidiscoveryv2.APIResourceDiscovery) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if old := c.apis[gv]; old != nil {
		if reflect.DeepEqual(old.discovered, discovered) {
			return
		}
		old.stop()
		delete(c.apis, gv)
	}
	if discovered == nil {
		return
	}
	api := &remoteAPI{discovered: discovered}
	ctx, api.stop = context.WithCancel(ctx)
	for _, entry := range discovered {
		if entry.ResponseKind == nil || !slices.Contains(entry.Verbs, "list") {
			continue
		}
		r := remoteResource{deletable: slices.Contains(entry.Verbs, "delete"), Resource: kube.Resource{
			GroupVersionResource: gv.WithResource(entry.Resource), Kind: entry.ResponseKind.Kind, Namespaced: entry.Scope == apidiscoveryv2.ScopeNamespace,
		}}
		if r.deletable && slices.Contains(entry.Verbs, "watch") {
			r.informer = c.watch(ctx, r.Resource)
		}
		api.resources = append(api.resources, r)
	}
	c.apis[gv] = api
}

func (c *Catalog) watch(ctx context.Context, resource kube.Resource) cache.SharedIndexInformer {
	shared := metadatainformer.NewFilteredMetadataInformer(c.client, resource.GroupVersionResource, metav1.NamespaceAll, 0,
		cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}, nil).Informer()
	informer.CacheFor[kube.Object](shared).OnChange(func(old, current kube.Object) {
		c.mu.RLock()
		observers := c.observers
		c.mu.RUnlock()
		// If a resource is served in several versions, report only the preferred one.
		if preferred, _ := c.remote(resource.GroupResource()); preferred.Resource == resource {
			for _, observe := range observers {
				observe(resource, old, current)
			}
		}
	})
	c.informers.Go(func() { shared.RunWithContext(ctx) })
	return shared
}

// find returns the matching resource in its highest version.
func (c *Catalog) find(matches func(kube.Resource) bool) (best remoteResource, found bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, api := range c.apis {
		for _, r := range api.resources {
			if matches(r.Resource) && (!found || version.CompareKubeAwareVersionStrings(r.Version, best.Version) > 0) {
				best, found = r, true
			}
		}
	}
	return best, found
}

func (c *Catalog) remote(resource schema.GroupResource) (_ remoteResource, cached bool) {
	r, _ := c.find(func(r kube.Resource) bool { return r.GroupResource() == resource })
	return r, r.informer != nil
}

// ResourceFor implements kube.Catalog.
func (c *Catalog) ResourceFor(kind schema.GroupKind) (kube.Resource, bool) {
	if stored, ok := c.Catalog.ResourceFor(kind); ok {
		return stored, true
	}
	r, ok := c.find(func(r kube.Resource) bool { return r.Group == kind.Group && r.Kind == kind.Kind })
	return r.Resource, ok
}

// Get implements kube.Catalog.
func (c *Catalog) Get(resource schema.GroupResource, namespace, name string) (kube.Object, bool) {
	if obj, ok := c.Catalog.Get(resource, namespace, name); ok {
		return obj, true
	}
	if r, cached := c.remote(resource); cached {
		obj := informer.CacheFor[kube.Object](r.informer).Get(namespace, name)
		return obj, obj != nil
	}
	return nil, false
}

// List implements kube.Catalog.
func (c *Catalog) List(resource schema.GroupResource, namespace string) []kube.Object {
	switch r, cached := c.remote(resource); {
	case !cached:
		return c.Catalog.List(resource, namespace)
	case namespace == "":
		return informer.CacheFor[kube.Object](r.informer).List()
	default:
		return informer.CacheFor[kube.Object](r.informer).InNamespace(namespace)
	}
}

// OnChange implements kube.Catalog. Call it before the aggregator runs.
func (c *Catalog) OnChange(handle func(resource kube.Resource, old, current kube.Object)) {
	c.Catalog.OnChange(handle)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.observers = append(c.observers, handle)
}

// Aggregated implements component.Env.Aggregated.
func (a *Aggregator) Aggregated() (resources []kube.Resource, undiscovered []schema.GroupVersion) {
	for _, s := range a.apiServices.List() {
		if s.Spec.Service == nil {
			continue
		}
		if _, local := a.Local(versionOf(s)); local {
			continue
		}
		a.Catalog.mu.RLock()
		api := a.Catalog.apis[versionOf(s)]
		a.Catalog.mu.RUnlock()
		if api == nil {
			undiscovered = append(undiscovered, versionOf(s))
			continue
		}
		for _, r := range api.resources {
			if preferred, _ := a.Catalog.remote(r.GroupResource()); r.Namespaced && r.deletable && preferred.Resource == r.Resource {
				resources = append(resources, r.Resource)
			}
		}
	}
	return resources, undiscovered
}
