package podnet

import (
	"cmp"
	"context"
	"os"
	"slices"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/podresources"
)

// ErrRefused is what a closed port answers.
var ErrRefused = os.NewSyscallError("connect", syscall.ECONNREFUSED)

// route finds the listener behind an address, as kube-proxy and the network plugin would.
func (h Host) route(ctx context.Context, to socket) (*binding, error) {
	n := h.network
	if to.host.IsLoopback() || to.host.IsUnspecified() {
		if h.pod == nil {
			return nil, ErrOutside
		}
		if target, mapped := n.hostPort(h.pod.Spec.NodeName, to); mapped && h.pod.Spec.HostNetwork {
			return h.reach(ctx, target)
		}
		return h.answer(ctx, Endpoint{h.address, h.pod, to.Port}, true)
	}
	if h.pod != nil && to.host == h.address && !h.pod.Spec.HostNetwork {
		return h.reach(ctx, Endpoint{to.host, h.pod, to.Port})
	}
	for _, service := range n.services.List() {
		if exposes(service, to.host.String()) {
			return h.throughService(ctx, service, func(p corev1.ServicePort) bool { return portOf(p.Protocol, p.Port) == to.Port })
		}
	}
	pods := n.podsAt()(to.host.String())
	if len(pods) > 0 && !pods[0].Spec.HostNetwork {
		return h.reach(ctx, Endpoint{to.host, pods[0], to.Port})
	}
	return h.routeOnNode(ctx, to, pods)
}

// routeOnNode tries node ports, host ports, and then the pods of the host network.
func (h Host) routeOnNode(ctx context.Context, to socket, onHostNetwork []*corev1.Pod) (*binding, error) {
	n, nodes := h.network, h.network.nodes.List()
	i := slices.IndexFunc(nodes, func(node *corev1.Node) bool {
		return slices.ContainsFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool { return a.Address == to.host.String() })
	})
	if i < 0 {
		return nil, ErrOutside
	}
	isNodePort := func(p corev1.ServicePort) bool { return p.NodePort != 0 && portOf(p.Protocol, p.NodePort) == to.Port }
	for _, service := range n.services.List() {
		if slices.ContainsFunc(service.Spec.Ports, isNodePort) {
			return h.throughService(ctx, service, isNodePort)
		}
	}
	if target, mapped := n.hostPort(nodes[i].Name, to); mapped {
		return h.reach(ctx, target)
	}
	for _, pod := range onHostNetwork {
		if b, err := h.reach(ctx, Endpoint{to.host, pod, to.Port}); err == nil {
			return b, nil
		}
	}
	// A real node has daemons of its own.
	return nil, ErrNoProgram
}

func portOf(protocol corev1.Protocol, number int32) Port {
	return Port{cmp.Or(protocol, corev1.ProtocolTCP), uint16(number)}
}

func exposes(service *corev1.Service, address string) bool {
	external := !features.Since(35) || features.Enabled(features.AllowServiceExternalIPs)
	return service.Spec.ClusterIP == address || external && slices.Contains(service.Spec.ExternalIPs, address) ||
		slices.ContainsFunc(service.Status.LoadBalancer.Ingress, func(in corev1.LoadBalancerIngress) bool { return in.IP == address })
}

func (n *Network) hostPort(node string, to socket) (_ Endpoint, mapped bool) {
	for _, pod := range n.pods.List() {
		if pod.Spec.NodeName != node || pod.Spec.HostNetwork || pod.Status.Phase != corev1.PodRunning {
			continue
		}
		for port := range podresources.HostPorts(pod) {
			if portOf(port.Protocol, port.HostPort) == to.Port && slices.Contains([]string{"", "0.0.0.0", to.host.String()}, port.HostIP) {
				return Endpoint{addressOf(pod), pod, portOf(port.Protocol, port.ContainerPort)}, true
			}
		}
	}
	return Endpoint{}, false
}

func (h Host) reach(ctx context.Context, target Endpoint) (*binding, error) {
	return h.answer(ctx, target, false)
}

func (h Host) answer(ctx context.Context, target Endpoint, overLoopback bool) (*binding, error) {
	if target.Pod == nil {
		return nil, ErrOutside
	}
	if err := h.network.Answers(ctx, target.Pod, target.Port); err != nil {
		return nil, err
	}
	switch b := h.network.lookup(socket{target.Address, target.Port}); {
	case b == nil || b.loopbackOnly && !overLoopback:
		return nil, ErrRefused
	case b.leadsOut && !h.outside:
		return nil, ErrNoProgram
	default:
		return b, nil
	}
}

func (h Host) throughService(ctx context.Context, service *corev1.Service, isPort func(corev1.ServicePort) bool) (*binding, error) {
	i := slices.IndexFunc(service.Spec.Ports, isPort)
	if i < 0 {
		return nil, ErrRefused
	}
	if service.Namespace == metav1.NamespaceDefault && service.Name == "kubernetes" {
		return &binding{stream: h.network.APIServer}, nil
	}
	target, err := h.Pick(ctx, service, service.Spec.Ports[i])
	if err != nil {
		return nil, err
	}
	return h.reach(ctx, target)
}
