package apiserver

import (
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	extensions "k8s.io/apiextensions-apiserver/pkg/apiserver"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/kube-aggregator/pkg/apis/apiregistration"
	apiregistrationinstall "k8s.io/kube-aggregator/pkg/apis/apiregistration/install"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/minicp-dev/minicp/controlplane/internal/kinds"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/controlplane/internal/storage"
	"github.com/minicp-dev/minicp/internal/kube"
)

// KindGroups are the API groups of the built-in kinds, without those of CRDs and APIServices.
func KindGroups() sets.Set[string] {
	groups := sets.New[string]()
	for _, declaration := range kinds.All() {
		groups.Insert(declaration.Resource().Group)
	}
	return groups
}

// NewVerifier returns a check of stored values that decodes each as a server would.
func NewVerifier() (*storage.Verifier, error) {
	verifier := &storage.Verifier{}
	verifier.Add(apiextensions.Resource("customresourcedefinitions"), extensions.Codecs.LegacyCodec(apiextensionsv1.SchemeGroupVersion),
		func() runtime.Object { return &apiextensions.CustomResourceDefinition{} })
	scheme := runtime.NewScheme()
	apiregistrationinstall.Install(scheme)
	verifier.Add(apiregistration.Resource("apiservices"), serializer.NewCodecFactory(scheme).LegacyCodec(apiregistrationv1.SchemeGroupVersion),
		func() runtime.Object { return &apiregistration.APIService{} })
	_, err := registry.Open(&registry.Host{Scheme: kinds.Scheme(), Storage: func(resource kube.Resource) generic.RESTOptions {
		return verifier.Options(storage.BuiltIn{Resource: resource, Codec: storage.NewCodec(kinds.Scheme(), resource)})
	}}, kinds.All())
	return verifier, err
}
