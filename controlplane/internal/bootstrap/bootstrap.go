// Package bootstrap creates the objects that every Kubernetes cluster has, and keeps them there.
package bootstrap

import (
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/legacytoken"
)

// Cluster holds the settings that the system objects are built from.
type Cluster struct {
	// Server is where the API server listens.
	Server       netip.AddrPort
	ServiceRange netip.Prefix
	// ClientCA and ProxyCA are the PEM that extension API servers check their callers with.
	ClientCA, ProxyCA []byte
	// NoRoles leaves out the default roles and bindings, for a cluster that has no users.
	NoRoles bool
}

// ProxyUser is the name in the certificate with which extension API servers are called.
const ProxyUser = "front-proxy-client"

func namespaces() (objects []kube.Object) {
	for _, name := range []string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic, corev1.NamespaceNodeLease} {
		objects = append(objects, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	return objects
}

func priorityClasses() []kube.Object {
	return []kube.Object{
		&schedulingv1.PriorityClass{
			ObjectMeta: metav1.ObjectMeta{Name: "system-cluster-critical"}, Value: 2_000_000_000,
			Description: "For pods that the cluster cannot do without, on whichever node.",
		},
		&schedulingv1.PriorityClass{
			ObjectMeta: metav1.ObjectMeta{Name: "system-node-critical"}, Value: 2_000_001_000,
			Description: "For pods that their own node cannot do without.",
		},
	}
}

func serviceRange(cluster Cluster) kube.Object {
	return &networkingv1.ServiceCIDR{
		ObjectMeta: metav1.ObjectMeta{Name: "kubernetes"},
		Spec:       networkingv1.ServiceCIDRSpec{CIDRs: []string{cluster.ServiceRange.String()}},
	}
}

// serverObjects are the kubernetes Service, its endpoints, and the ConfigMap for extension API servers.
func serverObjects(cluster Cluster) []kube.Object {
	address, port := cluster.Server.Addr(), int32(cluster.Server.Port())
	if !address.Is4() || !address.IsGlobalUnicast() {
		// An endpoint may not be a loopback address. No simulated node gets this one, the first of their network.
		address = netip.AddrFrom4([4]byte{10, 0, 0, 1})
	}
	return []kube.Object{
		&corev1.Service{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: metav1.NamespaceDefault, Name: "kubernetes", Labels: map[string]string{"component": "apiserver", "provider": "kubernetes"},
			},
			Spec: corev1.ServiceSpec{
				ClusterIP: cluster.ServiceRange.Masked().Addr().Next().String(),
				Ports:     []corev1.ServicePort{{Name: "https", Protocol: corev1.ProtocolTCP, Port: 443, TargetPort: intstr.FromInt32(port)}},
			},
		},
		&corev1.Endpoints{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: metav1.NamespaceDefault, Name: "kubernetes", Labels: map[string]string{discoveryv1.LabelSkipMirror: "true"},
			},
			Subsets: []corev1.EndpointSubset{{
				Addresses: []corev1.EndpointAddress{{IP: address.String()}},
				Ports:     []corev1.EndpointPort{{Name: "https", Protocol: corev1.ProtocolTCP, Port: port}},
			}},
		},
		&discoveryv1.EndpointSlice{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: metav1.NamespaceDefault, Name: "kubernetes", Labels: map[string]string{discoveryv1.LabelServiceName: "kubernetes"},
			},
			AddressType: discoveryv1.AddressTypeIPv4,
			Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{address.String()}, Conditions: discoveryv1.EndpointConditions{Ready: new(true)}}},
			Ports:       []discoveryv1.EndpointPort{{Name: new("https"), Protocol: new(corev1.ProtocolTCP), Port: &port}},
		},
		extensionAuthentication(cluster),
	}
}

func extensionAuthentication(cluster Cluster) kube.Object {
	data := map[string]string{
		"client-ca-file":                     string(cluster.ClientCA),
		"requestheader-client-ca-file":       string(cluster.ProxyCA),
		"requestheader-allowed-names":        `["` + ProxyUser + `"]`,
		"requestheader-username-headers":     `["X-Remote-User"]`,
		"requestheader-group-headers":        `["X-Remote-Group"]`,
		"requestheader-extra-headers-prefix": `["X-Remote-Extra-"]`,
	}
	if features.Enabled(features.RemoteRequestHeaderUID) {
		data["requestheader-uid-headers"] = `["X-Remote-Uid"]`
	}
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "extension-apiserver-authentication"}, Data: data}
}

// legacyTokenTracking records since when the use of secret-based tokens has been tracked.
func legacyTokenTracking(now time.Time) kube.Object {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: legacytoken.TrackingConfigMap},
		Data:       map[string]string{legacytoken.SinceKey: legacytoken.Date(now)},
	}
}
