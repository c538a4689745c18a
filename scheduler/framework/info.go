package framework

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
	corev1helper "k8s.io/component-helpers/scheduling/corev1"

	"github.com/minicp-dev/minicp/internal/podresources"
)

// PodInfo is a pod with the values that the scheduler precomputes for it.
type PodInfo struct {
	Pod      *corev1.Pod
	Priority int32
	// Requests include init containers, sidecars, overhead and pod-level resources.
	Requests Resources
	// ScoredMilliCPU and ScoredMemory are the non-zero requests used for scoring: a container without a request counts
	// as 100m and 200Mi, so that such pods spread too.
	ScoredMilliCPU, ScoredMemory int64
	// Evicting is set from the moment that the pod is chosen as a victim.
	Evicting bool
	// Group is the same for assigned pods with the same namespace, labels and pod affinity. It is 0 for other pods.
	Group int
	// Sequence numbers the pods of a seeded cluster in the order in which they got their nodes. Otherwise it is 0.
	Sequence int64
}

// For scoring, a container that requests no CPU or memory counts as if it requested these.
const scoredMilliCPU, scoredMemory = 100, 200 << 20

// NewPodInfo computes a pod's PodInfo.
func NewPodInfo(pod *corev1.Pod) *PodInfo {
	options, requests := podresources.Options(pod), podresources.Requests(pod)
	info := &PodInfo{Pod: pod, Priority: corev1helper.PodPriority(pod), Requests: resourcesOf(requests)}
	info.Requests.Pods = 1

	if podresources.OnlyContainer(pod) != nil {
		info.ScoredMilliCPU, info.ScoredMemory = scoredMilliCPU, scoredMemory
		if _, set := requests[corev1.ResourceCPU]; set {
			info.ScoredMilliCPU = info.Requests.MilliCPU
		}
		if _, set := requests[corev1.ResourceMemory]; set {
			info.ScoredMemory = info.Requests.Memory
		}
		return info
	}
	options.NonMissingContainerRequests = corev1.ResourceList{}
	podLevel := resourcehelper.IsPodLevelRequestsSet(pod)
	if _, set := requests[corev1.ResourceCPU]; !set || !podLevel {
		options.NonMissingContainerRequests[corev1.ResourceCPU] = *resource.NewMilliQuantity(scoredMilliCPU, resource.DecimalSI)
	}
	if _, set := requests[corev1.ResourceMemory]; !set || !podLevel {
		options.NonMissingContainerRequests[corev1.ResourceMemory] = *resource.NewQuantity(scoredMemory, resource.BinarySI)
	}
	scored := resourcehelper.PodRequests(pod, options)
	info.ScoredMilliCPU = podresources.Amount(corev1.ResourceCPU, scored[corev1.ResourceCPU])
	info.ScoredMemory = podresources.Amount(corev1.ResourceMemory, scored[corev1.ResourceMemory])
	return info
}

// NodeInfo is a node with the pods that it holds.
type NodeInfo struct {
	// Index is small and unique among a snapshot's nodes, so it can index a slice of per-node data.
	Index int
	// Generation changes whenever the node or its pods do. It is 0 in a hypothetical node made by Imagine.
	Generation uint64
	// Nominated pods have this node as their nominatedNodeName. Before it calls a filter, the scheduler adds those of
	// equal or higher priority to the node.
	Nominated []*PodInfo
	// Added and Removed say how a hypothetical node differs from the snapshot's. A filter that counts pods across
	// nodes must adjust its counts by them.
	Added, Removed []*PodInfo

	Node *corev1.Node
	Pods []*PodInfo

	Allocatable, Requested       Resources
	ScoredMilliCPU, ScoredMemory int64
}

// SetNode sets Node and Allocatable.
func (n *NodeInfo) SetNode(node *corev1.Node) {
	n.Node, n.Allocatable = node, resourcesOf(node.Status.Allocatable)
}

// Imagine turns n into a hypothetical copy of other, to which pods can be added and removed without affecting the
// snapshot. It reuses n's memory.
func (n *NodeInfo) Imagine(other *NodeInfo) {
	pods, added, removed, amounts := n.Pods[:0], n.Added[:0], n.Removed[:0], n.Requested.Other[:0]
	*n = *other
	n.Generation = 0
	n.Pods = append(pods, other.Pods...)
	n.Added = append(added, other.Added...)
	n.Removed = append(removed, other.Removed...)
	n.Requested.Other = append(amounts, other.Requested.Other...)
}

// AddPod puts a pod on the node.
func (n *NodeInfo) AddPod(pod *PodInfo) {
	n.Pods = append(n.Pods, pod)
	n.count(pod, 1)
	if n.Generation == 0 && !drop(&n.Removed, pod) {
		n.Added = append(n.Added, pod)
	}
}

// RemovePod takes a pod off the node, if it is there.
func (n *NodeInfo) RemovePod(pod *PodInfo) {
	if !drop(&n.Pods, pod) {
		return
	}
	n.count(pod, -1)
	if n.Generation == 0 && !drop(&n.Added, pod) {
		n.Removed = append(n.Removed, pod)
	}
}

func (n *NodeInfo) count(pod *PodInfo, sign int64) {
	n.Requested.add(&pod.Requests, sign)
	n.ScoredMilliCPU += sign * pod.ScoredMilliCPU
	n.ScoredMemory += sign * pod.ScoredMemory
}

// drop searches from the end, because preemption usually removes the pod that it added last.
func drop(pods *[]*PodInfo, pod *PodInfo) bool {
	for i, other := range slices.Backward(*pods) {
		if other == pod {
			*pods = slices.Delete(*pods, i, i+1)
			return true
		}
	}
	return false
}
