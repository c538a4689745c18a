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

// Trial is what preemption could do on one node.
type Trial struct {
	Node *framework.NodeInfo
	// Blocker says why the node is no candidate. It is nil for a candidate.
	Blocker *framework.Status
	// Victims come most important first.
	Victims []*framework.PodInfo
	// Violations counts the victims whose loss would break a budget, and Broken has those budgets.
	Violations int64
	Broken     []*policyv1.PodDisruptionBudget
}

// Strip makes imagined a copy of node without the pods that pod outranks. They are its Removed.
func Strip(imagined, node *framework.NodeInfo, pod *framework.PodInfo) {
	imagined.Imagine(node)
	for _, other := range slices.Backward(node.Pods) {
		if other.Priority < pod.Priority {
			imagined.RemovePod(other)
		}
	}
}

// trials tries node after node with the same memory.
type trials struct {
	attempt                framework.Attempt
	budgets                budgets
	noVictims              *framework.Status
	imagined               framework.NodeInfo
	protected, unprotected []*framework.PodInfo
}

// try removes every pod of lower priority and, if that is enough, puts back all that fit.
func (t *trials) try(node *framework.NodeInfo) Trial {
	trial, pod := Trial{Node: node, Blocker: t.noVictims}, t.attempt.Pod()
	if !slices.ContainsFunc(node.Pods, func(other *framework.PodInfo) bool { return other.Priority < pod.Priority }) {
		return trial
	}
	Strip(&t.imagined, node, pod)
	if trial.Blocker = t.attempt.Filter(&t.imagined); trial.Blocker != nil {
		return trial
	}
	t.protected, t.unprotected = t.protected[:0], append(t.unprotected[:0], t.imagined.Removed...)
	slices.SortFunc(t.unprotected, byImportance)
	breaks := t.budgets.spend(t.unprotected)
	if len(breaks) > 0 {
		t.unprotected = slices.DeleteFunc(t.unprotected, func(other *framework.PodInfo) bool {
			if breaks[other] != nil {
				t.protected = append(t.protected, other)
			}
			return breaks[other] != nil
		})
	}
	for _, pods := range [...][]*framework.PodInfo{t.protected, t.unprotected} {
		for _, other := range pods {
			if t.imagined.AddPod(other); t.attempt.Filter(&t.imagined) == nil {
				continue
			}
			t.imagined.RemovePod(other)
			if broken := breaks[other]; broken != nil {
				trial.Violations++
				trial.Broken = append(trial.Broken, broken...)
			}
		}
	}
	if len(t.imagined.Removed) == 0 {
		// Only an extender objects to this node, and evictions here would be blind.
		return Trial{Node: node, Blocker: t.noVictims}
	}
	trial.Victims = slices.Clone(t.imagined.Removed)
	slices.SortFunc(trial.Victims, byImportance)
	return trial
}

// byImportance puts higher priority first, and then the longer running.
func byImportance(a, b *framework.PodInfo) int {
	if c := cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(startOf(a), startOf(b))); c != 0 {
		return c
	}
	return cmp.Or(cmp.Compare(a.Pod.Namespace, b.Pod.Namespace), cmp.Compare(a.Pod.Name, b.Pod.Name))
}

// startOf is in whole seconds, as the API has it. A pod that has not started is the youngest.
func startOf(pod *framework.PodInfo) int64 {
	if start := pod.Pod.Status.StartTime; start != nil {
		return start.Unix()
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

// spend charges the pods to their budgets in turn, and returns those that overdraw one.
func (b *budgets) spend(pods []*framework.PodInfo) (breaks map[*framework.PodInfo][]*policyv1.PodDisruptionBudget) {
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
				breaks = map[*framework.PodInfo][]*policyv1.PodDisruptionBudget{}
			}
			if spent[budget.PodDisruptionBudget]++; spent[budget.PodDisruptionBudget] > budget.Status.DisruptionsAllowed {
				breaks[info] = append(breaks[info], budget.PodDisruptionBudget)
			}
		}
	}
	return breaks
}
