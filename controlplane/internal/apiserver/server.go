// Package apiserver assembles the API server from k8s.io/apiserver, with its
// own start and stop sequence, which does not poll.
package apiserver

import (
	"context"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints"
	"k8s.io/apiserver/pkg/endpoints/request"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/filters"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/minicp-dev/minicp/controlplane/internal/admit"
	"github.com/minicp-dev/minicp/controlplane/internal/aggregate"
	"github.com/minicp-dev/minicp/controlplane/internal/auth"
	"github.com/minicp-dev/minicp/controlplane/internal/direct"
	"github.com/minicp-dev/minicp/controlplane/internal/faults"
	"github.com/minicp-dev/minicp/controlplane/internal/history"
	"github.com/minicp-dev/minicp/controlplane/internal/inmemory"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds"
	"github.com/minicp-dev/minicp/controlplane/internal/listcache"
	"github.com/minicp-dev/minicp/controlplane/internal/openapi"
	"github.com/minicp-dev/minicp/controlplane/internal/process"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/controlplane/internal/route"
	"github.com/minicp-dev/minicp/controlplane/internal/storage"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/hostrun"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/requestcount"
)

// Options configure a Server.
type Options struct {
	Hub *storage.Hub
	// Env has the clock, the activity and the log. Its other fields are not set yet.
	Env component.Env
	// ServiceRange is where cluster IPs come from.
	ServiceRange netip.Prefix

	// Address is where clients reach the server, as host:port.
	Address   string
	ClientCAs *x509.CertPool
	// Certificate is asked for each connection, so it may change.
	Certificate func() *tls.Certificate
	// ProxyCertificate is the front proxy's client certificate, for extension API servers.
	ProxyCertificate func() (*tls.Certificate, error)
	TokenIssuer      string
	TokenKey         crypto.Signer

	RuntimeConfig     RuntimeConfig
	DisabledAdmission []string
	Routes            *route.Table
	// Lenient assumes that simulated pods answer for their Services.
	Lenient bool
	// Audit is nil if nothing is audited.
	Audit  *Audit
	Faults *faults.Injector
	// History is nil if none is kept.
	History *history.Recorder
	// Observe, if set, sees each authorized request for a resource that comes over a connection. An error rejects it.
	Observe func(user string, info *request.RequestInfo) error
	// AllowAll switches RBAC off, for envtest suites that ask for that.
	AllowAll bool
	// Checks are those of /readyz besides etcd and the hub.
	Checks []Check
	// Extra declares resources and subresources beyond the kinds and the reviews.
	Extra []registry.Declaration
}

// Server is one cluster's API server.
type Server struct {
	Informers informers.SharedInformerFactory
	Tokens    *auth.Tokens
	// Aggregator has to be run, as one of the built-in components.
	Aggregator *aggregate.Aggregator

	options              Options
	served               registry.Served
	generic              *genericapiserver.GenericAPIServer
	crds                 *crdServer
	discovery            *discovery
	routes, hiddenRoutes resourceRoutes
	hidden               map[schema.GroupVersionResource]bool
	groups               map[string]*endpoints.APIGroupVersion // by path
	rbac                 *auth.RBAC
	admission            admit.Chain
	inMemory             inmemory.Server
	loopback             Clients
	direct               *direct.Paths
	lists                listcache.Cache
	ctx                  context.Context
	stop                 context.CancelFunc
	https                *httpsServer
	requests             requestcount.Counter
}

// Self is the identity of the API server's own requests.
func Self() inmemory.Identity {
	return inmemory.Identity{
		User:    &user.DefaultInfo{Name: user.APIServerUser, Groups: []string{user.SystemPrivilegedGroup, user.AllAuthenticated}},
		Manager: "kube-apiserver",
	}
}

// New returns a server that built-in components can use. Serve opens it to others.
func New(ctx context.Context, options Options) (_ *Server, err error) {
	s := &Server{options: options, discovery: newDiscovery(), routes: resourceRoutes{}, hiddenRoutes: resourceRoutes{}, groups: map[string]*endpoints.APIGroupVersion{}}
	s.ctx, s.stop = context.WithCancel(context.Background())
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	if s.loopback, err = s.Clients(Self()); err != nil {
		return nil, err
	}
	if s.Tokens, err = auth.NewTokens(options.TokenIssuer, options.TokenKey, options.Hub, s.loopback.Typed().CoreV1(), options.Env.Clock.Now); err != nil {
		return nil, err
	}
	declarations := slices.Concat(kinds.All(), auth.Declarations(s.Tokens, func() *auth.RBAC { return s.rbac }), options.Extra)
	host := &registry.Host{Scheme: kinds.Scheme(), Storage: s.storageOptions, Now: options.Env.Clock.Now, ServiceRange: options.ServiceRange, PodLimit: options.Env.PodLimit, Seed: options.Env.Seed}
	host.GatesSwitched = *features.Current() != features.Defaults(features.Version())
	host.SetManagedFields = func(obj runtime.Object, kind schema.GroupVersionKind) error {
		return s.direct.Track(obj, kind, Self().Manager)
	}
	wire, err := registry.Open(host, declarations)
	if err != nil {
		return nil, err
	}
	s.Informers = options.Hub.Informers(s.loopback.Typed(), kinds.Scheme())
	s.rbac = auth.NewRBAC(s.Informers, options.AllowAll)
	host.Informers, host.Authorizer = s.Informers, s.rbac
	s.served = wire()
	public := s.hide(declarations)
	if options.Lenient {
		options.Routes.AssumePodsAnswer(s.Informers)
	}
	options.Routes.WrapTransport = s.checkWebhooks

	equivalents := runtime.NewEquivalentResourceRegistryWithIdentity(storageIdentity)
	config := s.config(equivalents)
	if s.crds, err = newCRDServer(s, config.Authorization.Authorizer); err != nil {
		return nil, fmt.Errorf("setting up the CRD server: %w", err)
	}
	if s.generic, err = config.Complete(nil).New("minicp", genericapiserver.NewEmptyDelegateWithCustomHandler(s.crds)); err != nil {
		return nil, err
	}
	if err := s.install(declarations, public); err != nil {
		return nil, err
	}
	s.direct = direct.New(direct.Options{
		Served: s.served, Scheme: kinds.Scheme(), Converter: models, Fields: fieldCache, Equivalents: equivalents, Admission: &s.admission, NeedsHTTP: s.needsHTTP,
		Finished: s.countDirect,
		Rejected: func(ctx context.Context, who user.Info, info *request.RequestInfo, code int) {
			options.History.RecordRequest(ctx, options.Env.Clock.Now(), who, info, code)
		},
	})
	documents := &openapi.Service{
		Models: models, Version: GitVersion(), Variant: fmt.Sprint(options.RuntimeConfig), CRDs: s.crds.lister, Extensions: s.Aggregator.OpenAPI,
		Services: s.generic.Handler.GoRestfulContainer.RegisteredWebServices(), Routes: s.withAllRoutes,
	}
	err = s.admission.Build(admit.Cluster{
		Context: s.ctx, Informers: s.Informers, CRDs: options.Hub.Informer(apiextensionsv1.Resource("customresourcedefinitions")),
		Client: s.loopback.Typed(), Dynamic: s.loopback.Dynamic, Mapper: s.discovery.mapper(), Version: effectiveVersion(),
		Authorizer: authorizer.AuthorizerFunc(s.rbac.Authorize), Escalation: s.rbac.CheckEscalation, Routes: options.Routes, Now: options.Env.Clock.Now,
		PodLimit: options.Env.PodLimit.Max, TypeConverter: documents.TypeConverter, Seed: options.Env.Seed,
	}, append(s.idleAdmission(), options.DisabledAdmission...))
	if err != nil {
		return nil, err
	}

	paths := s.generic.Handler.NonGoRestfulMux
	documents.Install(paths)
	s.Tokens.InstallDiscovery(paths, "https://"+options.Address)
	s.serveRequestCounts()
	s.serveFlagz()
	s.generic.PrepareRun()
	s.inMemory.Serve(s.generic.Handler)
	s.generic.RunPostStartHooks(s.ctx)
	if err := s.crds.start(ctx, s.ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// storageIdentity makes the two Event APIs equivalent for webhooks and policies.
func storageIdentity(resource schema.GroupResource) string {
	if resource.Resource == "events" && resource.Group == "events.k8s.io" {
		resource.Group = ""
	}
	return resource.String()
}

func (s *Server) config(equivalents runtime.EquivalentResourceRegistry) *genericapiserver.Config {
	config := genericapiserver.NewConfig(codecs())
	config.ExternalAddress = s.options.Address
	config.EffectiveVersion = effectiveVersion()
	config.LoopbackClientConfig = s.inMemory.Config(Self())
	config.EquivalentResourceRegistry = equivalents
	config.AdmissionControl = namingAdmission{&s.admission}
	config.Authentication.APIAudiences = s.Tokens.Audiences()
	users := auth.NewAuthenticator(s.options.ClientCAs, s.Tokens)
	config.Authentication.Authenticator = authenticator.RequestFunc(func(r *http.Request) (*authenticator.Response, bool, error) {
		// This is the first step on the goroutine that the library starts for a request.
		process.GrowStack()
		return users.AuthenticateRequest(r)
	})
	config.Authorization.Authorizer = s.options.History.Authorizer(s.rbac.Authorize, s.options.Env.Clock.Now)
	streaming := filters.BasicLongRunningRequestCheck(sets.NewString("watch", "proxy"), sets.NewString("attach", "exec", "proxy", "log", "portforward"))
	config.LongRunningFunc = func(r *http.Request, info *request.RequestInfo) bool {
		return streaming(r, info) || r.URL.Path == hostrun.Path
	}
	if audit := s.options.Audit; audit != nil {
		config.AuditBackend, config.AuditPolicyRuleEvaluator = audit.backend, audit.rules
	}
	config.BuildHandlerChainFunc = func(handler http.Handler, config *genericapiserver.Config) http.Handler {
		limits := newInFlight(config.LongRunningFunc)
		handler = s.betweenTurns(s.serveHidden(s.crds.serve(s.routes.serve(handler))), config.LongRunningFunc)
		handler = limits.queue(s.withReadiness(s.checkPatches(s.checkStrategicPatches(s.ignoreLimitAtVersionZero(handler)))))
		handler = s.options.History.Filter(limits.count(s.options.Faults.Filter(handler, codecs())), s.options.Env.Clock.Now)
		return genericapiserver.DefaultBuildHandlerChain(s.observe(bufferWatches(s.countRequests(handler))), config)
	}
	config.MaxRequestsInFlight, config.MaxMutatingRequestsInFlight = 0, 0
	config.MaxRequestBodyBytes, config.JSONPatchMaxCopyBytes = process.MaxRequestBytes, 0
	config.SkipOpenAPIInstallation, config.EnableDiscovery = true, false
	config.AggregatedDiscoveryGroupManager = s.discovery
	// These only keep gauges for priority and fairness, from goroutines that tick for ever.
	config.StorageObjectCountTracker = nil
	config.DisabledPostStartHooks.Insert("max-in-flight-filter")
	s.configureHealth(config)
	return config
}

func (s *Server) needsHTTP(who user.Info, info *request.RequestInfo) bool {
	return s.options.Audit != nil || s.options.Faults.MayMatch(who, info)
}

// Clients are the API clients of one built-in component.
type Clients struct {
	Config *rest.Config
	// Typed builds the clientset on first use.
	Typed   func() kubernetes.Interface
	Dynamic dynamic.Interface
}

// Clients returns clients whose requests need no connection.
func (s *Server) Clients(who inmemory.Identity) (c Clients, err error) {
	c.Config = s.inMemory.Config(who)
	// This cannot fail if the dynamic client, which has the same configuration, can be built.
	c.Typed = sync.OnceValue(func() kubernetes.Interface { return kubernetes.NewForConfigOrDie(c.Config) })
	c.Dynamic, err = dynamic.NewForConfig(c.Config)
	return c, err
}

// API returns the direct path for a built-in component.
func (s *Server) API(who inmemory.Identity, clients Clients) kube.API {
	return s.direct.For(who, kube.NewRESTAPI(clients.Typed, clients.Dynamic, s.Aggregator.Catalog))
}

// Handle serves a path outside the resource API, to those whom RBAC allows it as
// a non-resource URL. A path that ends in a slash covers all below it. Any other replaces the library's handler.
func (s *Server) Handle(path string, handler http.Handler) {
	if mux := s.generic.Handler.NonGoRestfulMux; path[len(path)-1] == '/' {
		mux.HandlePrefix(path, handler)
	} else {
		mux.Unregister(path)
		mux.Handle(path, handler)
	}
}

// Serve takes connections on the listeners, which the server closes.
func (s *Server) Serve(listeners ...net.Listener) {
	s.https = serveHTTPS(listeners, s.generic.Handler, s.options)
}

// CloseConnections ends all requests from outside, watches too, without waiting for their clients.
func (s *Server) CloseConnections() {
	if s.https != nil {
		s.https.close()
	}
}

// Close stops the server. The stores belong to the hub.
func (s *Server) Close() {
	s.CloseConnections()
	s.stop()
	var stopped sync.WaitGroup
	if s.crds != nil {
		stopped.Go(s.crds.wait)
	}
	if s.Informers != nil {
		stopped.Go(s.Informers.Shutdown)
	}
	stopped.Wait()
	s.inMemory.Close()
}
