package dump

import (
	"slices"
	"strings"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apiserver/pkg/registry/generic"

	"github.com/minicp-dev/minicp/controlplane/internal/kinds"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/controlplane/internal/storage"
	"github.com/minicp-dev/minicp/internal/kube"
)

var (
	namespaceKind = schema.GroupKind{Kind: "Namespace"}
	secretKind    = schema.GroupKind{Kind: "Secret"}
	configMapKind = schema.GroupKind{Kind: "ConfigMap"}
	crdKind       = apiextensionsv1.Kind("CustomResourceDefinition")
)

// storedKind is how a kind is stored. Without a codec, it is stored as JSON.
type storedKind struct {
	kube.Resource
	codec runtime.Codec
}

// storedKinds has the built-in kinds.
var storedKinds = sync.OnceValue(func() map[schema.GroupKind]storedKind {
	all := map[schema.GroupKind]storedKind{crdKind: {Resource: kube.Resource{
		GroupVersionResource: apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions"), Kind: crdKind.Kind,
	}}}
	_, err := registry.Open(&registry.Host{Scheme: kinds.Scheme(), Storage: func(resource kube.Resource) generic.RESTOptions {
		codec := storage.NewCodec(kinds.Scheme(), resource)
		all[schema.GroupKind{Group: resource.Group, Kind: resource.Kind}] = storedKind{resource, codec}
		return new(storage.Verifier).Options(storage.BuiltIn{Resource: resource, Codec: codec})
	}}, kinds.All())
	// Only an invalid declaration fails, and no server would start with that.
	utilruntime.Must(err)
	return all
})

// transient reports whether a kind's objects belong to the processes of their cluster, or repeat those of another kind.
func transient(kind schema.GroupKind) bool {
	switch kind.Group {
	case "coordination.k8s.io", "events.k8s.io", "metrics.k8s.io", "apiregistration.k8s.io", "internal.apiserver.k8s.io", "storagemigration.k8s.io":
		return true
	}
	return slices.Contains([]string{
		"ComponentStatus", "IPAddress.networking.k8s.io", "CertificateSigningRequest.certificates.k8s.io", "PodCertificateRequest.certificates.k8s.io",
	}, kind.String())
}

// AffectsPods reports whether a built-in kind bears on which pods exist, and where.
func AffectsPods(kind schema.GroupKind) bool {
	switch kind.Group {
	case "rbac.authorization.k8s.io", "networking.k8s.io", "discovery.k8s.io", "flowcontrol.apiserver.k8s.io", "certificates.k8s.io", crdKind.Group:
		return false
	}
	return !slices.Contains([]string{"Event", "Endpoints", "Secret", "ConfigMap", "ObjectBehavior", "ObjectBehaviorRecord"}, kind.Kind) && !isWebhook(kind)
}

func isWebhook(kind schema.GroupKind) bool {
	return kind.Group == "admissionregistration.k8s.io" && strings.HasSuffix(kind.Kind, "WebhookConfiguration")
}

// belongsToServer reports whether the new cluster makes its own object of that name.
func belongsToServer(k key) bool {
	switch k.kind.String() {
	case "Service", "Endpoints", "EndpointSlice.discovery.k8s.io":
		return k.namespace == metav1.NamespaceDefault && k.name == "kubernetes"
	case "ServiceCIDR.networking.k8s.io":
		return k.name == "kubernetes"
	case "ConfigMap":
		return k.name == rootCA || k.namespace == metav1.NamespaceSystem && k.name == "extension-apiserver-authentication"
	}
	return false
}

// rootCA is the ConfigMap that every namespace gets.
const rootCA = "kube-root-ca.crt"
