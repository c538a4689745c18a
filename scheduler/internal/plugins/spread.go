package plugins

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/cache"
)

// PodTopologySpread spreads matching pods over zones, nodes and other topology domains.
type PodTopologySpread struct {
	Cache *cache.Cache
	// Defaults apply to a pod without constraints. Their selector comes from DefaultSelector.
	Defaults []corev1.TopologySpreadConstraint
	// SystemDefaults lets a node that lacks one of the Defaults' labels score by the others.
	SystemDefaults  bool
	DefaultSelector func(*corev1.Pod) *metav1.LabelSelector

	sums []float64
	seen []bool
}

// SystemSpread returns the constraints that Kubernetes has built in.
func SystemSpread() []corev1.TopologySpreadConstraint {
	return []corev1.TopologySpreadConstraint{
		{TopologyKey: corev1.LabelHostname, MaxSkew: 3, WhenUnsatisfiable: corev1.ScheduleAnyway},
		{TopologyKey: corev1.LabelTopologyZone, MaxSkew: 5, WhenUnsatisfiable: corev1.ScheduleAnyway},
	}
}

// Name implements framework.Plugin.
func (*PodTopologySpread) Name() string { return "PodTopologySpread" }

type spread struct {
	*cache.DomainCounts
	selection           *cache.Selection
	maxSkew, minDomains int32
	// self is 1 if the pod matches its own selector.
	self int32
}

func (p *PodTopologySpread) constraints(pod *corev1.Pod, action corev1.UnsatisfiableConstraintAction) (chosen []corev1.TopologySpreadConstraint) {
	all, own := pod.Spec.TopologySpreadConstraints, true
	if len(all) == 0 {
		all, own = p.Defaults, false
	}
	var selector *metav1.LabelSelector
	for _, constraint := range all {
		if constraint.WhenUnsatisfiable != action {
			continue
		}
		if !own {
			if selector == nil {
				if selector = p.DefaultSelector(pod); selector == nil {
					return nil
				}
			}
			constraint.LabelSelector = selector
		}
		chosen = append(chosen, constraint)
	}
	return chosen
}

func (p *PodTopologySpread) spreads(pod *corev1.Pod, constraints []corev1.TopologySpreadConstraint, needAllKeys bool) []spread {
	var keys []string
	if needAllKeys && len(constraints) > 1 {
		for _, constraint := range constraints {
			keys = append(keys, constraint.TopologyKey)
		}
	}
	spreads := make([]spread, len(constraints))
	for i := range constraints {
		constraint := &constraints[i]
		query := cache.Query{Scope: cache.Scope{Names: []string{pod.Namespace}}, Selector: selectorOf(constraint, pod), SkipTerminating: true}
		selection := p.Cache.Select(query)
		s := spread{maxSkew: constraint.MaxSkew, minDomains: ptr.Deref(constraint.MinDomains, 1)}
		if selection.Parsed.Matches(labels.Set(pod.Labels)) {
			s.self = 1
		}
		if selection.Parsed.Empty() {
			// As in Kubernetes, an empty selector counts no assigned pod.
			query.Selector = nil
			selection = p.Cache.Select(query)
		}
		s.selection, s.DomainCounts = selection, selection.DomainCounts(p.topology(pod, constraint, keys))
		spreads[i] = s
	}
	return spreads
}

func selectorOf(constraint *corev1.TopologySpreadConstraint, pod *corev1.Pod) *metav1.LabelSelector {
	if constraint.LabelSelector == nil || len(constraint.MatchLabelKeys) == 0 {
		return constraint.LabelSelector
	}
	selector := constraint.LabelSelector.DeepCopy()
	for _, key := range constraint.MatchLabelKeys {
		merged := slices.ContainsFunc(selector.MatchExpressions, func(r metav1.LabelSelectorRequirement) bool { return r.Key == key })
		if value, ok := pod.Labels[key]; ok && !merged {
			selector.MatchExpressions = append(selector.MatchExpressions,
				metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpIn, Values: []string{value}})
		}
	}
	return selector
}

// topology makes eligible the nodes that have all the keys and meet the constraint's inclusion policies.
func (p *PodTopologySpread) topology(pod *corev1.Pod, constraint *corev1.TopologySpreadConstraint, keys []string) *cache.Topology {
	required := nodeAffinityOf(pod).RequiredDuringSchedulingIgnoredDuringExecution
	byAffinity := ptr.Deref(constraint.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor) == corev1.NodeInclusionPolicyHonor &&
		(required != nil || len(pod.Spec.NodeSelector) > 0)
	byTaints := ptr.Deref(constraint.NodeTaintsPolicy, corev1.NodeInclusionPolicyIgnore) == corev1.NodeInclusionPolicyHonor
	var name []byte
	for _, key := range keys {
		name = cache.AppendString(append(name, 'k'), key)
	}
	if byAffinity {
		name = cache.AppendLabels(append(name, 'a'), pod.Spec.NodeSelector)
		name = cache.AppendMessage(name, &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required})
	}
	if byTaints {
		name = cache.AppendMessage(append(name, 't'), &corev1.PodSpec{Tolerations: pod.Spec.Tolerations})
	}
	var affinity *nodeaffinity.RequiredNodeAffinity
	return p.Cache.Topology(constraint.TopologyKey, string(name), func(node *corev1.Node) bool {
		if byTaints && hasUntoleratedTaint(node, pod) || slices.ContainsFunc(keys, func(key string) bool { return !labels.Set(node.Labels).Has(key) }) {
			return false
		}
		if !byAffinity {
			return true
		}
		if affinity == nil {
			affinity = new(nodeaffinity.GetRequiredNodeAffinity(pod))
		}
		matches, _ := affinity.Match(node)
		return matches
	})
}

type spreadFilter struct {
	spreads            []spread
	skewed, unlabelled *framework.Status
	responsiblePods    responsiblePods
}

// PreFilter implements framework.FilterPlugin.
func (p *PodTopologySpread) PreFilter(pod *framework.PodInfo, _ framework.Snapshot) (framework.Filter, *framework.Status) {
	constraints := p.constraints(pod.Pod, corev1.DoNotSchedule)
	if len(constraints) == 0 {
		return nil, nil
	}
	const reason = "node(s) didn't match pod topology spread constraints"
	return &spreadFilter{
		spreads: p.spreads(pod.Pod, constraints, true),
		skewed:  framework.Unschedulable(reason), unlabelled: framework.Unresolvable(reason + " (missing required label)"),
	}, nil
}

// measure returns the count in the node's domain, and the global minimum.
func (s *spread) measure(node *framework.NodeInfo, domain int32) (count, minimum int32) {
	var delta int32
	if node.Generation == 0 && s.Eligible(node) {
		delta = s.selection.Delta(node)
	}
	if s.EligibleDomains >= int(s.minDomains) {
		minimum = s.Min(domain, delta)
	}
	return s.In[domain] + delta, minimum
}

func (f *spreadFilter) Filter(node *framework.NodeInfo) *framework.Status {
	for i := range f.spreads {
		s := &f.spreads[i]
		domain := s.Domain(node)
		if domain == cache.NoDomain {
			return f.unlabelled
		}
		if count, minimum := s.measure(node, domain); count+s.self-minimum > s.maxSkew {
			return f.skewed
		}
	}
	return nil
}

func (f *spreadFilter) Describe(node *framework.NodeInfo) (string, []*framework.PodInfo) {
	var facts []string
	var pods []*framework.PodInfo
	for i := range f.spreads {
		s := &f.spreads[i]
		domain := s.Domain(node)
		if domain == cache.NoDomain {
			facts = append(facts, "the node has no label "+s.Key)
			continue
		}
		count, minimum := s.measure(node, domain)
		if count+s.self-minimum <= s.maxSkew {
			continue
		}
		against := fmt.Sprintf("the emptiest domain has %d", minimum)
		if s.EligibleDomains < int(s.minDomains) {
			against = fmt.Sprintf("only %d of minDomains %d exist", s.EligibleDomains, s.minDomains)
		}
		facts = append(facts, fmt.Sprintf("%s has %d of the pods %s and %s: the skew would be %d, maxSkew is %d",
			domainOf(s.Topology, node), count, matching(s.selection.Parsed), against, count+s.self-minimum, s.maxSkew))
		pods = append(pods, f.responsiblePods.in(s.DomainCounts, node, s.selection.Contains)...)
	}
	return strings.Join(facts, "; "), pods
}

func (f *spreadFilter) AppendGroupKey(key []byte) []byte {
	for _, s := range f.spreads {
		key = fmt.Appendf(key, "%q %q %q %d %d %d;", s.selection.Key(), s.Key, s.Name, s.maxSkew, s.minDomains, s.self)
	}
	return key
}

func (f *spreadFilter) CouldHelp(change framework.Change) bool {
	if _, isNode := change.Latest().(*corev1.Node); isNode {
		return topologyChanged(change)
	}
	old, _ := change.Old.(*corev1.Pod)
	pod, _ := change.New.(*corev1.Pod)
	return slices.ContainsFunc(f.spreads, func(s spread) bool { return selected(s.selection, old) != selected(s.selection, pod) })
}

func selected(selection *cache.Selection, pod *corev1.Pod) bool {
	return pod != nil && selection.Matches(pod)
}

// topologyChanged reports whether a node came, went, or changed its labels or taints.
func topologyChanged(change framework.Change) bool {
	old, _ := change.Old.(*corev1.Node)
	node, _ := change.New.(*corev1.Node)
	return old == nil || node == nil || !maps.Equal(old.Labels, node.Labels) || !cache.SameTaints(old, node)
}

// SkipsScore implements engine.ScoreSkipper.
func (p *PodTopologySpread) SkipsScore(pod *framework.PodInfo) bool {
	if len(pod.Pod.Spec.TopologySpreadConstraints) == 0 {
		// Leave the other cases to Score, to avoid computing the default selector twice.
		return len(p.Defaults) == 0 || len(pod.Pod.Labels) == 0
	}
	return !slices.ContainsFunc(pod.Pod.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable == corev1.ScheduleAnyway
	})
}

// Score prefers the domains with the fewest such pods. A label with many values weighs more.
func (p *PodTopologySpread) Score(pod *framework.PodInfo, _ framework.Snapshot, nodes []*framework.NodeInfo, scores []int64) {
	constraints := p.constraints(pod.Pod, corev1.ScheduleAnyway)
	if len(constraints) == 0 {
		return
	}
	const ignored = -1
	needAllKeys := len(pod.Pod.Spec.TopologySpreadConstraints) > 0 || !p.SystemDefaults
	spreads := p.spreads(pod.Pod, constraints, needAllKeys)
	for i := 0; needAllKeys && i < len(spreads); i++ {
		for j, node := range nodes {
			if spreads[i].Domain(node) == cache.NoDomain {
				scores[j] = ignored
			}
		}
	}
	p.sums = slices.Grow(p.sums[:0], len(nodes))[:len(nodes)]
	sums := p.sums
	clear(sums)
	for _, s := range spreads {
		weight, floor := math.Log(float64(p.domainsAmong(s.Topology, nodes, scores)+2)), float64(s.maxSkew-1)
		for j, node := range nodes {
			if domain := s.Domain(node); domain != cache.NoDomain {
				sums[j] += float64(s.In[domain])*weight + floor
			}
		}
	}
	low, high := int64(math.MaxInt64), int64(0)
	for j, sum := range sums {
		if scores[j] != ignored {
			scores[j] = int64(sum + 0.5)
			low, high = min(low, scores[j]), max(high, scores[j])
		}
	}
	for j, raw := range scores {
		switch raw {
		case ignored:
			scores[j] = 0
		case low:
			scores[j] = framework.MaxScore
		default:
			// Exact for such small numbers, and several times quicker than an integer division.
			scores[j] = int64(float64(framework.MaxScore*(high+low-raw)) / float64(high))
		}
	}
}

// domainsAmong counts the domains of the nodes whose score is not yet negative.
func (p *PodTopologySpread) domainsAmong(topology *cache.Topology, nodes []*framework.NodeInfo, scores []int64) (count int) {
	if topology.Key == corev1.LabelHostname {
		for _, score := range scores {
			if score >= 0 {
				count++
			}
		}
		return count
	}
	p.seen = slices.Grow(p.seen[:0], len(topology.Values)+1)[:len(topology.Values)+1]
	clear(p.seen)
	for j, node := range nodes {
		if at := topology.Domain(node) + 1; scores[j] >= 0 && !p.seen[at] {
			p.seen[at] = true
			count++
		}
	}
	return count
}
