package apiserver

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	extensions "k8s.io/apiextensions-apiserver/pkg/apiserver"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apiextensions-apiserver/pkg/client/informers/externalversions"
	crdlisters "k8s.io/apiextensions-apiserver/pkg/client/listers/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/controller/finalizer"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/kube-openapi/pkg/builder3"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/minicp-dev/minicp/controlplane/internal/process"
	"github.com/minicp-dev/minicp/controlplane/internal/storage"
	"github.com/minicp-dev/minicp/internal/kube"
)

// crdServer serves CRDs and custom resources with the parts of k8s.io/apiextensions-apiserver: its storage,
// its handler and its controllers. That library's own assembly is a second API server, whose controllers poll and tick.
type crdServer struct {
	server *Server
	// storages are those of CRDs and their status.
	storages         map[string]rest.Storage
	controllerRoutes resourceRoutes
	// informers has the CRDs with whole schemas, for the handler and for lister.
	informers externalversions.SharedInformerFactory
	lister    crdlisters.CustomResourceDefinitionLister
	synced    cache.DoneChecker
	handler   interface {
		http.Handler
		finalizer.CRClientGetter
	}
	// work wakes the controllers.
	work        chan struct{}
	controllers sync.WaitGroup

	mu sync.Mutex
	// opened has the generation of each CRD whose resource the library has opened storage for.
	opened map[types.UID]int64
	// listed is the discovery of the custom resources, by group and version.
	listed map[string]map[string][]metav1.APIResource
}

// metadataModels is what server-side apply needs besides a CRD's own schema.
var metadataModels = sync.OnceValues(func() (map[string]*spec.Schema, error) {
	name := metav1.ObjectMeta{}.OpenAPIModelName()
	config, err := models.Config(name)
	if err != nil {
		return nil, err
	}
	return builder3.BuildOpenAPIDefinitionsForResources(config, name)
})

func newCRDServer(s *Server, authorize authorizer.UnconditionalAuthorizer) (_ *crdServer, err error) {
	validation.RegisterMetrics()
	c := &crdServer{
		server: s, controllerRoutes: resourceRoutes{}, work: make(chan struct{}, 1),
		opened: map[types.UID]int64{}, listed: map[string]map[string][]metav1.APIResource{},
	}
	c.storages, err = crdSchemas.Storage(s.options.Hub.Options(storage.BuiltIn{
		Resource:   kube.Resource{GroupVersionResource: crdResource, Kind: "CustomResourceDefinition"},
		Codec:      crdSchemas.StorageCodec(),
		AfterWrite: c.waitUntilServed,
	}))
	if err != nil {
		return nil, err
	}
	static, err := metadataModels()
	if err != nil {
		return nil, err
	}
	var admit admission.Interface = namingAdmission{&s.admission}
	if source := s.options.Env.Seed; source != nil {
		admit = seededNames{namingAdmission{&s.admission}, source}
	}
	c.informers = c.newInformers(prepareForHandler)
	crds := c.informers.Apiextensions().V1().CustomResourceDefinitions()
	c.lister = crds.Lister()
	// The handler gets no discovery handlers, as ServeHTTP keeps those requests from it.
	c.handler, err = extensions.NewCustomResourceDefinitionHandler(nil, nil, crds, http.HandlerFunc(s.serveUnknown), c, admit,
		c.stoppedEstablisher(), s.options.Routes, s.options.Routes.WrapClients, 1, authorize,
		time.Minute, minWatchTimeout, static, process.MaxRequestBytes)
	if err != nil {
		return nil, err
	}
	registration, err := crds.Informer().AddEventHandler(cache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(obj any, initial bool) {
			crd := obj.(*apiextensionsv1.CustomResourceDefinition)
			c.changed(crd, !initial || !isSettled(crd))
		},
		UpdateFunc: func(_, obj any) { c.changed(obj.(*apiextensionsv1.CustomResourceDefinition), true) },
		DeleteFunc: func(obj any) {
			if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
				obj = tombstone.Obj
			}
			crd := obj.(*apiextensionsv1.CustomResourceDefinition)
			c.mu.Lock()
			delete(c.opened, crd.UID)
			c.mu.Unlock()
			c.changed(crd, true)
		},
	})
	if err != nil {
		return nil, err
	}
	c.synced = registration.HasSyncedChecker()
	return c, nil
}

func (c *crdServer) changed(crd *apiextensionsv1.CustomResourceDefinition, needsControllers bool) {
	c.publish(crd.Spec.Group)
	c.server.discovery.changed.notify()
	if needsControllers {
		select {
		case c.work <- struct{}{}:
		default:
		}
	}
}

// ServeHTTP gets the requests that no built-in API has taken.
func (c *crdServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch info, _ := request.RequestInfoFrom(r.Context()); {
	case !strings.HasPrefix(r.URL.Path, "/apis/"):
		c.server.serveUnknown(w, r)
	case info.IsResourceRequest:
		c.handler.ServeHTTP(w, r)
	default:
		c.serveDiscovery(w, r)
	}
}

// GetRESTOptions is called when the library opens the storage of a custom resource.
func (c *crdServer) GetRESTOptions(resource schema.GroupResource, _ runtime.Object) (generic.RESTOptions, error) {
	if crd, err := c.lister.Get(resource.String()); err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.opened[crd.UID] = crd.Generation
	}
	return withSeededUIDs(c.server.options.Hub.CustomOptions(resource, unstructured.UnstructuredJSONScheme), c.server.options.Env.Seed), nil
}

// prepareForHandler unpacks a CRD, and backdates its Established condition. While that is under two
// seconds old, the library delays each create so that other API server replicas can catch up.
func prepareForHandler(crd *apiextensionsv1.CustomResourceDefinition) (*apiextensionsv1.CustomResourceDefinition, error) {
	if established := apihelpers.FindCRDCondition(crd, apiextensionsv1.Established); established != nil &&
		time.Since(established.LastTransitionTime.Time) < 2*time.Second {
		established.LastTransitionTime = metav1.NewTime(time.Now().Add(-3 * time.Second))
	}
	return crdSchemas.Unpack(crd)
}

// start returns once the stored CRDs are served. They are until running ends.
func (c *crdServer) start(ctx, running context.Context) error {
	c.informers.Start(running.Done())
	if !cache.WaitFor(ctx, "", c.synced) {
		return context.Cause(ctx)
	}
	c.controllers.Go(func() { c.runControllers(running) })
	crds, err := c.lister.List(labels.Everything())
	for _, crd := range crds {
		c.await(ctx, crdWaitTimeout, func() bool { return c.isServed(crd) })
	}
	return err
}

// wait returns once all has stopped that start began.
func (c *crdServer) wait() {
	c.informers.Shutdown()
	c.controllers.Wait()
}
