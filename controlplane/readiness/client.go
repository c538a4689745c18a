package readiness

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
)

// Client diagnoses and waits. It is safe for concurrent use.
type Client struct {
	connections *http.Client
	dynamic     dynamic.Interface
	discovery   discovery.CachedDiscoveryInterfaceWithContext
	mapper      *restmapper.DeferredDiscoveryRESTMapper
	// server is nil until serverKind has found out.
	server atomic.Pointer[serverKind]
}

// New returns a client for a cluster. It makes no request.
func New(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	// A timeout would end watches, and client-go's default rate limit would make a diagnosis take longer than the grace
	// period.
	config.QPS, config.Timeout, config.WarningHandler = cmp.Or(config.QPS, -1), 0, rest.NoWarnings{}
	connections, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	// Wrap it in a new client, because HTTPClientFor may return the shared http.DefaultClient.
	connections = &http.Client{Transport: reauthenticator{cmp.Or(connections.Transport, http.DefaultTransport)}}
	c := &Client{connections: connections}
	if c.dynamic, err = dynamic.NewForConfigAndClient(config, connections); err != nil {
		return nil, err
	}
	live, err := discovery.NewDiscoveryClientForConfigAndClient(config, connections)
	if err != nil {
		return nil, err
	}
	c.discovery = memory.NewMemCacheClientWithContext(live)
	c.mapper = restmapper.NewDeferredDiscoveryRESTMapperWithContext(c.discovery)
	return c, nil
}

// Close drops the client's idle connections.
func (c *Client) Close() { utilnet.CloseIdleConnectionsFor(c.connections.Transport) }

// Diagnose returns an object's current diagnosis. An object that does not exist is Blocked, with the cause NotFound.
func (c *Client) Diagnose(ctx context.Context, ref Ref) (Diagnosis, error) {
	s, err := c.resolve(ctx, ref)
	if err != nil {
		return Diagnosis{}, err
	}
	return c.once(ctx, s.diagnose)
}

// Resolve returns a Ref's resource, and the Ref with its exact kind and its namespace. The object need not exist.
func (c *Client) Resolve(ctx context.Context, ref Ref) (Ref, schema.GroupVersionResource, error) {
	s, err := c.resolve(ctx, ref)
	return s.Ref, s.resource, err
}

// subject is a Ref that discovery has resolved.
type subject struct {
	Ref
	resource schema.GroupVersionResource
}

func (c *Client) resolve(ctx context.Context, ref Ref) (subject, error) {
	if ref.Kind == "" || ref.Name == "" {
		return subject{}, fmt.Errorf("%q lacks a kind or a name", ref)
	}
	mapping, err := c.resolveKind(ctx, ref.Kind)
	if err != nil {
		return subject{}, err
	}
	ref.Kind, ref.Namespace = mapping.GroupVersionKind.Kind, cmp.Or(ref.Namespace, metav1.NamespaceDefault)
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		ref.Namespace = ""
	}
	return subject{ref, mapping.Resource}, nil
}

func (c *Client) resolveKind(ctx context.Context, kind string) (mapping *meta.RESTMapping, _ error) {
	err := retry(ctx, retryLimit, false, func(ctx context.Context) (err error) {
		if mapping, err = c.mapping(ctx, kind); meta.IsNoMatchError(err) {
			// The CRD may be newer than the cached discovery.
			c.mapper.ResetWithContext(ctx)
			mapping, err = c.mapping(ctx, kind)
		}
		return err
	})
	switch {
	case ctx.Err() != nil:
		return nil, &TimeoutError{Err: context.Cause(ctx)}
	case meta.IsNoMatchError(err):
		return nil, fmt.Errorf("the cluster has no kind %q: see kubectl api-resources", kind)
	}
	return mapping, err
}

func (c *Client) mapping(ctx context.Context, spelling string) (*meta.RESTMapping, error) {
	mapper := restmapper.NewShortcutExpanderWithContext(c.mapper, c.discovery, nil)
	versioned, plain := schema.ParseResourceArg(strings.ToLower(spelling))
	kind, err := mapper.KindForWithContext(ctx, plain.WithVersion(""))
	if meta.IsNoMatchError(err) && versioned != nil {
		kind, err = mapper.KindForWithContext(ctx, *versioned)
	}
	if err != nil {
		return nil, err
	}
	return mapper.RESTMappingWithContext(ctx, kind.GroupKind(), kind.Version)
}
