package apiserver

import (
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/discovery/aggregated"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/client-go/metadata"
	apiregistrationinstall "k8s.io/kube-aggregator/pkg/apis/apiregistration/install"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	apiservicestorage "k8s.io/kube-aggregator/pkg/registry/apiservice/etcd"

	"github.com/minicp-dev/minicp/controlplane/internal/aggregate"
	"github.com/minicp-dev/minicp/controlplane/internal/mediatype"
	"github.com/minicp-dev/minicp/controlplane/internal/storage"
	"github.com/minicp-dev/minicp/internal/kube"
)

// installAPIServices serves APIService with k8s.io/kube-aggregator's storage. That library's
// controllers are replaced by package aggregate, because they poll and build all of OpenAPI at start.
func (s *Server) installAPIServices() error {
	scheme, version := runtime.NewScheme(), apiregistrationv1.SchemeGroupVersion
	apiregistrationinstall.Install(scheme)
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"})
	scheme.AddUnversionedTypes(schema.GroupVersion{Version: "v1"}, &metav1.Status{}, &metav1.APIResourceList{})
	own, resource := mediatype.Codecs(scheme), version.WithResource("apiservices")
	services := apiservicestorage.NewREST(scheme, s.options.Hub.Options(storage.BuiltIn{
		Resource: kube.Resource{GroupVersionResource: resource, Kind: "APIService"}, Codec: own.LegacyCodec(version),
	}))
	status := apiservicestorage.NewStatusREST(scheme, services)

	collector, err := metadata.NewForConfig(s.inMemory.Config(Self()))
	if err != nil {
		return err
	}
	env := s.options.Env
	env.Informers, env.Log = s.Informers, env.Log.WithName("aggregator")
	// A sync may block on a user's API server, which must not fail the health check or hold up other components' turns.
	env.Health, env.Turns = nil, nil
	s.Aggregator = aggregate.New(env, aggregate.Options{
		Informer: s.options.Hub.Informer(resource.GroupResource()), Storage: services, Status: status,
		Routes: s.options.Routes, Certificate: s.options.ProxyCertificate, Serializer: codecs(), Client: collector,
		Discovery: s.discovery.WithSource(aggregated.AggregatorSource), Local: s.discovery.local,
		Group: s.discovery.group,
	})
	s.discovery.subscribe(s.Aggregator.Add)
	group := s.groupVersion(version, map[string]rest.Storage{"apiservices": services, "apiservices/status": status}, scheme, own)
	if s.hidden[resource] {
		s.hiddenRoutes.add(group)
		return nil
	}
	return s.installVersion(group)
}

func (s *Server) serveUnknown(w http.ResponseWriter, r *http.Request) { s.Aggregator.ServeHTTP(w, r) }
