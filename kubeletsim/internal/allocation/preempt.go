package allocation

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	corev1helper "k8s.io/component-helpers/scheduling/corev1"
)

// criticalPriority is the value of system-cluster-critical.
const criticalPriority = 2_000_000_000

// Critical reports whether a kubelet preempts other pods to admit this one.
func Critical(pod *corev1.Pod) bool { return corev1helper.PodPriority(pod) >= criticalPriority }

// Victims picks the pods to preempt so that a critical pod fits. It returns nil if preempting all pods of lower
// priority would not be enough.
//
// It removes all candidates, and then adds each back if the critical pod still fits: Guaranteed pods first, BestEffort
// pods last, and small ones before large ones.
//
// For example, 2 CPUs are missing, and there are a Guaranteed pod of 2 CPUs and Burstable pods of 1 and 3. Removing all
// leaves 4 to spare. The pods of 2 and 1 are added back, and the pod of 3 is the victim.
func Victims(pod *corev1.Pod, node *corev1.Node, used Allocation, admitted []*corev1.Pod) (victims []*corev1.Pod) {
	type candidate struct {
		*corev1.Pod
		held Allocation
	}
	var candidates []candidate
	for _, other := range admitted {
		if corev1helper.PodPriority(other) < corev1helper.PodPriority(pod) {
			held := Held(other)
			candidates, used = append(candidates, candidate{other, held}), used.Minus(held)
		}
	}
	wanted := Desired(pod)
	if wanted.Shortages(used, node) != nil {
		return nil
	}
	order := []corev1.PodQOSClass{corev1.PodQOSGuaranteed, corev1.PodQOSBurstable, corev1.PodQOSBestEffort}
	slices.SortFunc(candidates, func(a, b candidate) int {
		return cmp.Or(
			cmp.Compare(slices.Index(order, a.Status.QOSClass), slices.Index(order, b.Status.QOSClass)),
			cmp.Compare(a.held.Amount(corev1.ResourceMemory), b.held.Amount(corev1.ResourceMemory)),
			cmp.Compare(a.held.Amount(corev1.ResourceCPU), b.held.Amount(corev1.ResourceCPU)),
			cmp.Compare(a.UID, b.UID))
	})
	for _, c := range candidates {
		if with := used.Plus(c.held); wanted.Shortages(with, node) == nil {
			used = with
		} else {
			victims = append(victims, c.Pod)
		}
	}
	return victims
}
