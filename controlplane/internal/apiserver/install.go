package apiserver

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/emicklei/go-restful/v3"
	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apiserver/pkg/endpoints"
	genericdiscovery "k8s.io/apiserver/pkg/endpoints/discovery"
	"k8s.io/apiserver/pkg/endpoints/discovery/aggregated"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/registry/rest"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/minicp-dev/minicp/controlplane/internal/fieldcache"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds"
	"github.com/minicp-dev/minicp/controlplane/internal/mediatype"
	"github.com/minicp-dev/minicp/controlplane/internal/openapi"
	"github.com/minicp-dev/minicp/controlplane/internal/process"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/controlplane/internal/storage"
	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/kube"
)

// minWatchTimeout is the least time for which a watch stays open, unless its client asks for less.
const minWatchTimeout = 30 * time.Minute

// All clusters of a process share these. They are immutable.
var (
	codecs     = sync.OnceValue(func() serializer.CodecFactory { return mediatype.Codecs(kinds.Scheme()) })
	fieldCache = fieldcache.New(models.Type)
	models     = openapi.NewModels(func() *runtime.Scheme {
		scheme := kinds.ExternalScheme()
		utilruntime.Must(apiextensionsv1.AddToScheme(scheme))
		utilruntime.Must(apiregistrationv1.AddToScheme(scheme))
		return scheme
	})
)

func (s *Server) storageOptions(resource kube.Resource) generic.RESTOptions {
	return s.options.Hub.Options(storage.BuiltIn{Resource: resource, Codec: storage.NewCodec(kinds.Scheme(), resource)})
}

// install does what GenericAPIServer.InstallAPIGroups would, without building the
// schemas and routes of every kind up front.
func (s *Server) install(declarations []registry.Declaration, public registry.Served) error {
	if err := s.crds.install(); err != nil {
		return err
	}
	if err := s.installAPIServices(); err != nil {
		return err
	}
	var versions []schema.GroupVersion
	for _, declaration := range declarations {
		if version := declaration.Resource().GroupVersion(); !slices.Contains(versions, version) {
			versions = append(versions, version)
		}
	}
	// The order decides their priority in discovery.
	for _, version := range versions {
		group := s.groupVersion(version, public[version], kinds.Scheme(), codecs())
		if features.Version() < features.Newest {
			group.Serializer = olderCodecs{group.Serializer, jsonEditors(declarations, version)}
		}
		s.addHiddenRoutes(*group, s.served[version])
		if len(group.Storage) == 0 {
			continue
		}
		if err := s.installVersion(group); err != nil {
			return err
		}
	}

	container := s.generic.Handler.GoRestfulContainer
	for _, group := range s.discovery.groups() {
		container.Add(genericdiscovery.NewAPIGroupHandler(codecs(), group).WebService())
	}
	core := s.generic.AggregatedLegacyDiscoveryGroupManager
	coreRoot := genericdiscovery.NewLegacyRootAPIHandler(genericdiscovery.DefaultAddresses{DefaultAddress: s.options.Address}, codecs(), "/api")
	container.Add(aggregated.WrapAggregatedDiscoveryToHandler(coreRoot, core, core).GenerateWebService("/api", metav1.APIVersions{}))
	container.Add(aggregated.WrapAggregatedDiscoveryToHandler(s.discovery.groupList(), s.discovery, s.discovery).GenerateWebService("/apis", metav1.APIGroupList{}))
	return nil
}

func (s *Server) groupVersion(version schema.GroupVersion, storages map[string]rest.Storage, scheme *runtime.Scheme, codecs runtime.NegotiatedSerializer,
) *endpoints.APIGroupVersion {
	group := &endpoints.APIGroupVersion{
		Root: "/apis", GroupVersion: version, Storage: storages,
		OptionsExternalVersion: &schema.GroupVersion{Version: "v1"},
		Serializer:             checkedCodecs{s.lists.Wrap(codecs), scheme}, ParameterCodec: runtime.NewParameterCodec(scheme),
		Typer: scheme, Creater: stackGrowingCreater{scheme}, Convertor: scheme, ConvertabilityChecker: scheme, Defaulter: scheme, //nolint:misspell // the library's name
		UnsafeConvertor: runtime.UnsafeObjectConvertor(scheme), Namer: meta.NewAccessor(), TypeConverter: models,
		EquivalentResourceRegistry: s.generic.EquivalentResourceRegistry,
		Authorizer:                 s.rbac, Admit: namingAdmission{&s.admission},
		MinRequestTimeout: minWatchTimeout, MaxRequestBodyBytes: process.MaxRequestBytes,
	}
	if version.Group == "" {
		group.Root = "/api"
	}
	return group
}

// stackGrowingCreater is the first thing that a create calls on the goroutine that the library starts for it.
type stackGrowingCreater struct{ runtime.ObjectCreater }

func (c stackGrowingCreater) New(kind schema.GroupVersionKind) (runtime.Object, error) {
	process.GrowStack()
	return c.ObjectCreater.New(kind)
}

// installVersion adds a group version's discovery to the server's container, and its resources to s.routes.
func (s *Server) installVersion(group *endpoints.APIGroupVersion) error {
	version := group.GroupVersion
	listed, err := describe(group)
	if err != nil {
		return fmt.Errorf("installing %s: %w", version, err)
	}
	resources, err := endpoints.ConvertGroupVersionIntoToDiscovery(listed)
	if err != nil {
		return fmt.Errorf("installing %s: %w", version, err)
	}
	slices.SortFunc(resources, func(a, b apidiscoveryv2.APIResourceDiscovery) int { return strings.Compare(a.Resource, b.Resource) })
	s.addToDiscovery(version, apidiscoveryv2.APIVersionDiscovery{Version: version.Version, Resources: resources, Freshness: apidiscoveryv2.DiscoveryFreshnessCurrent})

	service := new(restful.WebService).Path(path.Join(group.Root, version.Group, version.Version))
	genericdiscovery.NewAPIVersionHandler(group.Serializer, version, genericdiscovery.APIResourceListerFunc(func() []metav1.APIResource { return listed })).AddToWebService(service)
	s.generic.Handler.GoRestfulContainer.Add(service)
	s.routes.add(group)
	s.groups[service.RootPath()] = group
	return nil
}

// withAllRoutes returns a service of the server's container with the routes of its resources, if it has any.
func (s *Server) withAllRoutes(service *restful.WebService) (*restful.WebService, error) {
	group := s.groups[service.RootPath()]
	if group == nil {
		return service, nil
	}
	container, err := compile(group)
	if err != nil {
		return nil, err
	}
	return container.RegisteredWebServices()[0], nil
}

func (s *Server) addToDiscovery(version schema.GroupVersion, entry apidiscoveryv2.APIVersionDiscovery) {
	if version.Group == "" {
		s.generic.AggregatedLegacyDiscoveryGroupManager.AddGroupVersion("", entry)
		s.discovery.core = entry
		s.Aggregator.Add(version)
	} else {
		s.discovery.AddGroupVersion(version.Group, entry)
	}
}
