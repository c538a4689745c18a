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

// InterPodAffinity honours pods' wishes to be with, or away from, other pods.
type InterPodAffinity struct {
	Cache      *cache.Cache
	Namespaces informer.Cache[*corev1.Namespace]
	// HardWeight is what a placed pod's required affinity adds to the score of a pod that it matches.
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

func (p *InterPodAffinity) tally(set *cache.PodSet, key string) *cache.Tally {
	return set.Tally(p.Cache.View(key, "", nil))
}

type avoided struct {
	*cache.Tally
	pods *cache.Selection
}

type repelling struct {
	*cache.Tally
	term *cache.Term
}

type affinityFilter struct {
	pod       *corev1.Pod
	namespace labels.Set
	// A wanted pod must match all required terms, and each term's domain must hold one.
	wanted   *cache.Selection
	wantedBy []*cache.Tally
	// founder is set if the pod matches its own terms, and so may go first.
	founder   bool
	avoided   []avoided
	repelling []repelling
	// repellentNominees remembers by which labels each nominated pod keeps this one away.
	repellentNominees map[*framework.PodInfo][]string

	lonely, averse, unwelcome *framework.Status
	culprits                  culprits
}

// PreFilter implements framework.FilterPlugin.
func (p *InterPodAffinity) PreFilter(info *framework.PodInfo, _ framework.Snapshot) (framework.Filter, *framework.Status) {
	pod := info.Pod
	if pod.Spec.Affinity == nil && !p.Cache.HasTerms() && !p.Cache.NomineesRepel() {
		return nil, nil
	}
	f := &affinityFilter{pod: pod, namespace: p.namespaceLabels(pod)}
	var required []cache.Rule
	for rule := range cache.RulesOf(pod) {
		if rule.Forbids() {
			pods := p.selectAll(rule)
			f.avoided = append(f.avoided, avoided{p.tally(&pods.PodSet, rule.TopologyKey), pods})
		} else if rule.Weight == 0 {
			required = append(required, rule)
		}
	}
	if len(required) > 0 {
		f.wanted = p.selectAll(required...)
		f.founder = f.wanted.Matches(pod)
		for _, rule := range required {
			f.wantedBy = append(f.wantedBy, p.tally(&f.wanted.PodSet, rule.TopologyKey))
		}
	}
	for _, term := range p.Cache.TermsAbout(pod, f.namespace) {
		if term.Forbids() {
			f.repelling = append(f.repelling, repelling{p.tally(&term.PodSet, term.TopologyKey), term})
		}
	}
	if f.wanted == nil && f.avoided == nil && f.repelling == nil && !p.Cache.NomineesRepel() {
		return nil, nil
	}
	f.lonely = framework.Unresolvable("node(s) didn't match pod affinity rules")
	f.averse = framework.Unschedulable("node(s) didn't match pod anti-affinity rules")
	f.unwelcome = framework.Unschedulable("node(s) didn't satisfy existing pods anti-affinity rules")
	return f, nil
}

func (f *affinityFilter) Filter(node *framework.NodeInfo) *framework.Status {
	if f.wanted != nil && !f.accompanied(node) {
		return f.lonely
	}
	for _, a := range f.avoided {
		if a.present(node) {
			return f.averse
		}
	}
	for _, r := range f.repelling {
		if r.present(node) {
			return f.unwelcome
		}
	}
	for _, other := range node.Added {
		if f.repelledBy(other, node) {
			return f.unwelcome
		}
	}
	return nil
}

func (f *affinityFilter) accompanied(node *framework.NodeInfo) bool {
	delta := f.wanted.Delta(node)
	everywhere, anywhere := true, false
	for _, tally := range f.wantedBy {
		domain := tally.Domain(node)
		if domain == cache.NoDomain {
			return false
		}
		everywhere = everywhere && tally.In[domain]+delta > 0
		anywhere = anywhere || tally.Total+delta > 0
	}
	return everywhere || f.founder && !anywhere
}

func (a avoided) present(node *framework.NodeInfo) bool {
	domain := a.Domain(node)
	if domain == cache.NoDomain {
		return false
	}
	if node.Generation != 0 {
		return a.In[domain] > 0
	}
	return a.In[domain]+a.pods.Delta(node) > 0
}

func (r repelling) present(node *framework.NodeInfo) bool {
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

// repelledBy is for a pod that is imagined on the node, and so in no tally.
func (f *affinityFilter) repelledBy(other *framework.PodInfo, node *framework.NodeInfo) bool {
	if other.Pod.Spec.Affinity == nil {
		return false
	}
	keys, known := f.repellentNominees[other]
	if !known {
		if keys = f.forbiddenBy(other.Pod); f.repellentNominees == nil {
			f.repellentNominees = map[*framework.PodInfo][]string{}
		}
		f.repellentNominees[other] = keys
	}
	return slices.ContainsFunc(keys, labels.Set(node.Node.Labels).Has)
}

// forbiddenBy returns the topology keys by which another pod keeps this one away.
func (f *affinityFilter) forbiddenBy(other *corev1.Pod) (keys []string) {
	if other == nil {
		return nil
	}
	for rule := range cache.RulesOf(other) {
		if rule.Forbids() && rule.Matches(f.pod, f.namespace) {
			keys = append(keys, rule.TopologyKey)
		}
	}
	return keys
}

func (f *affinityFilter) Describe(node *framework.NodeInfo) (string, []*framework.PodInfo) {
	var facts []string
	var pods []*framework.PodInfo
	if f.wanted != nil && !f.accompanied(node) {
		for _, tally := range f.wantedBy {
			if domain := tally.Domain(node); domain == cache.NoDomain {
				facts = append(facts, "affinity needs the label "+tally.Key+", which the node lacks")
			} else if tally.In[domain]+f.wanted.Delta(node) <= 0 {
				facts = append(facts, fmt.Sprintf("affinity wants a pod %s, and %s has none", matching(f.wanted.Parsed), domainOf(tally.View, node)))
			}
		}
	}
	for _, a := range f.avoided {
		if a.present(node) {
			facts = append(facts, fmt.Sprintf("anti-affinity avoids pods %s, which %s has", matching(a.pods.Parsed), domainOf(a.View, node)))
			pods = append(pods, f.culprits.in(a.Tally, node, a.pods.Contains)...)
		}
	}
	own := len(facts)
	for _, r := range f.repelling {
		if r.present(node) {
			facts = append(facts, fmt.Sprintf("%s has pods whose anti-affinity avoids this one", domainOf(r.View, node)))
			pods = append(pods, f.culprits.in(r.Tally, node, r.term.HeldBy)...)
		}
	}
	slices.Sort(facts[own:])
	if nominees := Keep(node.Added, func(other *framework.PodInfo) bool { return f.repelledBy(other, node) }); len(nominees) > 0 {
		facts = append(facts, "a pod nominated to the node avoids this one")
		pods = append(pods, nominees...)
	}
	return strings.Join(slices.Compact(facts), "; "), pods
}

// AppendLikeness leaves the pod's labels out where it can, as a StatefulSet's pods each have their own.
func (f *affinityFilter) AppendLikeness(key []byte) []byte {
	key = fmt.Appendf(key, "%q %t", f.pod.Namespace, f.founder)
	key = cache.AppendMessage(key, f.pod.Spec.Affinity)
	for _, r := range f.repelling {
		key = cache.AppendString(append(key, 'r'), r.term.Key())
	}
	if f.repellentNominees != nil {
		key = cache.AppendLabels(append(key, 'l'), f.pod.Labels)
	}
	return key
}

func (f *affinityFilter) Topics() queue.Topic {
	if f.wanted == nil {
		return queue.AnyTopic &^ queue.PodPlaced
	}
	return queue.AnyTopic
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
	if f.wanted != nil {
		if was, is := selected(f.wanted, old), selected(f.wanted, pod); is && !was || was && !is && f.founder {
			return true
		}
	}
	return slices.ContainsFunc(f.avoided, func(a avoided) bool { return selected(a.pods, old) && !selected(a.pods, pod) }) ||
		pod == nil && len(f.forbiddenBy(old)) > 0
}

// Abstains implements engine.Abstainer.
func (p *InterPodAffinity) Abstains(pod *framework.PodInfo) bool {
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
		tally := p.tally(set, rule.TopologyKey)
		for i, node := range nodes {
			if domain := tally.Domain(node); domain != cache.NoDomain {
				scores[i] += weight * int64(tally.In[domain])
			}
		}
	}
	for rule := range cache.RulesOf(pod.Pod) {
		if rule.Weight != 0 {
			add(&p.selectAll(rule).PodSet, rule)
		}
	}
	for _, term := range p.Cache.TermsAbout(pod.Pod, p.namespaceLabels(pod.Pod)) {
		if !term.Forbids() {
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
