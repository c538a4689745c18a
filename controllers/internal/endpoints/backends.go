// Package endpoints publishes the pods behind each Service, as Endpoints and as
// EndpointSlices, and mirrors the Endpoints that users write into slices.
package endpoints

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/podstate"
)

// hasSelector reports whether the Service's endpoints come from pods.
func hasSelector(service *corev1.Service) bool {
	return service != nil && len(service.Spec.Selector) > 0 && service.Spec.Type != corev1.ServiceTypeExternalName
}

func selector(service *corev1.Service) labels.Selector {
	return labels.SelectorFromSet(service.Spec.Selector)
}

// backendChanged reports whether an update of a pod can show in its endpoints.
func backendChanged(old, current *corev1.Pod) bool {
	return (old.Status.PodIP != "" || current.Status.PodIP != "") &&
		(podstate.Ready(old) != podstate.Ready(current) || podstate.Finished(old) != podstate.Finished(current) ||
			(old.DeletionTimestamp == nil) != (current.DeletionTimestamp == nil) ||
			old.Status.PodIP != current.Status.PodIP || !slices.Equal(old.Status.PodIPs, current.Status.PodIPs))
}

func families(service *corev1.Service) []corev1.IPFamily {
	if len(service.Spec.IPFamilies) == 0 {
		return []corev1.IPFamily{corev1.IPv4Protocol}
	}
	return service.Spec.IPFamilies
}

func familyOf(ip string) corev1.IPFamily {
	if strings.Contains(ip, ":") {
		return corev1.IPv6Protocol
	}
	return corev1.IPv4Protocol
}

// address returns the pod's IP of that family, or "" if it has none or has finished.
func address(pod *corev1.Pod, family corev1.IPFamily) string {
	if podstate.Finished(pod) {
		return ""
	}
	if familyOf(pod.Status.PodIP) == family {
		return pod.Status.PodIP
	}
	for _, ip := range pod.Status.PodIPs {
		if familyOf(ip.IP) == family {
			return ip.IP
		}
	}
	return ""
}

// hostname is the pod's own DNS name under the Service, or empty.
func hostname(service *corev1.Service, pod *corev1.Pod) string {
	if pod.Spec.Subdomain == service.Name {
		return pod.Spec.Hostname
	}
	return ""
}

func reference(pod *corev1.Pod) *corev1.ObjectReference {
	return &corev1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
}

// portsOf resolves the Service's target ports for one pod. It skips named ports that the pod does not have.
func portsOf(service *corev1.Service, pod *corev1.Pod) (ports []corev1.EndpointPort) {
	for _, port := range service.Spec.Ports {
		if number := podstate.TargetPort(pod, port); number != 0 {
			ports = append(ports, corev1.EndpointPort{Name: port.Name, Port: number, Protocol: port.Protocol, AppProtocol: port.AppProtocol})
		}
	}
	return ports
}

func samePorts(a, b []corev1.EndpointPort) bool {
	return slices.EqualFunc(a, b, func(a, b corev1.EndpointPort) bool {
		return a.Name == b.Name && a.Port == b.Port && a.Protocol == b.Protocol && ptr.Equal(a.AppProtocol, b.AppProtocol)
	})
}

// inheritedLabels returns the Service's labels merged with own, and the headless label if the Service is headless.
func inheritedLabels(service *corev1.Service, own labels.Set) map[string]string {
	all := labels.Merge(service.Labels, own)
	delete(all, corev1.IsHeadlessService)
	if service.Spec.ClusterIP == corev1.ClusterIPNone {
		all[corev1.IsHeadlessService] = ""
	}
	return all
}

// triggerTime returns the time of the earliest change that has not been published yet, or zero if it is not known.
// published maps each pod in the endpoints to whether it is listed as ready.
func triggerTime(service *corev1.Service, pods []*corev1.Pod, published map[types.UID]bool, first bool) (at time.Time) {
	if first {
		return service.CreationTimestamp.Time
	}
	for _, pod := range pods {
		was, known := published[pod.UID]
		ready := podstate.Condition(&pod.Status, corev1.PodReady)
		if ready != nil && pod.Status.PodIP != "" && podstate.Active(pod) && (!known || was != podstate.Ready(pod)) && (at.IsZero() || ready.LastTransitionTime.Time.Before(at)) {
			at = ready.LastTransitionTime.Time
		}
	}
	return at
}

func withTriggerTime(annotations map[string]string, at time.Time) map[string]string {
	annotations = labels.Merge(annotations, labels.Set{corev1.EndpointsLastChangeTriggerTime: at.UTC().Format(time.RFC3339)})
	if at.IsZero() {
		delete(annotations, corev1.EndpointsLastChangeTriggerTime)
	}
	return annotations
}
