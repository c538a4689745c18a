package podstate

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/minicp-dev/minicp/internal/podresources"
)

// TargetPort resolves a Service port's target for one pod. It returns 0 for a named port that the pod does not have.
func TargetPort(pod *corev1.Pod, service corev1.ServicePort) int32 {
	if service.TargetPort.Type == intstr.Int {
		return service.TargetPort.IntVal
	}
	for container := range podresources.LongRunning(pod) {
		for _, port := range container.Ports {
			if port.Name == service.TargetPort.StrVal && port.Protocol == service.Protocol {
				return port.ContainerPort
			}
		}
	}
	return 0
}
