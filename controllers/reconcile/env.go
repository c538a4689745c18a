package reconcile

import (
	"context"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/minicp-dev/minicp/internal/health"
	"github.com/minicp-dev/minicp/internal/podlimit"
)

// Object is any Kubernetes object with metadata.
type Object interface {
	metav1.Object
	runtime.Object
}

// Env is all that a built-in part may use of its cluster.
type Env struct {
	// Component is the source of the part's events, such as "replicaset-controller".
	Component string
	// API serves the hot verbs. Inside a control plane it skips HTTP.
	API API
	// Client and Config serve every other request, under the same identity.
	Client kubernetes.Interface
	Config *rest.Config
	// Informers are shared by all parts. Inside a control plane they are synced
	// from the start, and handlers run on the goroutine that feeds them: a
	// handler may read caches and queue work, but must never block or write.
	Informers informers.SharedInformerFactory
	// CatchUp returns once the informers and their handlers have seen every
	// write that was acknowledged before the call.
	CatchUp func(context.Context) error
	// Catalog spans all resources. It is nil outside a control plane.
	Catalog Catalog
	// Aggregated lists the namespaced resources that other API servers serve and can delete,
	// and the APIs whose resources are not known. It is nil outside a control plane.
	Aggregated func() (resources []Resource, undiscovered []schema.GroupVersion)
	// PodLimit bounds the cluster's pods. It is nil outside a control plane.
	PodLimit *podlimit.Counter

	Clock    *Clock
	Activity *Activity
	Events   *Recorder
	Log      logr.Logger
	// Health is told of each step, to find those that are stuck. It may be nil.
	Health *health.Monitor
}

// Record queues an event with the part as its source.
func (e Env) Record(event Event) { e.Events.Record(e.Component, event) }

// Part is a controller, a scheduler or a fleet of kubelets. Its constructor
// registers handlers; Run works until ctx ends and its goroutines have.
type Part interface {
	Run(ctx context.Context)
}

// API reads and writes objects of the built-in kinds, which it tells apart by
// their Go type. It never changes an argument, so a shallow copy of a cached
// object is safe to pass. Results may be shared with caches: do not change them.
type API interface {
	// Get reads the live object with like's type, namespace and name.
	Get(ctx context.Context, like Object) (Object, error)
	Create(ctx context.Context, obj Object) (Object, error)
	// Update replaces obj, or the named subresource of it, such as "status".
	Update(ctx context.Context, obj Object, subresource string) (Object, error)
	Delete(ctx context.Context, obj Object, options metav1.DeleteOptions) error
	Bind(ctx context.Context, binding *corev1.Binding) error
}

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
