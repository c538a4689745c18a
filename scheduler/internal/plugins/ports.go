package plugins

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/podresources"
	"github.com/minicp-dev/minicp/scheduler/framework"
)

// NodePorts keeps two pods from one host port.
type NodePorts struct{ nodeLocal }

// Name implements framework.Plugin.
func (NodePorts) Name() string { return "NodePorts" }

// PreFilter implements framework.FilterPlugin.
func (NodePorts) PreFilter(pod *framework.PodInfo, _ framework.Snapshot) (framework.Filter, *framework.Status) {
	wanted := slices.Collect(podresources.HostPorts(pod.Pod))
	if len(wanted) == 0 {
		return nil, nil
	}
	conflicts := func(other *framework.PodInfo) bool {
		return slices.ContainsFunc(wanted, func(port *corev1.ContainerPort) bool { return HoldsPort(other.Pod, port) })
	}
	return described{
		rejectIf(framework.Unschedulable("node(s) didn't have free ports for the requested pod ports"),
			func(node *framework.NodeInfo) bool { return slices.ContainsFunc(node.Pods, conflicts) }),
		func(node *framework.NodeInfo) (string, []*framework.PodInfo) {
			holders := SelectSorted(node.Pods, conflicts)
			var taken []string
			for _, port := range wanted {
				if slices.ContainsFunc(holders, func(other *framework.PodInfo) bool { return HoldsPort(other.Pod, port) }) {
					taken = append(taken, fmt.Sprintf("host port %d/%s is taken", port.HostPort, podresources.Protocol(port)))
				}
			}
			return strings.Join(taken, "; "), holders
		},
	}, nil
}

// HoldsPort reports whether a pod has a host port that rules out another.
func HoldsPort(pod *corev1.Pod, port *corev1.ContainerPort) bool {
	for held := range podresources.HostPorts(pod) {
		if podresources.PortsConflict(held, port) {
			return true
		}
	}
	return false
}
