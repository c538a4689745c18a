package apiserver

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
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
	"github.com/minicp-dev/minicp/controlplane/internal/openapi"
	"github.com/minicp-dev/minicp/controlplane/internal/process"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/controlplane/internal/storage"
	"github.com/minicp-dev/minicp/internal/kube"
)

// All clusters of a process share these. They are immutable.
var (
	codecs = sync.OnceValue(func() serializer.CodecFactory {
		return serializer.NewCodecFactory(kinds.Scheme(),
			serializer.WithStreamingCollectionEncodingToJSON(), serializer.WithStreamingCollectionEncodingToProtobuf())
	})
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
// schemas of every kind up front.
func (s *Server) install(declarations []registry.Declaration, served registry.Served) error {
	if err := s.installAPIServices(); err != nil {
		return err
	}
	var versions []schema.GroupVersion
	for _, declaration := range declarations {
		if version := declaration.Resource().GroupVersion(); !slices.Contains(versions, version) {
			versions = append(versions, version)
		}
	}
	// Compiling the routes is the slowest step of a start, so the versions do it concurrently.
	// They are added to discovery in order, which decides their priority.
	entries := make([]apidiscoveryv2.APIVersionDiscovery, len(versions))
	var group errgroup.Group
	for i, version := range versions {
		group.Go(func() (err error) {
			entries[i], err = s.installRoutes(version, served[version], kinds.Scheme(), codecs())
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i, version := range versions {
		s.addToDiscovery(version, entries[i])
	}

	container := s.generic.Handler.GoRestfulContainer
	for _, group := range s.discovery.groups() {
		if group.Name != apiextensionsv1.GroupName {
			container.Add(genericdiscovery.NewAPIGroupHandler(codecs(), group).WebService())
		}
	}
	core := s.generic.AggregatedLegacyDiscoveryGroupManager
	coreRoot := genericdiscovery.NewLegacyRootAPIHandler(genericdiscovery.DefaultAddresses{DefaultAddress: s.options.Address}, codecs(), "/api")
	container.Add(aggregated.WrapAggregatedDiscoveryToHandler(coreRoot, core, core).GenerateWebService("/api", metav1.APIVersions{}))
	container.Add(aggregated.WrapAggregatedDiscoveryToHandler(s.discovery.groupList(), s.discovery, s.discovery).GenerateWebService("/apis", metav1.APIGroupList{}))
	return nil
}

func (s *Server) installRoutes(version schema.GroupVersion, storages map[string]rest.Storage, scheme *runtime.Scheme, codecs serializer.CodecFactory,
) (entry apidiscoveryv2.APIVersionDiscovery, _ error) {
	group := &endpoints.APIGroupVersion{
		Root: "/apis", GroupVersion: version, Storage: storages,
		OptionsExternalVersion: &schema.GroupVersion{Version: "v1"},
		Serializer:             checkedCodecs{s.lists.Wrap(codecs), scheme}, ParameterCodec: runtime.NewParameterCodec(scheme),
		Typer: scheme, Creater: scheme, Convertor: scheme, ConvertabilityChecker: scheme, Defaulter: scheme, //nolint:misspell // the library's name
		UnsafeConvertor: runtime.UnsafeObjectConvertor(scheme), Namer: meta.NewAccessor(), TypeConverter: models,
		EquivalentResourceRegistry: s.generic.EquivalentResourceRegistry,
		Authorizer:                 s.rbac, Admit: namingAdmission{&s.admission},
		MinRequestTimeout: 30 * time.Minute, MaxRequestBodyBytes: process.MaxRequestBytes,
	}
	if version.Group == "" {
		group.Root = "/api"
	}
	resources, _, err := group.InstallREST(s.generic.Handler.GoRestfulContainer)
	if err != nil {
		return entry, fmt.Errorf("installing %s: %w", version, err)
	}
	slices.SortFunc(resources, func(a, b apidiscoveryv2.APIResourceDiscovery) int { return strings.Compare(a.Resource, b.Resource) })
	return apidiscoveryv2.APIVersionDiscovery{Version: version.Version, Resources: resources, Freshness: apidiscoveryv2.DiscoveryFreshnessCurrent}, nil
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
