package twin

import (
	"cmp"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/minicp-dev/minicp/controlplane/readiness"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/nodepool"
	"github.com/minicp-dev/minicp/internal/podstate"
)

// summary has the pods of each workload, and the disruption budgets, at one moment.
type summary struct {
	workloads map[readiness.Ref]*workloadPods
	budgets   []*policyv1.PodDisruptionBudget
}

// workloadPods is the pods of one workload.
type workloadPods struct {
	ref readiness.Ref
	// object is nil for a pod without a controller, and for an owner that does not run here.
	object kube.Object
	// active has the pods that count as replicas, pending those of them without a node, and terminating those being deleted.
	active, pending, terminating []*corev1.Pod
	ready                        int
	perNode                      bool
}

func (s *simulation) summarize() summary {
	c := summary{workloads: map[readiness.Ref]*workloadPods{}, budgets: s.budgets("")}
	of := func(ref readiness.Ref) *workloadPods {
		if c.workloads[ref] == nil {
			c.workloads[ref] = &workloadPods{ref: ref, object: s.workload(ref), perNode: ref.Kind == "DaemonSet"}
		}
		return c.workloads[ref]
	}
	for kind, resource := range workloadResources {
		for _, obj := range s.env.Catalog.List(resource, "") {
			if kind != "ReplicaSet" || metav1.GetControllerOfNoCopy(obj) == nil {
				of(readiness.Ref{Kind: kind, Namespace: obj.GetNamespace(), Name: obj.GetName()})
			}
		}
	}
	for _, pod := range s.pods("") {
		t := of(s.workloadOf(pod))
		switch t.perNode = t.perNode || belongsToNode(pod); {
		case podstate.Terminating(pod):
			t.terminating = append(t.terminating, pod)
		case podstate.Active(pod):
			if t.active = append(t.active, pod); pod.Spec.NodeName == "" {
				t.pending = append(t.pending, pod)
			} else if podstate.Ready(pod) {
				t.ready++
			}
		}
	}
	return c
}

// of returns no pods for a workload that does not exist.
func (c summary) of(ref readiness.Ref) *workloadPods {
	return cmp.Or(c.workloads[ref], &workloadPods{ref: ref})
}

// refs returns the workloads of this summary and of others, in order.
func (c summary) refs(others ...summary) []readiness.Ref {
	refs := sets.KeySet(c.workloads)
	for _, other := range others {
		refs = refs.Union(sets.KeySet(other.workloads))
	}
	return slices.SortedFunc(maps.Keys(refs), byRef)
}

func byRef(a, b readiness.Ref) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), nodepool.ByName(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
}

// wanted returns how many pods a workload should have. One that does not say should keep as many as it had before.
func (t *workloadPods) wanted(before *workloadPods) int {
	switch obj := t.object.(type) {
	case *appsv1.Deployment:
		return int(*obj.Spec.Replicas)
	case *appsv1.ReplicaSet:
		return int(*obj.Spec.Replicas)
	case *appsv1.StatefulSet:
		return int(*obj.Spec.Replicas)
	case *corev1.ReplicationController:
		return int(*obj.Spec.Replicas)
	case *appsv1.DaemonSet:
		return int(obj.Status.DesiredNumberScheduled)
	case *batchv1.Job:
		if obj.Status.CompletionTime != nil {
			return 0
		}
	}
	return max(len(t.active), len(before.active))
}

// unplaced is how many pods lack a node, or do not exist.
func (t *workloadPods) unplaced(before *workloadPods) int {
	return max(t.wanted(before)-len(t.active)+len(t.pending), len(t.pending))
}

// shortfall is how many pods are not Ready, but should be. A pod that belongs to a node is not missed when that fails.
func (t *workloadPods) shortfall(before *workloadPods) int {
	if t.perNode {
		return len(t.pending)
	}
	return max(t.wanted(before)-t.ready, len(t.pending))
}
