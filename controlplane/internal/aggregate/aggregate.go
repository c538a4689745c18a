// Package aggregate is the aggregation layer. It registers an APIService for each local
// API, checks the availability of extension API servers, and proxies requests to them.
package aggregate

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/discovery/aggregated"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	"k8s.io/kube-aggregator/pkg/apis/apiregistration"

	"github.com/minicp-dev/minicp/controlplane/internal/route"
	"github.com/minicp-dev/minicp/internal/clock"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

const (
	managedLabel = "kube-aggregator.kubernetes.io/automanaged"
	// How often an extension server's availability is checked.
	recheckAvailable   = 30 * time.Second
	recheckUnavailable = time.Second
)

// Local is an API that is served in this process.
type Local struct {
	// BuiltIn is false for one that CRDs define.
	BuiltIn  bool
	Priority int
}

// Options are what the aggregator needs from the API server.
type Options struct {
	Informer cache.SharedIndexInformer
	Storage  rest.StandardStorage
	Status   rest.Updater
	Routes   *route.Table
	// Certificate is the front proxy's client certificate.
	Certificate func() (*tls.Certificate, error)
	Discovery   aggregated.ResourceManager
	Local       func(schema.GroupVersion) (Local, bool)
	Group       func(name string) (metav1.APIGroup, bool)
	Serializer  runtime.NegotiatedSerializer
	// Client reaches extension servers through the proxy.
	Client metadata.Interface
}

// Aggregator is a component.Runnable, and the HTTP handler of last resort.
type Aggregator struct {
	Options
	*reconcile.Runner[schema.GroupVersion]
	Catalog *Catalog

	now         func() time.Time
	apiServices informer.Cache[*apiregistration.APIService]
	services    informer.Cache[*corev1.Service]

	mu      sync.Mutex
	remotes map[schema.GroupVersion]*remote
}

// New returns an aggregator. Call Add for each local API.
func New(env component.Env, options Options) *Aggregator {
	a := &Aggregator{
		Options: options, now: env.Clock.Now, remotes: map[schema.GroupVersion]*remote{},
		Catalog:     &Catalog{Catalog: env.Catalog, client: options.Client, apis: map[schema.GroupVersion]*remoteAPI{}},
		apiServices: informer.CacheFor[*apiregistration.APIService](options.Informer),
		services:    informer.CacheOf[*corev1.Service](env.Informers.Core().V1().Services()),
	}
	a.Runner = reconcile.NewLiveRunner(env, reconcile.Options{TimerClass: clock.Heartbeat}, a.sync)
	reconcile.Watches(a.Runner, a.apiServices, func(s *apiregistration.APIService) []schema.GroupVersion { return []schema.GroupVersion{versionOf(s)} })
	byService := a.apiServices.Index("service", func(s *apiregistration.APIService) []string {
		if s.Spec.Service == nil {
			return nil
		}
		return []string{s.Spec.Service.Namespace + "/" + s.Spec.Service.Name}
	})
	reconcile.Watches(a.Runner, a.services, func(service *corev1.Service) (versions []schema.GroupVersion) {
		for _, s := range byService(kube.KeyOf(service).String()) {
			versions = append(versions, versionOf(s))
		}
		return versions
	})
	a.Routes.OnChange = func() {
		for _, s := range a.apiServices.List() {
			if s.Spec.Service != nil {
				a.Add(versionOf(s))
			}
		}
	}
	if a.Routes.Lenient() {
		a.watchPods(informer.CacheOf[*corev1.Pod](env.Informers.Core().V1().Pods()))
	}
	return a
}

// Run implements component.Runnable.
func (a *Aggregator) Run(ctx context.Context) {
	a.Runner.Run(ctx)
	a.Catalog.informers.Wait()
}

func versionOf(s *apiregistration.APIService) schema.GroupVersion {
	return schema.GroupVersion{Group: s.Spec.Group, Version: s.Spec.Version}
}

func nameOf(version schema.GroupVersion) string { return version.Version + "." + version.Group }

func (a *Aggregator) sync(ctx context.Context, version schema.GroupVersion) (p reconcile.Plan, err error) {
	running := ctx
	ctx = request.WithNamespace(ctx, metav1.NamespaceNone)
	stored := a.apiServices.Get("", nameOf(version))
	local, isLocal := a.Local(version)
	if stored == nil || stored.Spec.Service == nil {
		a.setRemote(version, nil)
		a.Catalog.setAPI(running, version, nil)
		a.Discovery.RemoveGroupVersion(metav1.GroupVersion(version))
	}
	switch {
	// The metrics API gets none: the metrics-server chart creates its own, and Helm fails if it exists already.
	case stored == nil && isLocal && !strings.HasPrefix(version.Group, "metrics."):
		_, err = a.Storage.Create(ctx, localService(version, local), nil, &metav1.CreateOptions{})
	case stored == nil:
	case stored.Spec.Service == nil && !isLocal && stored.Labels[managedLabel] != "":
		_, _, err = a.Storage.Delete(ctx, stored.Name, rest.ValidateAllObjectFunc, metav1.NewPreconditionDeleteOptions(string(stored.UID)))
	case stored.Spec.Service == nil, isLocal:
		err = a.setCondition(ctx, stored, apiregistration.NewLocalAvailableAPIServiceCondition())
	default:
		condition, entry, recheck := a.checkAvailability(ctx, stored)
		if recheck > 0 {
			p.RequeueAt(a.now().Add(recheck))
		}
		a.Catalog.setAPI(running, version, entry.Resources)
		a.Discovery.AddGroupVersion(version.Group, entry)
		a.Discovery.SetGroupVersionPriority(metav1.GroupVersion(version), int(stored.Spec.GroupPriorityMinimum), int(stored.Spec.VersionPriority))
		err = a.setCondition(ctx, stored, condition)
	}
	return p, err
}

func localService(version schema.GroupVersion, local Local) *apiregistration.APIService {
	s := &apiregistration.APIService{
		ObjectMeta: metav1.ObjectMeta{Name: nameOf(version), Labels: map[string]string{managedLabel: "true"}},
		Spec:       apiregistration.APIServiceSpec{Group: version.Group, Version: version.Version, GroupPriorityMinimum: 1000, VersionPriority: 100},
	}
	group := `"f:group":{},`
	if version.Group == "" {
		group = ""
	}
	// managedFields is written out here because loading the schema would take longer than the rest of the write.
	s.ManagedFields = []metav1.ManagedFieldsEntry{{
		Manager: "kube-apiserver", Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: "apiregistration.k8s.io/v1", Time: new(metav1.Now()),
		FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(`{"f:metadata":{"f:labels":{".":{},"f:` + managedLabel + `":{}}},` +
			`"f:spec":{` + group + `"f:groupPriorityMinimum":{},"f:version":{},"f:versionPriority":{}}}`),
	}}
	if local.BuiltIn {
		s.Labels[managedLabel], s.Spec.GroupPriorityMinimum, s.Spec.VersionPriority = "onstart", int32(local.Priority), 15
	}
	return s
}

// checkAvailability fetches an extension server's discovery document, and derives the Available condition.
func (a *Aggregator) checkAvailability(ctx context.Context, s *apiregistration.APIService) (
	condition apiregistration.APIServiceCondition, entry apidiscoveryv2.APIVersionDiscovery, recheck time.Duration,
) {
	if a.isSimulated(s) {
		condition, entry = a.checkSimulated(s)
		return condition, entry, 0
	}
	condition = apiregistration.APIServiceCondition{Type: apiregistration.Available, Status: apiregistration.ConditionFalse}
	entry = apidiscoveryv2.APIVersionDiscovery{Version: s.Spec.Version, Freshness: apidiscoveryv2.DiscoveryFreshnessStale}
	service := s.Spec.Service
	r, err := a.remoteFor(s)
	if err == nil {
		recheck = recheckUnavailable
		entry.Resources, err = r.resources(ctx, versionOf(s))
	}
	switch {
	case err == nil || errors.Is(err, errBadDiscovery):
		condition.Status, condition.Reason, condition.Message = apiregistration.ConditionTrue, "Passed", "all checks passed"
		if err == nil {
			entry.Freshness, recheck = apidiscoveryv2.DiscoveryFreshnessCurrent, recheckAvailable
			r.fetchOpenAPI(ctx, versionOf(s))
		}
	case recheck == 0 && a.services.Get(service.Namespace, service.Name) == nil:
		condition.Reason, condition.Message = "ServiceNotFound", fmt.Sprintf("service/%s in %q is not present", service.Name, service.Namespace)
	default:
		condition.Reason, condition.Message = "FailedDiscoveryCheck", err.Error()
	}
	return condition, entry, recheck
}

func (a *Aggregator) setCondition(ctx context.Context, s *apiregistration.APIService, condition apiregistration.APIServiceCondition) error {
	old := apiregistration.GetAPIServiceConditionByType(s, condition.Type)
	if old != nil && old.Status == condition.Status && old.Reason == condition.Reason {
		return nil
	}
	next := s.DeepCopy()
	condition.LastTransitionTime = metav1.NewTime(a.now())
	apiregistration.SetAPIServiceCondition(next, condition)
	_, _, err := a.Status.Update(ctx, s.Name, rest.DefaultUpdatedObjectInfo(next), nil, nil, false, &metav1.UpdateOptions{})
	return err
}
