package apiserver

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/emicklei/go-restful/v3"
	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	extensions "k8s.io/apiextensions-apiserver/pkg/apiserver"
	crdlisters "k8s.io/apiextensions-apiserver/pkg/client/listers/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apiserver/pkg/registry/generic"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/tools/cache"

	"github.com/minicp-dev/minicp/controlplane/internal/inmemory"
	"github.com/minicp-dev/minicp/controlplane/internal/storage"
	"github.com/minicp-dev/minicp/internal/kube"
)

// crdWaitTimeout bounds how long a write of a CRD waits for the CRD to be served.
const crdWaitTimeout = 5 * time.Second

// crdServer is k8s.io/apiextensions-apiserver, without its waits.
type crdServer struct {
	*extensions.CustomResourceDefinitions
	server *Server
	lister crdlisters.CustomResourceDefinitionLister
}

func newCRDServer(s *Server, config *genericapiserver.Config) (*crdServer, error) {
	c := &crdServer{server: s}
	var err error
	config.OpenAPIV3Config, err = models.Config(apiextensionsv1.CustomResourceDefinition{}.OpenAPIModelName(), autoscalingv1.Scale{}.OpenAPIModelName())
	if err != nil {
		return nil, err
	}
	config.MergedResourceConfig = extensions.DefaultAPIResourceConfigSource()
	config.BuildHandlerChainFunc = func(handler http.Handler, _ *genericapiserver.Config) http.Handler { return handler }
	config.EnableIndex, config.EnableMetrics, config.EnableProfiling = false, false, false
	config.RESTOptionsGetter = s.options.Hub.Options(storage.BuiltIn{
		Resource: kube.Resource{
			GroupVersionResource: apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions"), Kind: "CustomResourceDefinition",
		},
		Codec:      extensions.Codecs.LegacyCodec(apiextensionsv1.SchemeGroupVersion),
		AfterWrite: c.waitUntilServed,
	})
	c.CustomResourceDefinitions, err = (&extensions.Config{
		GenericConfig: &genericapiserver.RecommendedConfig{Config: *config},
		ExtraConfig: extensions.ExtraConfig{
			CRDRESTOptionsGetter: customOptions{s.options.Hub}, MasterCount: 1,
			ServiceResolver: s.options.Routes, AuthResolverWrapper: s.options.Routes.WrapClients,
		},
	}).Complete().New(genericapiserver.NewEmptyDelegateWithCustomHandler(http.HandlerFunc(s.serveUnknown)))
	if err != nil {
		return nil, err
	}
	source := c.Informers.Apiextensions().V1().CustomResourceDefinitions()
	c.lister = source.Lister()
	if err := source.Informer().SetTransform(backdateEstablished); err != nil {
		return nil, err
	}
	notify := s.discovery.changed.notify
	_, err = source.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { notify() }, UpdateFunc: func(any, any) { notify() }, DeleteFunc: func(any) { notify() },
	})
	return c, err
}

type customOptions struct{ hub *storage.Hub }

func (o customOptions) GetRESTOptions(resource schema.GroupResource, _ runtime.Object) (generic.RESTOptions, error) {
	return o.hub.CustomOptions(resource, unstructured.UnstructuredJSONScheme), nil
}

// backdateEstablished backdates the cached Established condition. While it is under
// two seconds old, the library delays each create so that other API server replicas can catch up.
func backdateEstablished(obj any) (any, error) {
	if crd, ok := obj.(*apiextensionsv1.CustomResourceDefinition); ok {
		if established := apihelpers.FindCRDCondition(crd, apiextensionsv1.Established); established != nil &&
			time.Since(established.LastTransitionTime.Time) < 2*time.Second {
			established.LastTransitionTime = metav1.NewTime(time.Now().Add(-3 * time.Second))
		}
	}
	return obj, nil
}

func (c *crdServer) webServices() []*restful.WebService {
	return slices.DeleteFunc(c.GenericAPIServer.Handler.GoRestfulContainer.RegisteredWebServices(), func(service *restful.WebService) bool {
		return !strings.HasPrefix(service.RootPath(), "/apis/")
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
		c.await(ctx, func() bool { return c.isServed(crd) })
	}
	return err
}

// waitUntilServed holds the reply to a write of a CRD until the next request will see it.
func (c *crdServer) waitUntilServed(ctx context.Context, result runtime.Object) {
	if who, builtIn := inmemory.UserFrom(ctx); builtIn && who.GetName() == Self().User.GetName() {
		// Do not block the CRD controllers' own writes, which are what other requests wait for.
		return
	}
	written := result.(*apiextensions.CustomResourceDefinition)
	c.await(ctx, func() bool {
		crd, err := c.lister.Get(written.Name)
		if err != nil || crd.UID != written.UID {
			stored, found := c.server.options.Hub.Get(apiextensionsv1.Resource("customresourcedefinitions"), "", written.Name)
			return !found || stored.GetUID() != written.UID
		}
		order, _ := resourceversion.CompareResourceVersion(crd.ResourceVersion, written.ResourceVersion)
		return order >= 0 && c.isServed(crd)
	})
}

func (c *crdServer) await(ctx context.Context, done func() bool) {
	ctx, cancel := context.WithTimeout(ctx, crdWaitTimeout)
	defer cancel()
	for ctx.Err() == nil {
		changed := c.server.discovery.changed.wait()
		if done() {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
		case <-c.server.ctx.Done():
			return
		}
	}
}

// isServed tells whether a CRD is established and in discovery as its spec says, or never will be.
func (c *crdServer) isServed(crd *apiextensionsv1.CustomResourceDefinition) bool {
	if crd.DeletionTimestamp != nil || apihelpers.IsCRDConditionFalse(crd, apiextensionsv1.NamesAccepted) {
		return true
	}
	names := crd.Spec.Names
	return apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established) &&
		!slices.ContainsFunc(crd.Spec.Versions, func(version apiextensionsv1.CustomResourceDefinitionVersion) bool {
			resources := c.server.discovery.resources(schema.GroupVersion{Group: crd.Spec.Group, Version: version.Name})
			return version.Served != slices.ContainsFunc(resources, func(r apidiscoveryv2.APIResourceDiscovery) bool {
				return r.Resource == names.Plural && slices.Equal(r.ShortNames, names.ShortNames)
			})
		})
}
