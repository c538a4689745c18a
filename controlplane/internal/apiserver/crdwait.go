package apiserver

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"time"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/minicp-dev/minicp/controlplane/internal/inmemory"
)

const (
	// crdWaitTimeout bounds how long a write of a CRD waits for the CRD to be established, which a webhook can prevent.
	crdWaitTimeout = 5 * time.Second
	// crdCatchUpTimeout bounds how long it waits for the CRD server to take in the write, which only takes CPU time.
	crdCatchUpTimeout = 25 * time.Second
)

// waitUntilServed holds the reply to a write of a CRD until the next request will see it.
func (c *crdServer) waitUntilServed(ctx context.Context, result runtime.Object) {
	if who, builtIn := inmemory.UserFrom(ctx); builtIn && who.GetName() == Self().User.GetName() {
		// Do not block the CRD controllers' own writes, which are what other requests wait for.
		return
	}
	written := result.(*apiextensions.CustomResourceDefinition)
	// once holds when the CRD is gone, or the library has the write and its copy meets the condition.
	once := func(condition func(*apiextensionsv1.CustomResourceDefinition) bool) func() bool {
		return func() bool {
			crd, err := c.lister.Get(written.Name)
			if err != nil || crd.UID != written.UID {
				stored, found := c.server.options.Hub.Get(apiextensionsv1.Resource("customresourcedefinitions"), "", written.Name)
				return !found || stored.GetUID() != written.UID
			}
			order, _ := resourceversion.CompareResourceVersion(crd.ResourceVersion, written.ResourceVersion)
			return order >= 0 && condition(crd)
		}
	}
	c.await(ctx, crdCatchUpTimeout, once(func(*apiextensionsv1.CustomResourceDefinition) bool { return true }))
	c.await(ctx, crdWaitTimeout, once(c.isServed))
	c.awaitNewStorage(ctx, written.Name)
}

func (c *crdServer) await(ctx context.Context, timeout time.Duration, done func() bool) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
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

// awaitNewStorage returns once the library has replaced the storage of a changed CRD. Until then it routes requests
// by the new spec but serves them by the old, and panics on a new subresource. No event tells when that
// is, so this asks for a subresource that cannot exist, which opens the storage and does nothing else.
func (c *crdServer) awaitNewStorage(ctx context.Context, name string) {
	ctx, cancel := context.WithTimeout(ctx, crdWaitTimeout)
	defer cancel()
	for pause := time.Duration(0); ; pause = 2*pause + time.Millisecond {
		crd, err := c.lister.Get(name)
		if err != nil || !c.hasOldStorage(crd) {
			return
		}
		served := slices.IndexFunc(crd.Spec.Versions, func(version apiextensionsv1.CustomResourceDefinitionVersion) bool { return version.Served })
		if served < 0 {
			return
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		info := &request.RequestInfo{
			IsResourceRequest: true, Verb: "list", APIGroup: crd.Spec.Group, APIVersion: crd.Spec.Versions[served].Name,
			Resource: crd.Spec.Names.Plural, Subresource: "none",
		}
		probe := &http.Request{Method: http.MethodGet, URL: &url.URL{Path: "/apis/" + crd.Spec.Group}, Header: http.Header{}}
		c.handler.ServeHTTP(discardedResponse{}, probe.WithContext(request.WithRequestInfo(ctx, info)))
	}
}

func (c *crdServer) hasOldStorage(crd *apiextensionsv1.CustomResourceDefinition) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	generation, opened := c.opened[crd.UID]
	return opened && generation < crd.Generation
}

type discardedResponse struct{}

func (discardedResponse) Header() http.Header { return http.Header{} }

func (discardedResponse) Write(data []byte) (int, error) { return len(data), nil }

func (discardedResponse) WriteHeader(int) {}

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
