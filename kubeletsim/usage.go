package kubeletsim

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/minicp-dev/minicp/internal/saturate"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
	"github.com/minicp-dev/minicp/kubeletsim/internal/life"
)

// ContainerUsage is what a running container uses.
type ContainerUsage struct {
	Name  string
	Usage corev1.ResourceList
}

// Usage returns the usage of a pod's running containers.
func Usage(rules *behavior.Rules, pod *corev1.Pod) (usages []ContainerUsage) {
	life.VisitContainers(pod, func(spec *corev1.Container, role behavior.Role, status *corev1.ContainerStatus) {
		if status == nil || status.State.Running == nil {
			return
		}
		script := rules.Script(pod, spec, role)
		usages = append(usages, ContainerUsage{spec.Name, CapUsage(corev1.ResourceList{
			corev1.ResourceCPU:    *cmp.Or(script.CPU, resource.NewMilliQuantity(idleUsage(pod, spec, corev1.ResourceCPU, 1, saturate.MilliValue), resource.DecimalSI)),
			corev1.ResourceMemory: *cmp.Or(script.Memory, resource.NewQuantity(idleUsage(pod, spec, corev1.ResourceMemory, 1<<20, saturate.Value), resource.BinarySI)),
		})})
	})
	return usages
}

// idleUsage returns usual, or 1% of the request if that is less, so that an idle pod never makes an autoscaler scale up.
func idleUsage(pod *corev1.Pod, container *corev1.Container, name corev1.ResourceName, usual int64, count func(resource.Quantity) int64) int64 {
	if request, ok := container.Resources.Requests[name]; ok {
		usual = min(usual, count(request)/100)
	}
	if shared := pod.Spec.Resources; shared != nil {
		if request, ok := shared.Requests[name]; ok {
			usual = min(usual, count(request)/100/int64(len(pod.Spec.Containers)+len(pod.Spec.InitContainers)))
		}
	}
	return usual
}

// The largest usage that is reported. Clients add usages up and convert them to
// thousandths in an int64, so these leave a wide margin.
const (
	maxCores = 1_000_000_000
	maxBytes = 1 << 50
)

// CapUsage lowers, in place, any amount that would overflow in a client such as kubectl top.
func CapUsage(usage corev1.ResourceList) corev1.ResourceList {
	if saturate.Value(usage[corev1.ResourceCPU]) > maxCores {
		usage[corev1.ResourceCPU] = *resource.NewQuantity(maxCores, resource.DecimalSI)
	}
	if saturate.Value(usage[corev1.ResourceMemory]) > maxBytes {
		usage[corev1.ResourceMemory] = *resource.NewQuantity(maxBytes, resource.BinarySI)
	}
	return usage
}
