// Package direct lets built-in components call the registry without HTTP.
//
// It skips authentication, authorization, encoding and the limit on requests in flight,
// and drops warnings. Every other step of the library's handlers applies: defaults,
// managedFields, admission, validation, preconditions, the timeout and the request metrics.
package direct

import (
	"context"
	"reflect"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/minicp-dev/minicp/controlplane/internal/fieldcache"
	"github.com/minicp-dev/minicp/controlplane/internal/inmemory"
	"github.com/minicp-dev/minicp/controlplane/internal/process"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/internal/kube"
)

// Admission is the server's admission chain.
type Admission interface {
	admission.MutationInterface
	admission.ValidationInterface
	// Validates tells whether any plugin would look at such a request. The registry
	// copies both objects for validation, which is wasted on most status updates.
	Validates(resource schema.GroupResource, subresource string) bool
}

// Options are the pieces of the API server that the direct path shares.
type Options struct {
	Served      registry.Served
	Scheme      *runtime.Scheme
	Converter   managedfields.TypeConverter
	Fields      *fieldcache.Cache
	Equivalents runtime.EquivalentResourceMapper
	Admission   Admission
	// NeedsHTTP tells whether a request must go through the HTTP handlers after all,
	// for what only they do: auditing, and injected faults.
	NeedsHTTP func(who user.Info, info *request.RequestInfo) bool
	// Finished is told of each request that took the direct path.
	Finished func(who user.Info, manager string, info *request.RequestInfo, err error)
	// Rejected is told of each write that fails.
	Rejected func(ctx context.Context, who user.Info, info *request.RequestInfo, code int)
}

// Paths is the direct path to every built-in resource.
type Paths struct {
	Options
	objects *admission.RuntimeObjectInterfaces
	byType  map[reflect.Type]*resource
	byKind  map[schema.GroupVersionKind]*resource
}

type resource struct {
	schema.GroupVersionResource
	namespaced bool
	endpoints  map[string]*endpoint // by subresource
}

type endpoint struct {
	storage rest.Storage
	kind    schema.GroupVersionKind
	fields  func() fieldcache.Endpoint
}

// New indexes the served resources.
func New(options Options) *Paths {
	scheme := options.Scheme
	p := &Paths{
		Options: options, byType: map[reflect.Type]*resource{}, byKind: map[schema.GroupVersionKind]*resource{},
		objects: &admission.RuntimeObjectInterfaces{
			ObjectCreater: scheme, ObjectTyper: scheme, ObjectDefaulter: scheme, ObjectConvertor: scheme,
			EquivalentResourceMapper: options.Equivalents,
		},
	}
	for version, storages := range options.Served {
		resources := map[string]*resource{}
		for name, storage := range storages {
			plural, subresource, _ := strings.Cut(name, "/")
			r := resources[plural]
			if r == nil {
				r = &resource{GroupVersionResource: version.WithResource(plural), endpoints: map[string]*endpoint{}}
				resources[plural] = r
			}
			goType := reflect.TypeOf(storage.New())
			e := &endpoint{storage: storage, kind: version.WithKind(goType.Elem().Name())}
			e.fields = sync.OnceValue(func() fieldcache.Endpoint { return p.fieldsOf(e, subresource) })
			r.endpoints[subresource] = e
			// A second view of a kind keeps another type inside than the one that it serves.
			if served, err := scheme.New(e.kind); err == nil && reflect.TypeOf(served) == goType && subresource == "" {
				r.namespaced = storage.(rest.Scoper).NamespaceScoped()
				p.byType[goType], p.byKind[e.kind] = r, r
			}
		}
	}
	return p
}

func (p *Paths) fieldsOf(e *endpoint, subresource string) fieldcache.Endpoint {
	var reset map[fieldpath.APIVersion]fieldpath.Filter
	switch strategy := e.storage.(type) {
	case rest.ResetFieldsStrategy:
		reset = fieldpath.NewExcludeFilterSetMap(strategy.GetResetFields())
	case rest.ResetFieldsFilterStrategy:
		reset = strategy.GetResetFieldsFilter()
	}
	hub := schema.GroupVersion{Group: e.kind.Group, Version: runtime.APIVersionInternal}
	filter := reset[fieldpath.APIVersion(e.kind.GroupVersion().String())]
	return fieldcache.Endpoint{
		Kind: e.kind, Subresource: subresource,
		IgnoresSpec: subresource == "status" && filter != nil && filter.Filter(fieldpath.NewSet(fieldpath.MakePathOrDie("spec", "any"))).Empty(),
		FieldManager: sync.OnceValues(func() (*managedfields.FieldManager, error) {
			return managedfields.NewDefaultFieldManager(p.Converter, runtime.UnsafeObjectConvertor(p.Scheme), p.Scheme, p.Scheme, e.kind, hub, subresource, reset)
		}),
	}
}

// Track sets the managedFields of a new object that goes to its store by another way.
func (p *Paths) Track(obj runtime.Object, kind schema.GroupVersionKind, manager string) error {
	e := p.byKind[kind].endpoints[""]
	return p.Fields.Update(e.fields(), e.storage.New(), obj, manager)
}

// For returns the API of one built-in component. What has no direct path goes to fallback.
func (p *Paths) For(who inmemory.Identity, fallback kube.API) kube.API {
	return &client{Paths: p, who: who, fallback: fallback}
}

// call is one request on its way to storage.
type call struct {
	*endpoint
	ctx    context.Context
	cancel context.CancelFunc
	start  time.Time
	client *client
	user   user.Info
	info   *request.RequestInfo
}

// begin returns nil if the request has to take the fallback. Objects that say
// their kind only in TypeMeta will do for requests without a body.
func (c *client) begin(ctx context.Context, verb string, obj kube.Object, subresource string) *call {
	r := c.byType[reflect.TypeOf(obj)]
	if r == nil && (verb == "get" || verb == "delete") {
		r = c.byKind[obj.GetObjectKind().GroupVersionKind()]
	}
	if r == nil || r.endpoints[subresource] == nil {
		return nil
	}
	process.GrowStack()
	info := &request.RequestInfo{
		IsResourceRequest: true, Verb: verb, APIGroup: r.Group, APIVersion: r.Version,
		Resource: r.Resource, Subresource: subresource, Name: obj.GetName(),
	}
	if r.namespaced {
		info.Namespace = obj.GetNamespace()
	} else if r.Group == "" && r.Resource == "namespaces" {
		info.Namespace = obj.GetName()
	}
	who := c.who.UserFor(obj)
	if c.NeedsHTTP(who, info) {
		return nil
	}
	ctx = request.WithRequestInfo(request.WithNamespace(request.WithUser(inmemory.WithUser(ctx, who), who), info.Namespace), info)
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	return &call{endpoint: r.endpoints[subresource], ctx: ctx, cancel: cancel, start: time.Now(), client: c, user: who, info: info}
}

// overHTTP is the context for a request about obj that takes the fallback.
func (c *client) overHTTP(ctx context.Context, obj kube.Object) context.Context {
	return inmemory.SendAs(ctx, c.who.UserFor(obj))
}

func (c *call) attributes(obj, old runtime.Object, operation admission.Operation, options runtime.Object) admission.Attributes {
	resource := schema.GroupVersionResource{Group: c.info.APIGroup, Version: c.info.APIVersion, Resource: c.info.Resource}
	return admission.NewAttributesRecord(obj, old, c.kind, c.info.Namespace, c.info.Name, resource, c.info.Subresource,
		operation, options, false, c.user)
}

func (c *call) validated() bool {
	return c.client.Admission.Validates(schema.GroupResource{Group: c.info.APIGroup, Resource: c.info.Resource}, c.info.Subresource)
}
