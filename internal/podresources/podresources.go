// Package podresources computes what a pod uses on its node: resources and host ports. The scheduler and the kubelets
// must agree on this, or a kubelet would reject a pod that the scheduler has placed.
package podresources

import (
	"cmp"
	"iter"
	"maps"
	"math"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/minicp-dev/minicp/internal/saturate"
)

// MaxAmount caps an Amount, so that neither a node's sums nor a score overflow.
const MaxAmount = math.MaxInt64 / 128

// Amount converts a quantity to millicores for CPU, and to whole units for any other resource.
func Amount(name corev1.ResourceName, quantity resource.Quantity) int64 {
	if name == corev1.ResourceCPU {
		return min(saturate.MilliValue(quantity), MaxAmount)
	}
	return min(saturate.Value(quantity), MaxAmount)
}

// Options are the options behind Requests, for callers that need a variation of it.
func Options(pod *corev1.Pod) resourcehelper.PodResourcesOptions {
	return resourcehelper.PodResourcesOptions{
		UseStatusResources: pod.Spec.NodeName != "", InPlacePodLevelResourcesVerticalScalingEnabled: true,
	}
}

// Requests returns a pod's total requests, including init containers, sidecars, overhead and pod-level resources.
// During a resize it is the larger of the old and the new requests. Do not modify the result.
func Requests(pod *corev1.Pod) corev1.ResourceList {
	if only := OnlyContainer(pod); only != nil && !resizing(pod, only.Requests) {
		return only.Requests
	}
	return resourcehelper.PodRequests(pod, Options(pod))
}

// DesiredRequests is like Requests but ignores the status, so it gives the requests after any resize.
func DesiredRequests(pod *corev1.Pod) corev1.ResourceList {
	if only := OnlyContainer(pod); only != nil {
		return only.Requests
	}
	return resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
}

// OnlyContainer returns the resources of a pod's one container if they are all that the pod has, and nil otherwise.
// That is the usual case, and it needs no sum.
func OnlyContainer(pod *corev1.Pod) *corev1.ResourceRequirements {
	if spec := &pod.Spec; len(spec.Containers) == 1 && len(spec.InitContainers) == 0 && spec.Overhead == nil && spec.Resources == nil {
		return &spec.Containers[0].Resources
	}
	return nil
}

// resizing reports whether the status of a pod with one container may show other requests than its spec.
func resizing(pod *corev1.Pod, desired corev1.ResourceList) bool {
	differs := func(allocated corev1.ResourceList, actual *corev1.ResourceRequirements) bool {
		same := func(list corev1.ResourceList) bool { return maps.EqualFunc(list, desired, resource.Quantity.Equal) }
		return (allocated != nil || actual != nil) && (actual == nil || !same(allocated) || !same(actual.Requests))
	}
	status := &pod.Status
	for i := range status.ContainerStatuses {
		if differs(status.ContainerStatuses[i].AllocatedResources, status.ContainerStatuses[i].Resources) {
			return true
		}
	}
	return differs(status.AllocatedResources, status.Resources) || resourcehelper.IsPodResizeInfeasible(pod)
}

// AllocatedRequests is what the kubelet has granted a pod, without any resize that is pending.
func AllocatedRequests(pod *corev1.Pod) corev1.ResourceList {
	if !resourcehelper.IsPodResizeDeferred(pod) {
		return Requests(pod)
	}
	// PodRequests ignores the spec only for an infeasible resize, so mark the copy as one.
	granted := *pod
	granted.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodResizePending, Reason: corev1.PodReasonInfeasible}}
	return Requests(&granted)
}

// IsExtended reports whether a resource is an extended resource, such as example.com/gpu.
func IsExtended(name corev1.ResourceName) bool {
	return strings.Contains(string(name), "/") && !strings.Contains(string(name), corev1.ResourceDefaultNamespacePrefix)
}

// IsSidecar reports whether an init container keeps running beside the regular containers.
func IsSidecar(initContainer *corev1.Container) bool {
	return initContainer.RestartPolicy != nil && *initContainer.RestartPolicy == corev1.ContainerRestartPolicyAlways
}

// LongRunning yields a pod's regular containers, and then its sidecars.
func LongRunning(pod *corev1.Pod) iter.Seq[*corev1.Container] {
	return func(yield func(*corev1.Container) bool) {
		for i := range pod.Spec.Containers {
			if !yield(&pod.Spec.Containers[i]) {
				return
			}
		}
		for i := range pod.Spec.InitContainers {
			if container := &pod.Spec.InitContainers[i]; IsSidecar(container) && !yield(container) {
				return
			}
		}
	}
}

// HostPorts yields the host ports that a pod holds for as long as it runs.
func HostPorts(pod *corev1.Pod) iter.Seq[*corev1.ContainerPort] {
	return func(yield func(*corev1.ContainerPort) bool) {
		for container := range LongRunning(pod) {
			for i := range container.Ports {
				if container.Ports[i].HostPort > 0 && !yield(&container.Ports[i]) {
					return
				}
			}
		}
	}
}

// PortsConflict reports whether two host ports cannot be bound on the same node.
func PortsConflict(a, b *corev1.ContainerPort) bool {
	if a.HostPort != b.HostPort || Protocol(a) != Protocol(b) {
		return false
	}
	const wildcard = "0.0.0.0"
	ipA, ipB := cmp.Or(a.HostIP, wildcard), cmp.Or(b.HostIP, wildcard)
	return ipA == ipB || ipA == wildcard || ipB == wildcard
}

// Protocol is a port's protocol, with the default applied.
func Protocol(port *corev1.ContainerPort) corev1.Protocol {
	return cmp.Or(port.Protocol, corev1.ProtocolTCP)
}
