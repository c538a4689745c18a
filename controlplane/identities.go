package controlplane

import (
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/minicp-dev/minicp/controlplane/internal/inmemory"
)

func identity(manager, name string, groups ...string) inmemory.Identity {
	return inmemory.Identity{Manager: manager, User: &user.DefaultInfo{Name: name, Groups: append(groups, user.AllAuthenticated)}}
}

// controllerIdentity is as with --use-service-account-credentials, which kubeadm and kind set.
func controllerIdentity(account string) inmemory.Identity {
	const manager = "kube-controller-manager"
	if account == "" {
		return identity(manager, user.KubeControllerManager)
	}
	return identity(manager, serviceaccount.MakeUsername(metav1.NamespaceSystem, account), serviceaccount.MakeGroupNames(metav1.NamespaceSystem)...)
}

// kubeletIdentity sends each request as system:node:NAME, for the node that its object belongs to.
func kubeletIdentity() inmemory.Identity {
	who := identity("kubelet", "system:node:minicp", user.NodesGroup)
	groups := who.User.GetGroups()
	who.PerObject = func(obj metav1.Object) user.Info {
		if node := nodeOf(obj); node != "" {
			return &user.DefaultInfo{Name: "system:node:" + node, Groups: groups}
		}
		return nil
	}
	return who
}

func nodeOf(obj metav1.Object) string {
	switch obj := obj.(type) {
	case *corev1.Pod:
		return obj.Spec.NodeName
	case *corev1.Event:
		return obj.Source.Host
	case *corev1.Node, *coordinationv1.Lease, *storagev1.CSINode:
		return obj.GetName()
	}
	return ""
}
