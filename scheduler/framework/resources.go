package framework

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/podresources"
)

// Resources are amounts in the scheduler's units: thousandths of a core for CPU,
// whole units for all else.
type Resources struct {
	MilliCPU, Memory, EphemeralStorage, Pods int64
	// Other holds huge pages and extended resources.
	Other []Amount
}

// Amount is a quantity of one resource.
type Amount struct {
	Name  corev1.ResourceName
	Value int64
}

// Get returns the amount of any resource.
func (r *Resources) Get(name corev1.ResourceName) int64 {
	if at := r.find(name); at != nil {
		return *at
	}
	return 0
}

func (r *Resources) find(name corev1.ResourceName) *int64 {
	switch name {
	case corev1.ResourceCPU:
		return &r.MilliCPU
	case corev1.ResourceMemory:
		return &r.Memory
	case corev1.ResourceEphemeralStorage:
		return &r.EphemeralStorage
	case corev1.ResourcePods:
		return &r.Pods
	}
	for i := range r.Other {
		if r.Other[i].Name == name {
			return &r.Other[i].Value
		}
	}
	return nil
}

func (r *Resources) addAmount(name corev1.ResourceName, value int64) {
	if at := r.find(name); at != nil {
		*at += value
	} else {
		r.Other = append(r.Other, Amount{name, value})
	}
}

func (r *Resources) add(other *Resources, sign int64) {
	r.MilliCPU += sign * other.MilliCPU
	r.Memory += sign * other.Memory
	r.EphemeralStorage += sign * other.EphemeralStorage
	r.Pods += sign * other.Pods
	for _, amount := range other.Other {
		r.addAmount(amount.Name, sign*amount.Value)
	}
}

func resourcesOf(list corev1.ResourceList) (r Resources) {
	for name, quantity := range list {
		if value := podresources.Amount(name, quantity); value != 0 {
			r.addAmount(name, value)
		}
	}
	slices.SortFunc(r.Other, func(a, b Amount) int { return cmp.Compare(a.Name, b.Name) })
	return r
}
