// Package bootstrap makes the objects that every Kubernetes cluster starts with.
package bootstrap

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/minicp-dev/minicp/controllers/reconcile"
)

// Cluster is what the objects say about their cluster.
type Cluster struct {
	// Server is where the API server listens.
	Server       netip.AddrPort
	ServiceRange netip.Prefix
	// ClientCA and ProxyCA are the PEM that extension API servers check their callers with.
	ClientCA, ProxyCA []byte
}

// ProxyUser is the name in the certificate with which extension API servers are called.
const ProxyUser = "front-proxy-client"

// Ensure makes the objects that are missing. Of those that exist it changes only
// where the API server is and which CAs it has, as a restored snapshot has another cluster's.
func Ensure(ctx context.Context, env reconcile.Env, cluster Cluster) error {
	var namespaces []reconcile.Object
	for _, name := range []string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic, corev1.NamespaceNodeLease} {
		namespaces = append(namespaces, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	for _, objects := range [][]reconcile.Object{
		append(namespaces, serviceRange(cluster)),
		slices.Concat(rbacObjects(), priorityClasses(), serverObjects(cluster)),
	} {
		var group errgroup.Group
		for _, obj := range objects {
			group.Go(func() error { return ensure(ctx, env, obj) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	return nil
}

func ensure(ctx context.Context, env reconcile.Env, want reconcile.Object) error {
	stored, err := env.API.Get(ctx, want)
	if apierrors.IsNotFound(err) {
		_, err = env.API.Create(ctx, want)
	} else if err == nil {
		if moved := withServerOf(stored, want); !equality.Semantic.DeepEqual(moved, stored) {
			// A user's webhook may refuse this, which is no reason not to start.
			if _, err := env.API.Update(ctx, moved, ""); err != nil {
				env.Log.Error(err, "Could not record the API server's new address or CAs")
			}
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", reconcile.Create(want), err)
	}
	return nil
}

func withServerOf(stored, want reconcile.Object) reconcile.Object {
	moved := stored.DeepCopyObject().(reconcile.Object)
	switch want := want.(type) {
	case *corev1.Service:
		moved.(*corev1.Service).Spec.Ports = want.Spec.Ports
	case *discoveryv1.EndpointSlice:
		moved.(*discoveryv1.EndpointSlice).Ports = want.Ports
	case *corev1.ConfigMap:
		moved.(*corev1.ConfigMap).Data = labels.Merge(moved.(*corev1.ConfigMap).Data, want.Data)
	}
	return moved
}

func priorityClasses() []reconcile.Object {
	return []reconcile.Object{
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

func serviceRange(cluster Cluster) reconcile.Object {
	return &networkingv1.ServiceCIDR{
		ObjectMeta: metav1.ObjectMeta{Name: "kubernetes"},
		Spec:       networkingv1.ServiceCIDRSpec{CIDRs: []string{cluster.ServiceRange.String()}},
	}
}

// serverObjects say how the API server is reached, and how it proves itself to extension servers.
func serverObjects(cluster Cluster) []reconcile.Object {
	port := int32(cluster.Server.Port())
	return []reconcile.Object{
		&corev1.Service{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: metav1.NamespaceDefault, Name: "kubernetes", Labels: map[string]string{"component": "apiserver", "provider": "kubernetes"},
			},
			Spec: corev1.ServiceSpec{
				ClusterIP: cluster.ServiceRange.Masked().Addr().Next().String(),
				Ports:     []corev1.ServicePort{{Name: "https", Protocol: corev1.ProtocolTCP, Port: 443, TargetPort: intstr.FromInt32(port)}},
			},
		},
		// Endpoints may not be loopback addresses, so this has the port alone.
		&discoveryv1.EndpointSlice{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: metav1.NamespaceDefault, Name: "kubernetes", Labels: map[string]string{discoveryv1.LabelServiceName: "kubernetes"},
			},
			AddressType: discoveryv1.AddressTypeIPv4,
			Ports:       []discoveryv1.EndpointPort{{Name: new("https"), Protocol: new(corev1.ProtocolTCP), Port: &port}},
		},
		&corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "extension-apiserver-authentication"},
			Data: map[string]string{
				"client-ca-file":                     string(cluster.ClientCA),
				"requestheader-client-ca-file":       string(cluster.ProxyCA),
				"requestheader-allowed-names":        `["` + ProxyUser + `"]`,
				"requestheader-username-headers":     `["X-Remote-User"]`,
				"requestheader-uid-headers":          `["X-Remote-Uid"]`,
				"requestheader-group-headers":        `["X-Remote-Group"]`,
				"requestheader-extra-headers-prefix": `["X-Remote-Extra-"]`,
			},
		},
	}
}
