package twin

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/minicp-dev/minicp/controlplane/readiness"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/nodestate"
	"github.com/minicp-dev/minicp/scheduler/explain"
)

// Impact is what a change causes. It leaves out all that would be so without the change.
type Impact struct {
	// Harmed are the workloads that end with fewer Ready pods than they had and want, or with more pods Pending.
	Harmed []Harm `json:"harmed,omitempty"`
	// Replaced counts the pods that were deleted and have a Ready replacement.
	Replaced []PodCount `json:"replaced,omitempty"`
	// Placed counts the pods that were Pending, and have got a node.
	Placed      []PodCount   `json:"placed,omitempty"`
	Preemptions []Preemption `json:"preemptions,omitempty"`
	// Budgets are the PodDisruptionBudgets that are broken, for a while or for good, as NAMESPACE/NAME.
	Budgets []string `json:"brokenBudgets,omitempty"`
}

// PodCount is some pods of a workload.
type PodCount struct {
	Workload readiness.Ref `json:"workload"`
	Pods     int           `json:"pods"`
}

// Harm is a workload that a change leaves short of pods.
type Harm struct {
	Workload readiness.Ref `json:"workload"`
	// Pods is how many more it lacks than before.
	Pods        int `json:"pods"`
	Wanted      int `json:"wanted"`
	ReadyBefore int `json:"readyBefore"`
	Ready       int `json:"ready"`
	// Pending names its pods that have become Pending.
	Pending []string `json:"pending,omitempty"`
	Cause   Cause    `json:"cause"`
	Answer  string   `json:"answer"`
}

// Preemption is one pod's eviction of others.
type Preemption struct {
	Node      string        `json:"node"`
	Preemptor readiness.Ref `json:"preemptor"`
	Victims   []Victim      `json:"victims"`
}

// Victim is a pod that is preempted.
type Victim struct {
	explain.PodRef
	Workload readiness.Ref `json:"workload"`
}

// impact compares the cluster with how it was at the start of the experiment. If explained is set, it finds the cause of each harm.
func (s *simulation) impact(ctx context.Context, explained bool) (impact Impact, _ error) {
	after := s.summarize()
	for _, ref := range after.refs(s.before) {
		was, is := s.before.of(ref), after.of(ref)
		worse := is.shortfall(was) - was.shortfall(was)
		if worse > 0 {
			harm, err := s.harm(ctx, was, is, explained)
			if err != nil {
				return impact, err
			}
			impact.Harmed = append(impact.Harmed, harm)
		}
		if placed := was.unplaced(was) - is.unplaced(was); placed > 0 && len(was.pending) > 0 && is.wanted(was) >= was.wanted(was) {
			impact.Placed = append(impact.Placed, PodCount{ref, placed})
		}
		gone := 0
		for _, pod := range was.active {
			if now := s.pod(pod.Namespace, pod.Name); pod.Spec.NodeName != "" && (now == nil || now.UID != pod.UID || now.DeletionTimestamp != nil) {
				gone++
			}
		}
		if replaced := gone - max(worse, was.ready-is.ready, 0); replaced > 0 {
			impact.Replaced = append(impact.Replaced, PodCount{ref, replaced})
		}
	}

	records, err := s.scheduler.Preemptions(ctx)
	if err != nil {
		return impact, err
	}
	var victims []*corev1.Pod
	counted := sets.New[types.UID]()
	for _, record := range records {
		preemption := Preemption{Node: record.Node, Preemptor: readiness.Ref{Kind: "Pod", Namespace: record.Preemptor.Namespace, Name: record.Preemptor.Name}}
		if pod := s.everSeen(record.Preemptor.UID); pod != nil {
			preemption.Preemptor = s.workloadOf(pod)
		}
		for _, ref := range record.Victims {
			// A pod that is still stopping may be the victim of a second preemption.
			if pod := s.everSeen(ref.UID); pod != nil && !counted.Has(ref.UID) {
				counted.Insert(ref.UID)
				victims, preemption.Victims = append(victims, pod), append(preemption.Victims, Victim{ref, s.workloadOf(pod)})
			}
		}
		if preemption.Victims != nil {
			impact.Preemptions = append(impact.Preemptions, preemption)
		}
	}
	impact.Budgets = brokenBudgets(s.before.budgets, after.budgets, victims)
	return impact, nil
}

// brokenBudgets returns the budgets that end below their threshold and worse off, or that have lost more pods to
// preemption than they allowed.
func brokenBudgets(before, after []*policyv1.PodDisruptionBudget, victims []*corev1.Pod) (names []string) {
	was := map[types.UID]policyv1.PodDisruptionBudgetStatus{}
	for _, budget := range before {
		was[budget.UID] = budget.Status
	}
	for _, budget := range after {
		old, existed := was[budget.UID]
		preempted := len(slices.DeleteFunc(slices.Clone(victims), func(pod *corev1.Pod) bool { return !covers(budget, pod) }))
		if now := budget.Status; existed && (now.CurrentHealthy < min(now.DesiredHealthy, old.CurrentHealthy) || preempted > int(old.DisruptionsAllowed)) {
			names = append(names, kube.KeyOf(budget).String())
		}
	}
	return names
}

func covers(budget *policyv1.PodDisruptionBudget, pod *corev1.Pod) bool {
	return budget.Namespace == pod.Namespace && kube.Selector(budget.Spec.Selector).Matches(labels.Set(pod.Labels))
}

func (s *simulation) harm(ctx context.Context, was, is *workloadPods, explained bool) (h Harm, _ error) {
	h = Harm{Workload: is.ref, Pods: max(is.shortfall(was)-was.shortfall(was), 0), Wanted: is.wanted(was), ReadyBefore: was.ready, Ready: is.ready}
	known := sets.New[types.UID]()
	for _, pod := range was.pending {
		known.Insert(pod.UID)
	}
	var stranded *corev1.Pod
	for _, pod := range is.pending {
		if !known.Has(pod.UID) {
			stranded, h.Pending = cmp.Or(stranded, pod), append(h.Pending, pod.Name)
		}
	}
	onDeadNode := func(pod *corev1.Pod) bool {
		node := s.node(pod.Spec.NodeName)
		return node != nil && !nodestate.Ready(node)
	}
	switch stuck, kept := slices.IndexFunc(is.terminating, onDeadNode), slices.IndexFunc(is.active, onDeadNode); {
	case !explained:
	case stranded != nil:
		explanation, err := s.cluster.Explain(ctx, stranded.Namespace, stranded.Name)
		if err != nil {
			return h, err
		}
		h.Cause, h.Answer = s.judge(stranded, explanation).answer()
	case kept >= 0:
		h.Cause, h.Answer = NodeNotReady, fmt.Sprintf("%s is not evicted from %s: it tolerates the outage, or too many nodes are down for Kubernetes to evict",
			is.active[kept].Name, is.active[kept].Spec.NodeName)
	case is.ref.Kind == "Pod" && len(is.active) == 0:
		h.Cause, h.Answer = NoController, "it has no controller, so nothing replaces it"
	case stuck >= 0:
		h.Cause, h.Answer = NodeNotReady, fmt.Sprintf("%s stays Terminating on %s, and is not replaced until it is force-deleted or the node is removed",
			is.terminating[stuck].Name, is.terminating[stuck].Spec.NodeName)
	case is.object == nil:
		h.Cause, h.Answer = Cause(readiness.CreateRefused), "its pods are not replaced"
	default:
		d, err := s.readiness.Explain(ctx, is.ref)
		if err != nil {
			return h, err
		}
		h.Cause, h.Answer = answerOf(d)
	}
	return h, nil
}
