package plugins

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/cache"
	"github.com/minicp-dev/minicp/scheduler/internal/queue"
)

// InterPodAffinity implements pod affinity and anti-affinity.
type InterPodAffinity struct {
	Cache      *cache.Cache
	Namespaces informer.Cache[*corev1.Namespace]
	// HardWeight is what an assigned pod's required affinity adds to the score of a pod that it matches.
	HardWeight int32
	// IgnoreOthers scores only pods that have preferences of their own.
	IgnoreOthers bool
}

// Name implements framework.Plugin.
func (*InterPodAffinity) Name() string { return "InterPodAffinity" }

func (p *InterPodAffinity) namespaceLabels(pod *corev1.Pod) labels.Set {
	if namespace := p.Namespaces.Get("", pod.Namespace); namespace != nil {
		return namespace.Labels
	}
	return nil
}

func (p *InterPodAffinity) scopeOf(rule cache.Rule) cache.Scope {
	if rule.NamespaceSelector == nil {
		return cache.Scope{Names: rule.Named()}
	}
	selector := kube.Selector(rule.NamespaceSelector)
	if selector.Empty() {
		return cache.Scope{All: true}
	}
	names := rule.Named()
	for _, namespace := range p.Namespaces.List() {
		if selector.Matches(labels.Set(namespace.Labels)) {
			names = append(names, namespace.Name)
		}
	}
	slices.Sort(names)
	return cache.Scope{Names: slices.Compact(names)}
}

// selectAll selects the pods that every one of the rules matches.
func (p *InterPodAffinity) selectAll(rules ...cache.Rule) *cache.Selection {
	query := cache.Query{Scope: p.scopeOf(rules[0]), Selector: rules[0].LabelSelector}
	for _, rule := range rules[1:] {
		if scope := p.scopeOf(rule); query.All {
			query.Scope = scope
		} else {
			query.Names = slices.DeleteFunc(query.Names, func(name string) bool { return !scope.Has(name) })
		}
		query.Selector = both(query.Selector, rule.LabelSelector)
	}
	return p.Cache.Select(query)
}

func both(a, b *metav1.LabelSelector) *metav1.LabelSelector {
	if a == nil || b == nil {
		return nil
	}
	merged := &metav1.LabelSelector{MatchLabels: a.MatchLabels, MatchExpressions: slices.Concat(a.MatchExpressions, b.MatchExpressions)}
	for _, key := range slices.Sorted(maps.Keys(b.MatchLabels)) {
		merged.MatchExpressions = append(merged.MatchExpressions,
			metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpIn, Values: []string{b.MatchLabels[key]}})
	}
	return merged
}

func (p *InterPodAffinity) counts(set *cache.PodSet, key string) *cache.DomainCounts {
	return set.DomainCounts(p.Cache.Topology(key, "", nil))
}

type antiAffinity struct {
	*cache.DomainCounts
	pods *cache.Selection
}

type existingAntiAffinity struct {
	*cache.DomainCounts
	term *cache.Term
}

type affinityFilter struct {
	pod       *corev1.Pod
	namespace labels.Set
	// affinity selects the pods that match all required affinity terms. Each term's domain must have one.
	affinity       *cache.Selection
	affinityCounts []*cache.DomainCounts
	// matchesSelf is set if the pod matches its own terms. It may then be scheduled as the first of its kind.
	matchesSelf          bool
	antiAffinity         []antiAffinity
	existingAntiAffinity []existingAntiAffinity
	// nominatedTopologyKeys caches antiAffinityKeys for each nominated pod.
	nominatedTopologyKeys map[*framework.PodInfo][]string

	affinityMismatch, antiAffinityMismatch, existingAntiAffinityMismatch *framework.Status
	responsiblePods                                                      responsiblePods
}

// PreFilter implements framework.FilterPlugin.
func (p *InterPodAffinity) PreFilter(info *framework.PodInfo, _ framework.Snapshot) (framework.Filter, *framework.Status) {
	pod := info.Pod
	if pod.Spec.Affinity == nil && !p.Cache.HasTerms() && !p.Cache.NominatedHaveAntiAffinity() {
		return nil, nil
	}
	f := &affinityFilter{pod: pod, namespace: p.namespaceLabels(pod)}
	var required []cache.Rule
	for rule := range cache.RulesOf(pod) {
		if rule.IsRequiredAntiAffinity() {
			pods := p.selectAll(rule)
			f.antiAffinity = append(f.antiAffinity, antiAffinity{p.counts(&pods.PodSet, rule.TopologyKey), pods})
		} else if rule.Weight == 0 {
			required = append(required, rule)
		}
	}
	if len(required) > 0 {
		f.affinity = p.selectAll(required...)
		f.matchesSelf = f.affinity.Matches(pod)
		for _, rule := range required {
			f.affinityCounts = append(f.affinityCounts, p.counts(&f.affinity.PodSet, rule.TopologyKey))
		}
	}
	for _, term := range p.Cache.TermsMatching(pod, f.namespace) {
		if term.IsRequiredAntiAffinity() {
			f.existingAntiAffinity = append(f.existingAntiAffinity, existingAntiAffinity{p.counts(&term.PodSet, term.TopologyKey), term})
		}
	}
	if f.affinity == nil && f.antiAffinity == nil && f.existingAntiAffinity == nil && !p.Cache.NominatedHaveAntiAffinity() {
		return nil, nil
	}
	f.affinityMismatch = framework.Unresolvable("node(s) didn't match pod affinity rules")
	f.antiAffinityMismatch = framework.Unschedulable("node(s) didn't match pod anti-affinity rules")
	f.existingAntiAffinityMismatch = framework.Unschedulable("node(s) didn't satisfy existing pods anti-affinity rules")
	return f, nil
}

func (f *affinityFilter) Filter(node *framework.NodeInfo) *framework.Status {
	if f.affinity != nil && !f.satisfiesAffinity(node) {
		return f.affinityMismatch
	}
	for _, a := range f.antiAffinity {
		if a.present(node) {
			return f.antiAffinityMismatch
		}
	}
	for _, r := range f.existingAntiAffinity {
		if r.present(node) {
			return f.existingAntiAffinityMismatch
		}
	}
	for _, other := range node.Added {
		if f.rejectedByNominated(other, node) {
			return f.existingAntiAffinityMismatch
		}
	}
	return nil
}

func (f *affinityFilter) satisfiesAffinity(node *framework.NodeInfo) bool {
	delta := f.affinity.Delta(node)
	everywhere, anywhere := true, false
	for _, counts := range f.affinityCounts {
		domain := counts.Domain(node)
		if domain == cache.NoDomain {
			return false
		}
		everywhere = everywhere && counts.In[domain]+delta > 0
		anywhere = anywhere || counts.Total+delta > 0
	}
	return everywhere || f.matchesSelf && !anywhere
}

func (a antiAffinity) present(node *framework.NodeInfo) bool {
	domain := a.Domain(node)
	if domain == cache.NoDomain {
		return false
	}
	if node.Generation != 0 {
		return a.In[domain] > 0
	}
	return a.In[domain]+a.pods.Delta(node) > 0
}

func (r existingAntiAffinity) present(node *framework.NodeInfo) bool {
	domain := r.Domain(node)
	if domain == cache.NoDomain {
		return false
	}
	count := r.In[domain]
	for _, other := range node.Removed {
		if r.term.HeldBy(other) {
			count--
		}
	}
	return count > 0
}

// rejectedByNominated checks the anti-affinity of a pod that was added to a hypothetical node, and so is in no
// DomainCounts.
func (f *affinityFilter) rejectedByNominated(other *framework.PodInfo, node *framework.NodeInfo) bool {
	if other.Pod.Spec.Affinity == nil {
		return false
	}
	keys, known := f.nominatedTopologyKeys[other]
	if !known {
		if keys = f.antiAffinityKeys(other.Pod); f.nominatedTopologyKeys == nil {
			f.nominatedTopologyKeys = map[*framework.PodInfo][]string{}
		}
		f.nominatedTopologyKeys[other] = keys
	}
	return slices.ContainsFunc(keys, labels.Set(node.Node.Labels).Has)
}

// antiAffinityKeys returns the topology keys of another pod's required anti-affinity terms that match this pod.
func (f *affinityFilter) antiAffinityKeys(other *corev1.Pod) (keys []string) {
	if other == nil {
		return nil
	}
	for rule := range cache.RulesOf(other) {
		if rule.IsRequiredAntiAffinity() && rule.Matches(f.pod, f.namespace) {
			keys = append(keys, rule.TopologyKey)
		}
	}
	return keys
}

func (f *affinityFilter) Describe(node *framework.NodeInfo) (string, []*framework.PodInfo) {
	var facts []string
	var pods []*framework.PodInfo
	if f.affinity != nil && !f.satisfiesAffinity(node) {
		for _, counts := range f.affinityCounts {
			if domain := counts.Domain(node); domain == cache.NoDomain {
				facts = append(facts, "affinity needs the label "+counts.Key+", which the node lacks")
			} else if counts.In[domain]+f.affinity.Delta(node) <= 0 {
				facts = append(facts, fmt.Sprintf("affinity wants a pod %s, and %s has none", matching(f.affinity.Parsed), domainOf(counts.Topology, node)))
			}
		}
	}
	for _, a := range f.antiAffinity {
		if a.present(node) {
			facts = append(facts, fmt.Sprintf("anti-affinity avoids pods %s, which %s has", matching(a.pods.Parsed), domainOf(a.Topology, node)))
			pods = append(pods, f.responsiblePods.in(a.DomainCounts, node, a.pods.Contains)...)
		}
	}
	own := len(facts)
	for _, r := range f.existingAntiAffinity {
		if r.present(node) {
			facts = append(facts, fmt.Sprintf("%s has pods whose anti-affinity avoids this one", domainOf(r.Topology, node)))
			pods = append(pods, f.responsiblePods.in(r.DomainCounts, node, r.term.HeldBy)...)
		}
	}
	slices.Sort(facts[own:])
	if nominated := SelectSorted(node.Added, func(other *framework.PodInfo) bool { return f.rejectedByNominated(other, node) }); len(nominated) > 0 {
		facts = append(facts, "a pod nominated to the node avoids this one")
		pods = append(pods, nominated...)
	}
	return strings.Join(slices.Compact(facts), "; "), pods
}

// AppendGroupKey omits the pod's labels where it can, because each pod of a StatefulSet has different ones.
func (f *affinityFilter) AppendGroupKey(key []byte) []byte {
	key = fmt.Appendf(key, "%q %t", f.pod.Namespace, f.matchesSelf)
	key = cache.AppendMessage(key, f.pod.Spec.Affinity)
	for _, r := range f.existingAntiAffinity {
		key = cache.AppendString(append(key, 'r'), r.term.Key())
	}
	if f.nominatedTopologyKeys != nil {
		key = cache.AppendLabels(append(key, 'l'), f.pod.Labels)
	}
	return key
}

func (f *affinityFilter) EventsToRegister() queue.EventKind {
	if f.affinity == nil {
		return queue.AnyEvent &^ queue.PodAdded
	}
	return queue.AnyEvent
}

func (f *affinityFilter) CouldHelp(change framework.Change) bool {
	switch change.Latest().(type) {
	case *corev1.Node:
		return change.Old == nil || change.New == nil || !maps.Equal(change.Old.GetLabels(), change.New.GetLabels())
	case *corev1.Namespace:
		return true
	}
	old, _ := change.Old.(*corev1.Pod)
	pod, _ := change.New.(*corev1.Pod)
	if f.affinity != nil {
		if was, is := selected(f.affinity, old), selected(f.affinity, pod); is && !was || was && !is && f.matchesSelf {
			return true
		}
	}
	return slices.ContainsFunc(f.antiAffinity, func(a antiAffinity) bool { return selected(a.pods, old) && !selected(a.pods, pod) }) ||
		pod == nil && len(f.antiAffinityKeys(old)) > 0
}

// SkipsScore implements engine.ScoreSkipper.
func (p *InterPodAffinity) SkipsScore(pod *framework.PodInfo) bool {
	for rule := range cache.RulesOf(pod.Pod) {
		if rule.Weight != 0 {
			return false
		}
	}
	return p.IgnoreOthers || !p.Cache.HasTerms()
}

// Score sums, over the pods in a node's domains, the weights of this pod's
// preferences about them and of theirs about it.
func (p *InterPodAffinity) Score(pod *framework.PodInfo, _ framework.Snapshot, nodes []*framework.NodeInfo, scores []int64) {
	add := func(set *cache.PodSet, rule cache.Rule) {
		weight := int64(cmp.Or(rule.Weight, p.HardWeight))
		if rule.Anti {
			weight = -weight
		}
		counts := p.counts(set, rule.TopologyKey)
		for i, node := range nodes {
			if domain := counts.Domain(node); domain != cache.NoDomain {
				scores[i] += weight * int64(counts.In[domain])
			}
		}
	}
	for rule := range cache.RulesOf(pod.Pod) {
		if rule.Weight != 0 {
			add(&p.selectAll(rule).PodSet, rule)
		}
	}
	for _, term := range p.Cache.TermsMatching(pod.Pod, p.namespaceLabels(pod.Pod)) {
		if !term.IsRequiredAntiAffinity() {
			add(&term.PodSet, term.Rule)
		}
	}
	low, high := slices.Min(scores), slices.Max(scores)
	if low == high {
		clear(scores)
		return
	}
	for i, sum := range scores {
		scores[i] = int64(framework.MaxScore * (float64(sum-low) / float64(high-low)))
	}
}
