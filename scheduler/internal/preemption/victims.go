package preemption

import (
	"cmp"
	"math"
	"slices"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/scheduler/framework"
)

// DryRun is the result of simulating preemption on one node.
type DryRun struct {
	Node *framework.NodeInfo
	// Status says why the node is no candidate. It is nil for a candidate.
	Status *framework.Status
	// Victims come most important first.
	Victims []*framework.PodInfo
	// Violations counts the victims whose eviction would violate a PodDisruptionBudget. Violated has those budgets.
	Violations int64
	Violated   []*policyv1.PodDisruptionBudget
}

// RemoveLowerPriority makes simulated a copy of node without the pods of lower priority than pod. They end up in
// simulated.Removed.
func RemoveLowerPriority(simulated, node *framework.NodeInfo, pod *framework.PodInfo) {
	simulated.Imagine(node)
	for _, other := range slices.Backward(node.Pods) {
		if other.Priority < pod.Priority {
			simulated.RemovePod(other)
		}
	}
}

// dryRunner simulates preemption on one node after another, reusing its buffers.
type dryRunner struct {
	attempt                 framework.Attempt
	budgets                 budgets
	noVictims               *framework.Status
	simulated               framework.NodeInfo
	violating, nonViolating []*framework.PodInfo
}

// selectVictims removes every lower-priority pod. If the preemptor then fits, it reprieves as many as it can:
// first those that a PodDisruptionBudget protects, then the rest, each in order of priority.
//
// For example, a pod with priority 100 needs 3 CPUs, and a node with 6 CPUs has:
//
//	db     priority 50  2 CPUs
//	web    priority 20  2 CPUs  protected by a budget
//	batch  priority 10  1 CPU
//
// Without all three, 3 CPUs are left over. web is reprieved, which leaves 1. db does not fit in that, so it is a
// victim. batch fits and is reprieved. The only victim is db, although it has the highest priority.
func (t *dryRunner) selectVictims(node *framework.NodeInfo) DryRun {
	result, pod := DryRun{Node: node, Status: t.noVictims}, t.attempt.Pod()
	if !slices.ContainsFunc(node.Pods, func(other *framework.PodInfo) bool { return other.Priority < pod.Priority }) {
		return result
	}
	RemoveLowerPriority(&t.simulated, node, pod)
	if result.Status = t.attempt.Filter(&t.simulated); result.Status != nil {
		return result
	}
	t.violating, t.nonViolating = t.violating[:0], append(t.nonViolating[:0], t.simulated.Removed...)
	slices.SortFunc(t.nonViolating, byImportance)
	violations := t.budgets.violations(t.nonViolating)
	if len(violations) > 0 {
		t.nonViolating = slices.DeleteFunc(t.nonViolating, func(other *framework.PodInfo) bool {
			if violations[other] != nil {
				t.violating = append(t.violating, other)
			}
			return violations[other] != nil
		})
	}
	for _, pods := range [...][]*framework.PodInfo{t.violating, t.nonViolating} {
		for _, other := range pods {
			if t.simulated.AddPod(other); t.attempt.Filter(&t.simulated) == nil {
				continue
			}
			t.simulated.RemovePod(other)
			if violated := violations[other]; violated != nil {
				result.Violations++
				result.Violated = append(result.Violated, violated...)
			}
		}
	}
	if len(t.simulated.Removed) == 0 {
		// Only an extender rejects this node, and there is no way to know which pods it wants removed.
		return DryRun{Node: node, Status: t.noVictims}
	}
	result.Victims = slices.Clone(t.simulated.Removed)
	slices.SortFunc(result.Victims, byImportance)
	return result
}

// byImportance puts higher priority first, and then the longer running.
func byImportance(a, b *framework.PodInfo) int {
	if c := cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(startOf(a), startOf(b))); c != 0 {
		return c
	}
	return cmp.Or(cmp.Compare(a.Pod.Namespace, b.Pod.Namespace), cmp.Compare(a.Pod.Name, b.Pod.Name))
}

// startOf orders pods by their start. The API has that in whole seconds, so whether two pods tie is chance, unless their
// sequence numbers decide. A pod that has not started is the youngest.
func startOf(pod *framework.PodInfo) int64 {
	if start := pod.Pod.Status.StartTime; start != nil {
		return start.Unix()<<24 + pod.Sequence
	}
	return math.MaxInt64
}

// budgets parses a namespace's disruption budgets when it first needs them.
type budgets struct {
	list        func(namespace string) []*policyv1.PodDisruptionBudget
	byNamespace map[string][]budget
}

type budget struct {
	*policyv1.PodDisruptionBudget
	selector labels.Selector
}

func (b *budgets) in(namespace string) []budget {
	parsed, known := b.byNamespace[namespace]
	if !known {
		for _, pdb := range b.list(namespace) {
			if selector := kube.Selector(pdb.Spec.Selector); !selector.Empty() {
				parsed = append(parsed, budget{pdb, selector})
			}
		}
		b.byNamespace[namespace] = parsed
	}
	return parsed
}

// violations charges the pods to their budgets in order, and returns the pods that exceed disruptionsAllowed.
func (b *budgets) violations(pods []*framework.PodInfo) (violations map[*framework.PodInfo][]*policyv1.PodDisruptionBudget) {
	var spent map[*policyv1.PodDisruptionBudget]int32
	for _, info := range pods {
		pod := info.Pod
		if len(pod.Labels) == 0 {
			continue
		}
		for _, budget := range b.in(pod.Namespace) {
			if _, charged := budget.Status.DisruptedPods[pod.Name]; charged || !budget.selector.Matches(labels.Set(pod.Labels)) {
				continue
			}
			if spent == nil {
				spent = map[*policyv1.PodDisruptionBudget]int32{}
				violations = map[*framework.PodInfo][]*policyv1.PodDisruptionBudget{}
			}
			if spent[budget.PodDisruptionBudget]++; spent[budget.PodDisruptionBudget] > budget.Status.DisruptionsAllowed {
				violations[info] = append(violations[info], budget.PodDisruptionBudget)
			}
		}
	}
	return violations
}
