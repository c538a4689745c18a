package service

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
)

// keepAllocations carries over what the server assigned and an update leaves out.
func keepAllocations(svc, old *corev1.Service) {
	spec := &svc.Spec
	if hasClusterIP(svc) && hasClusterIP(old) {
		fill.Zero(&spec.ClusterIP, old.Spec.ClusterIP)
		if len(spec.ClusterIPs) == 0 {
			spec.ClusterIPs = slices.Clone(old.Spec.ClusterIPs)
		}
	}
	if spec.ClusterIP != old.Spec.ClusterIP && slices.Equal(spec.ClusterIPs, old.Spec.ClusterIPs) {
		spec.ClusterIPs = nil // the client set only clusterIP
	}
	if spec.ClusterIP != "" && len(spec.ClusterIPs) == 0 {
		spec.ClusterIPs = []string{spec.ClusterIP}
	}
	if hasHealthPort(svc) && hasHealthPort(old) {
		fill.Zero(&spec.HealthCheckNodePort, old.Spec.HealthCheckNodePort)
	}
	if !getsNodePorts(svc) || !getsNodePorts(old) {
		return
	}
	named := nodePorts(svc)
	for i := range spec.Ports {
		for _, before := range old.Spec.Ports {
			if before.Name == spec.Ports[i].Name && !slices.Contains(named, before.NodePort) {
				fill.Zero(&spec.Ports[i].NodePort, before.NodePort)
			}
		}
	}
}

func nodePorts(svc *corev1.Service) (ports []int32) {
	for _, port := range svc.Spec.Ports {
		if port.NodePort != 0 {
			ports = append(ports, port.NodePort)
		}
	}
	return ports
}

// dropTypeDependentFields clears the fields that the Service's new type does not allow, unless the update changes them too.
func dropTypeDependentFields(svc, old *corev1.Service) {
	spec, before := &svc.Spec, &old.Spec
	if hasClusterIP(old) && !hasClusterIP(svc) {
		if spec.ClusterIP == before.ClusterIP && slices.Equal(spec.ClusterIPs, before.ClusterIPs) {
			spec.ClusterIP, spec.ClusterIPs = "", nil
		}
		if slices.Equal(spec.IPFamilies, before.IPFamilies) {
			spec.IPFamilies = nil
		}
		dropIfSame(&spec.IPFamilyPolicy, before.IPFamilyPolicy)
		dropIfSame(&spec.InternalTrafficPolicy, before.InternalTrafficPolicy)
	}
	if hasNodePorts(old) && !hasNodePorts(svc) && sets.New(nodePorts(old)...).HasAll(nodePorts(svc)...) {
		for i := range spec.Ports {
			spec.Ports[i].NodePort = 0
		}
	}
	if hasHealthPort(old) && !hasHealthPort(svc) && spec.HealthCheckNodePort == before.HealthCheckNodePort {
		spec.HealthCheckNodePort = 0
	}
	if external(old) && !external(svc) && spec.ExternalTrafficPolicy == before.ExternalTrafficPolicy {
		spec.ExternalTrafficPolicy = ""
	}
	if isLoadBalancer(old) && !isLoadBalancer(svc) {
		dropIfSame(&spec.AllocateLoadBalancerNodePorts, before.AllocateLoadBalancerNodePorts)
		dropIfSame(&spec.LoadBalancerClass, before.LoadBalancerClass)
		svc.Status.LoadBalancer = corev1.LoadBalancerStatus{}
	}
}

func dropIfSame[V comparable](value **V, old *V) {
	if ptr.Equal(*value, old) {
		*value = nil
	}
}
