package kubeletsim

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/imported"
	"github.com/minicp-dev/minicp/internal/nodestate"
	"github.com/minicp-dev/minicp/internal/podresources"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

// planFrozen leaves an imported pod's status alone, as nothing here knows what its containers would do. It only undoes
// the node lifecycle controller's marking of the pod as unready.
func planFrozen(now time.Time, pod *corev1.Pod) (p reconcile.Plan) {
	gatesMet := !slices.ContainsFunc(pod.Spec.ReadinessGates, func(gate corev1.PodReadinessGate) bool {
		return !podstate.ConditionTrue(pod, gate.ConditionType)
	})
	if !podstate.Ready(pod) && podstate.ConditionTrue(pod, corev1.ContainersReady) && gatesMet {
		ready, _ := podstate.WithCondition(pod, now, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue})
		p.Add(reconcile.UpdateStatus(ready))
	}
	return p
}

func (f *Fleet) isPreempted(pod *corev1.Pod) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.preempted.Has(pod.UID)
}

// Adopt prepares an imported node for the cluster's own fleet. A node that had stopped reporting, or that reported a
// problem, stays that way until its kubelet is started or restarted. It returns false for such a node.
func Adopt(node *corev1.Node) (healthy bool) {
	delete(node.Annotations, fleetAnnotation)
	delete(node.Annotations, managedAnnotation)
	if nodestate.Condition(node, corev1.NodeReady).Status == corev1.ConditionUnknown {
		imported.Annotate(node, stoppedAnnotation, "true")
		return false
	}
	healthy = !slices.ContainsFunc(healthyConditions[:], func(want healthyCondition) bool {
		have := nodestate.Condition(node, want.kind).Status
		return have != "" && have != want.status
	})
	for name, capacity := range node.Status.Capacity {
		// A device plugin leaves unhealthy devices out of allocatable.
		if usable, listed := node.Status.Allocatable[name]; listed && podresources.IsExtended(name) && !usable.Equal(capacity) {
			healthy = false
		}
	}
	if !healthy {
		imported.Freeze(node)
	}
	return healthy
}
