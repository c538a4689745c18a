// Package allocation adds up the resources and host ports that pods hold on a
// node, and reports whether another pod fits.
package allocation

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/podresources"
	"github.com/minicp-dev/minicp/internal/saturate"
)

// Allocation is the resources and host ports of one or more pods. It is immutable.
type Allocation struct {
	// amounts are sorted by name, and include the number of pods.
	amounts []amount
	ports   []corev1.ContainerPort
}

type amount struct {
	name  corev1.ResourceName
	value int64
}

// Desired is what a pod's spec asks for.
func Desired(pod *corev1.Pod) Allocation { return of(pod, podresources.DesiredRequests(pod)) }

// Held returns what an admitted pod has been allocated, ignoring any pending resize.
func Held(pod *corev1.Pod) Allocation { return of(pod, podresources.AllocatedRequests(pod)) }

func of(pod *corev1.Pod, requests corev1.ResourceList) Allocation {
	a := Allocation{amounts: append(make([]amount, 0, 1+len(requests)), amount{corev1.ResourcePods, 1})}
	for name, quantity := range requests {
		if value := podresources.Amount(name, quantity); value > 0 && !backedByDevices(pod, name) {
			a.amounts = append(a.amounts, amount{name, value})
		}
	}
	slices.SortFunc(a.amounts, func(x, y amount) int { return cmp.Compare(x.name, y.name) })
	for port := range podresources.HostPorts(pod) {
		a.ports = append(a.ports, *port)
	}
	return a
}

// backedByDevices reports whether the pod gets an extended resource through a ResourceClaim, and not from the node's allocatable.
func backedByDevices(pod *corev1.Pod, name corev1.ResourceName) bool {
	claim := pod.Status.ExtendedResourceClaimStatus
	return claim != nil && slices.ContainsFunc(claim.RequestMappings, func(m corev1.ContainerExtendedResourceRequest) bool { return m.ResourceName == string(name) })
}

func (a Allocation) find(name corev1.ResourceName) (int, bool) {
	return slices.BinarySearchFunc(a.amounts, name, func(x amount, name corev1.ResourceName) int { return cmp.Compare(x.name, name) })
}

// Amount is in millicores for CPU, and in whole units for any other resource.
func (a Allocation) Amount(name corev1.ResourceName) int64 {
	if i, found := a.find(name); found {
		return a.amounts[i].value
	}
	return 0
}

// Plus returns the sum of two allocations.
func (a Allocation) Plus(other Allocation) Allocation {
	sum := Allocation{amounts: slices.Clone(a.amounts), ports: slices.Concat(a.ports, other.ports)}
	for _, more := range other.amounts {
		if i, found := sum.find(more.name); found {
			sum.amounts[i].value = saturate.Add(sum.amounts[i].value, more.value)
		} else {
			sum.amounts = slices.Insert(sum.amounts, i, more)
		}
	}
	return sum
}

// Minus undoes an earlier Plus.
func (a Allocation) Minus(other Allocation) Allocation {
	if len(other.amounts) == 0 {
		return a
	}
	rest := Allocation{amounts: slices.Clone(a.amounts), ports: slices.Clone(a.ports)}
	for _, less := range other.amounts {
		if i, found := rest.find(less.name); found {
			rest.amounts[i].value = max(rest.amounts[i].value-less.value, 0)
		}
	}
	for _, port := range other.ports {
		if i := slices.Index(rest.ports, port); i >= 0 {
			rest.ports = slices.Delete(rest.ports, i, i+1)
		}
	}
	return rest
}

// Shortage is a resource of which a node has too little left.
type Shortage struct {
	Resource                  corev1.ResourceName
	Requested, Used, Capacity int64
}

func (s Shortage) String() string {
	return fmt.Sprintf("Node didn't have enough resource: %s, requested: %d, used: %d, capacity: %d", s.Resource, s.Requested, s.Used, s.Capacity)
}

// Shortages lists the resources for which a does not fit on the node on top of used, with the pod count first. Extended
// resources that the node does not advertise are skipped, and left to schedulers and their extenders.
func (a Allocation) Shortages(used Allocation, node *corev1.Node) (shortages []Shortage) {
	for _, wanted := range a.amounts {
		allocatable, listed := node.Status.Allocatable[wanted.name]
		if !listed && podresources.IsExtended(wanted.name) {
			continue
		}
		s := Shortage{wanted.name, wanted.value, used.Amount(wanted.name), podresources.Amount(wanted.name, allocatable)}
		switch {
		case saturate.Add(s.Used, s.Requested) <= s.Capacity:
		case s.Resource == corev1.ResourcePods:
			shortages = slices.Insert(shortages, 0, s)
		default:
			shortages = append(shortages, s)
		}
	}
	return shortages
}

// PortsConflict reports whether a needs a host port that is used.
func (a Allocation) PortsConflict(used Allocation) bool {
	for i := range a.ports {
		for j := range used.ports {
			if podresources.PortsConflict(&a.ports[i], &used.ports[j]) {
				return true
			}
		}
	}
	return false
}
