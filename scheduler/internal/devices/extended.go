package devices

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/internal/podresources"
	"github.com/minicp-dev/minicp/internal/saturate"
)

// Backs reports whether a device class stands behind an extended resource.
func (inv *Inventory) Backs(name corev1.ResourceName) bool { return inv.backing[name] != nil }

// Usage counts the devices that back an extended resource on a node, and those of them that are allocated.
func (inv *Inventory) Usage(name corev1.ResourceName, node *corev1.Node) (total, allocated int64) {
	class := inv.backing[name]
	if class == nil {
		return 0, 0
	}
	for d := range inv.devicesOn(node) {
		if failed, _ := inv.failedSelector(d, class.Spec.Selectors); failed == nil {
			total++
			allocated += int64(min(1, len(inv.holders[d.id()])))
		}
	}
	return total, allocated
}

// extendedClaim returns the claim for some of a pod's extended resources, and which container gets which request.
//
// A container or sidecar has a request of its own for each resource. An init container borrows those of the containers
// that start after it has ended, and one more request covers the largest shortfall. For example:
//
//	init container a  5 GPUs  gets container-1-request-0, container-2-request-0 and container-0-request-0 (2 GPUs)
//	container b       1 GPU   gets container-1-request-0
//	container c       2 GPUs  gets container-2-request-0
func (inv *Inventory) extendedClaim(pod *corev1.Pod, names []corev1.ResourceName) (*resourcev1.ResourceClaim, []corev1.ContainerExtendedResourceRequest) {
	b := claimBuilder{pod: pod, containers: slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)}
	for _, name := range names {
		b.add(name, inv.backing[name].Name)
	}
	slices.SortFunc(b.requests, func(x, y resourcev1.DeviceRequest) int { return cmp.Compare(x.Name, y.Name) })
	return &resourcev1.ResourceClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: "<extended-resources>", UID: "extended-" + pod.UID},
		Spec:       resourcev1.ResourceClaimSpec{Devices: resourcev1.DeviceClaim{Requests: b.requests}},
	}, b.mappings
}

type claimBuilder struct {
	pod        *corev1.Pod
	containers []corev1.Container
	requests   []resourcev1.DeviceRequest
	mappings   []corev1.ContainerExtendedResourceRequest
}

func (b *claimBuilder) add(name corev1.ResourceName, class string) {
	wants := func(i int) int64 { return saturate.Value(b.containers[i].Resources.Requests[name]) }
	requestOf := func(i int) string {
		return fmt.Sprintf("container-%d-request-%d", i, slices.Index(slices.Sorted(maps.Keys(b.containers[i].Resources.Requests)), name))
	}
	request := func(i int, count int64) {
		b.requests = append(b.requests, resourcev1.DeviceRequest{Name: requestOf(i), Exactly: &resourcev1.ExactDeviceRequest{
			DeviceClassName: class, AllocationMode: resourcev1.DeviceAllocationModeExactCount, Count: count,
		}})
	}
	give := func(to, from int) {
		b.mappings = append(b.mappings, corev1.ContainerExtendedResourceRequest{ContainerName: b.containers[to].Name, ResourceName: string(name), RequestName: requestOf(from)})
	}
	var lasting, transient []int
	for i := range b.containers {
		switch {
		case wants(i) == 0:
		case i < len(b.pod.Spec.InitContainers) && !podresources.IsSidecar(&b.containers[i]):
			transient = append(transient, i)
		default:
			lasting = append(lasting, i)
			request(i, wants(i))
			give(i, i)
		}
	}
	lenders, shortfalls, largest := map[int][]int{}, map[int]int64{}, -1
	for _, i := range transient {
		shortfalls[i] = wants(i)
		for _, later := range lasting {
			if later > i && shortfalls[i] > 0 {
				lenders[i] = append(lenders[i], later)
				shortfalls[i] -= wants(later)
			}
		}
		if shortfalls[i] > shortfalls[largest] {
			largest = i
		}
	}
	if largest >= 0 {
		request(largest, shortfalls[largest])
	}
	for _, i := range transient {
		for _, lender := range lenders[i] {
			give(i, lender)
		}
		if shortfalls[i] > 0 {
			give(i, largest)
		}
	}
}
