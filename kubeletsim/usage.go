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

// Usage returns the usage of a pod's running containers. The default is 1m of CPU and 1Mi of memory.
func Usage(rules *behavior.Rules, pod *corev1.Pod) (usages []ContainerUsage) {
	life.VisitContainers(pod, func(spec *corev1.Container, role behavior.Role, status *corev1.ContainerStatus) {
		if status == nil || status.State.Running == nil {
			return
		}
		script := rules.Script(pod, spec, role)
		usages = append(usages, ContainerUsage{spec.Name, CapUsage(corev1.ResourceList{
			corev1.ResourceCPU:    *cmp.Or(script.CPU, resource.NewMilliQuantity(1, resource.DecimalSI)),
			corev1.ResourceMemory: *cmp.Or(script.Memory, resource.NewQuantity(1<<20, resource.BinarySI)),
		})})
	})
	return usages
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
