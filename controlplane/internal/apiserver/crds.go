package apiserver

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/emicklei/go-restful/v3"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	extensions "k8s.io/apiextensions-apiserver/pkg/apiserver"
	crdlisters "k8s.io/apiextensions-apiserver/pkg/client/listers/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/registry/generic"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/tools/cache"

	"github.com/minicp-dev/minicp/controlplane/internal/storage"
	"github.com/minicp-dev/minicp/internal/kube"
)

// crdServer is k8s.io/apiextensions-apiserver, without its waits.
type crdServer struct {
	*extensions.CustomResourceDefinitions
	server *Server
	lister crdlisters.CustomResourceDefinitionLister
	// options open the store of CRDs.
	options          generic.RESTOptions
	controllerRoutes resourceRoutes

	mu sync.Mutex
	// opened has the generation of each CRD whose resource the library has opened storage for.
	opened map[types.UID]int64
}

func newCRDServer(s *Server, config *genericapiserver.Config) (*crdServer, error) {
	c := &crdServer{server: s, controllerRoutes: resourceRoutes{}, opened: map[types.UID]int64{}}
	var err error
	config.OpenAPIV3Config, err = models.Config(apiextensionsv1.CustomResourceDefinition{}.OpenAPIModelName(), autoscalingv1.Scale{}.OpenAPIModelName())
	if err != nil {
		return nil, err
	}
	// The library's controllers send and receive whole CRDs, which takes several times as long in JSON.
	config.LoopbackClientConfig.ContentType = runtime.ContentTypeProtobuf
	config.LoopbackClientConfig.UserAgent = crdControllersAgent
	if source := s.options.Env.Seed; source != nil {
		config.AdmissionControl = seededNames{namingAdmission{&s.admission}, source}
	}
	config.MergedResourceConfig = extensions.DefaultAPIResourceConfigSource()
	config.BuildHandlerChainFunc = func(handler http.Handler, _ *genericapiserver.Config) http.Handler { return handler }
	config.EnableIndex, config.EnableMetrics, config.EnableProfiling = false, false, false
	c.options = openOnce(s.options.Hub.Options(storage.BuiltIn{
		Resource: kube.Resource{
			GroupVersionResource: apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions"), Kind: "CustomResourceDefinition",
		},
		Codec:      crdSchemas.StorageCodec(),
		AfterWrite: c.waitUntilServed,
	}))
	config.RESTOptionsGetter = c.options
	c.CustomResourceDefinitions, err = (&extensions.Config{
		GenericConfig: &genericapiserver.RecommendedConfig{Config: *config},
		ExtraConfig: extensions.ExtraConfig{
			CRDRESTOptionsGetter: c, MasterCount: 1,
			ServiceResolver: s.options.Routes, AuthResolverWrapper: s.options.Routes.WrapClients,
		},
	}).Complete().New(genericapiserver.NewEmptyDelegateWithCustomHandler(http.HandlerFunc(s.serveUnknown)))
	if err != nil {
		return nil, err
	}
	source := c.Informers.Apiextensions().V1().CustomResourceDefinitions()
	c.lister = source.Lister()
	if err := source.Informer().SetTransform(prepareCached); err != nil {
		return nil, err
	}
	notify := s.discovery.changed.notify
	_, err = source.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { notify() }, UpdateFunc: func(any, any) { notify() },
		DeleteFunc: func(obj any) {
			if crd, ok := obj.(*apiextensionsv1.CustomResourceDefinition); ok {
				c.mu.Lock()
				defer c.mu.Unlock()
				delete(c.opened, crd.UID)
			}
			notify()
		},
	})
	return c, err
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

// prepareCached unpacks a CRD for the library's informer, and backdates its Established condition. While that is
// under two seconds old, the library delays each create so that other API server replicas can catch up.
func prepareCached(obj any) (any, error) {
	crd, ok := obj.(*apiextensionsv1.CustomResourceDefinition)
	if !ok {
		return obj, nil
	}
	if len(crd.Status.Conditions) == 0 {
		// Nothing reads its schemas before its names are accepted, and the write that accepts them stays small.
		return crd, nil
	}
	if established := apihelpers.FindCRDCondition(crd, apiextensionsv1.Established); established != nil &&
		time.Since(established.LastTransitionTime.Time) < 2*time.Second {
		established.LastTransitionTime = metav1.NewTime(time.Now().Add(-3 * time.Second))
	}
	return crdSchemas.Unpack(crd)
}

func (c *crdServer) webServices() []*restful.WebService {
	return slices.DeleteFunc(c.GenericAPIServer.Handler.GoRestfulContainer.RegisteredWebServices(), func(service *restful.WebService) bool {
		return !strings.HasPrefix(service.RootPath(), "/apis/") || c.server.hidden[crdResource]
	})
}

// start syncs the informer first: the library's hooks would poll for it, and end
// the process if the cluster stopped meanwhile.
func (c *crdServer) start(ctx, running context.Context) error {
	c.Informers.Start(running.Done())
	if synced := c.Informers.Apiextensions().V1().CustomResourceDefinitions().Informer().HasSyncedChecker(); !cache.WaitFor(ctx, "", synced) {
		// Run the hooks even if the start was cancelled: only their controllers shut the work queues down.
		grace, cancel := context.WithTimeout(running, crdWaitTimeout)
		defer cancel()
		if !cache.WaitFor(grace, "", synced) {
			return context.Cause(ctx)
		}
	}
	c.server.generic.RunPostStartHooks(running)
	for _, done := range c.server.generic.MuxAndDiscoveryCompleteSignals() {
		<-done
	}
	crds, err := c.lister.List(labels.Everything())
	for _, crd := range crds {
		c.await(ctx, crdWaitTimeout, func() bool { return c.isServed(crd) })
	}
	return err
}
