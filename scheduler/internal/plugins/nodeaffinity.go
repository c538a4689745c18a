package plugins

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/minicp-dev/minicp/scheduler/framework"
)

// NodeAffinity applies node selectors and node affinity.
type NodeAffinity struct {
	nodeLocal
	// Added applies to every pod of the profile, besides its own.
	Added corev1.NodeAffinity
}

// Name implements framework.Plugin.
func (NodeAffinity) Name() string { return "NodeAffinity" }

type nodeAffinityFilter struct {
	selector             map[string]string
	own, added           *corev1.NodeSelector
	required             nodeaffinity.RequiredNodeAffinity
	enforced             *nodeaffinity.LazyErrorNodeSelector
	unmet, enforcedUnmet *framework.Status
}

// PreFilter implements framework.FilterPlugin.
func (p NodeAffinity) PreFilter(pod *framework.PodInfo, _ framework.Snapshot) (framework.Filter, *framework.Status) {
	f := &nodeAffinityFilter{
		selector: pod.Pod.Spec.NodeSelector,
		own:      nodeAffinityOf(pod.Pod).RequiredDuringSchedulingIgnoredDuringExecution,
		added:    p.Added.RequiredDuringSchedulingIgnoredDuringExecution,
	}
	if len(f.selector) == 0 && f.own == nil && f.added == nil {
		return nil, nil
	}
	f.required = nodeaffinity.GetRequiredNodeAffinity(pod.Pod)
	f.unmet = framework.Unresolvable("node(s) didn't match Pod's node affinity/selector")
	if f.added != nil {
		f.enforced = nodeaffinity.NewLazyErrorNodeSelector(f.added)
		f.enforcedUnmet = framework.Unresolvable("node(s) didn't match scheduler-enforced node affinity")
	}
	if names, restricted := f.NodeNames(); restricted && len(names) == 0 {
		return f, framework.Unresolvable("pod affinity terms conflict")
	}
	return f, nil
}

func nodeAffinityOf(pod *corev1.Pod) corev1.NodeAffinity {
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		return *affinity.NodeAffinity
	}
	return corev1.NodeAffinity{}
}

// Filter ignores match errors, which only mean that an invalid term matches no node.
func (f *nodeAffinityFilter) Filter(node *framework.NodeInfo) *framework.Status {
	if f.enforced != nil {
		if matches, _ := f.enforced.Match(node.Node); !matches {
			return f.enforcedUnmet
		}
	}
	if matches, _ := f.required.Match(node.Node); !matches {
		return f.unmet
	}
	return nil
}

// NodeNames implements engine.PreFilterResult. It skips the search for pods that name their node, as a DaemonSet's
// do.
func (f *nodeAffinityFilter) NodeNames() ([]string, bool) {
	if f.own == nil || len(f.own.NodeSelectorTerms) == 0 {
		return nil, false
	}
	all := sets.New[string]()
	for _, term := range f.own.NodeSelectorTerms {
		var names sets.Set[string]
		for _, field := range term.MatchFields {
			switch {
			case field.Key != metav1.ObjectNameField || field.Operator != corev1.NodeSelectorOpIn:
			case names == nil:
				names = sets.New(field.Values...)
			default:
				names = names.Intersection(sets.New(field.Values...))
			}
		}
		if names == nil {
			return nil, false
		}
		all = all.Union(names)
	}
	return sets.List(all), true
}

func (f *nodeAffinityFilter) Describe(node *framework.NodeInfo) (string, []*framework.PodInfo) {
	var unmet []string
	for _, key := range slices.Sorted(maps.Keys(f.selector)) {
		if value, ok := node.Node.Labels[key]; !ok || value != f.selector[key] {
			unmet = append(unmet, fmt.Sprintf("nodeSelector wants %s=%s%s", key, f.selector[key], nodeHas(node.Node, key)))
		}
	}
	if wants := UnmetTerms(f.own, node.Node); wants != "" {
		unmet = append(unmet, "node affinity wants "+wants)
	}
	if wants := UnmetTerms(f.added, node.Node); wants != "" {
		unmet = append(unmet, "the scheduler's profile wants "+wants)
	}
	return strings.Join(unmet, "; "), nil
}

// nodeHas describes a node's label. It omits the node's own name, so that similar nodes are grouped.
func nodeHas(node *corev1.Node, key string) string {
	switch value, ok := node.Labels[key]; {
	case !ok:
		return " (the node has no such label)"
	case value == node.Name:
		return ""
	default:
		return " (the node has " + value + ")"
	}
}

// UnmetTerms describes the requirements that a node does not meet. It is empty if the node matches.
func UnmetTerms(selector *corev1.NodeSelector, node *corev1.Node) string {
	matches := func(terms ...corev1.NodeSelectorTerm) bool {
		ok, _ := nodeaffinity.NewLazyErrorNodeSelector(&corev1.NodeSelector{NodeSelectorTerms: terms}).Match(node)
		return ok
	}
	if selector == nil || matches(selector.NodeSelectorTerms...) {
		return ""
	}
	format := func(r corev1.NodeSelectorRequirement) string {
		if len(r.Values) == 0 {
			return fmt.Sprintf("%s %s", r.Key, r.Operator)
		}
		return fmt.Sprintf("%s %s [%s]", r.Key, r.Operator, strings.Join(r.Values, ", "))
	}
	var terms []string
	for _, term := range selector.NodeSelectorTerms {
		var unmet []string
		for i, r := range term.MatchExpressions {
			if !matches(corev1.NodeSelectorTerm{MatchExpressions: term.MatchExpressions[i : i+1]}) {
				unmet = append(unmet, format(r)+nodeHas(node, r.Key))
			}
		}
		for i, r := range term.MatchFields {
			if !matches(corev1.NodeSelectorTerm{MatchFields: term.MatchFields[i : i+1]}) {
				unmet = append(unmet, format(r))
			}
		}
		terms = append(terms, cmp.Or(strings.Join(unmet, " and "), "an empty term, which matches no node"))
	}
	return cmp.Or(strings.Join(terms, ", or "), "one of no terms")
}

// RawScore sums the weights of the preferred terms that a node meets.
func (p NodeAffinity) RawScore(pod *framework.PodInfo) func(*framework.NodeInfo) int64 {
	terms := slices.Concat(nodeAffinityOf(pod.Pod).PreferredDuringSchedulingIgnoredDuringExecution, p.Added.PreferredDuringSchedulingIgnoredDuringExecution)
	var parsed []*nodeaffinity.PreferredSchedulingTerms
	for i := range terms {
		if term, err := nodeaffinity.NewPreferredSchedulingTerms(terms[i : i+1]); err == nil {
			parsed = append(parsed, term)
		}
	}
	if len(parsed) == 0 {
		return nil
	}
	return func(node *framework.NodeInfo) (sum int64) {
		for _, term := range parsed {
			sum += term.Score(node.Node)
		}
		return sum
	}
}

// Normalize implements engine.Normalizer.
func (NodeAffinity) Normalize(scores []int64) { scaleToMax(scores) }
