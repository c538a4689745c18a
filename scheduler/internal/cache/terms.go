package cache

import (
	"cmp"
	"encoding/binary"
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/scheduler/framework"
)

// Rule is one term of a pod's affinity or anti-affinity to other pods.
type Rule struct {
	*corev1.PodAffinityTerm
	Anti bool
	// Weight is 0 in a required term.
	Weight int32
	// PodNamespace is the namespace of the pod that has the rule.
	PodNamespace string
}

// IsRequiredAntiAffinity reports whether the rule is a required anti-affinity.
func (r Rule) IsRequiredAntiAffinity() bool { return r.Anti && r.Weight == 0 }

// Named returns the namespaces that the rule covers besides those that it selects.
func (r Rule) Named() []string {
	if len(r.Namespaces) == 0 && r.NamespaceSelector == nil {
		return []string{r.PodNamespace}
	}
	return slices.Compact(slices.Sorted(slices.Values(r.Namespaces)))
}

// Matches reports whether the rule selects a pod, given the labels of its namespace. Unlike Term.Matches, it
// parses the selectors on every call.
func (r Rule) Matches(pod *corev1.Pod, namespace labels.Set) bool {
	return parse(r).Matches(pod, namespace)
}

// RulesOf yields a pod's rules.
func RulesOf(pod *corev1.Pod) iter.Seq[Rule] {
	return func(yield func(Rule) bool) {
		each := func(anti bool, required []corev1.PodAffinityTerm, preferred []corev1.WeightedPodAffinityTerm) bool {
			for i := range required {
				if !yield(Rule{&required[i], anti, 0, pod.Namespace}) {
					return false
				}
			}
			for i := range preferred {
				if weight := preferred[i].Weight; weight != 0 && !yield(Rule{&preferred[i].PodAffinityTerm, anti, weight, pod.Namespace}) {
					return false
				}
			}
			return true
		}
		if pod.Spec.Affinity == nil {
			return
		}
		if a := pod.Spec.Affinity.PodAffinity; a != nil &&
			!each(false, a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution) {
			return
		}
		if a := pod.Spec.Affinity.PodAntiAffinity; a != nil {
			each(true, a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution)
		}
	}
}

// Term is a rule, with the assigned pods that have it.
type Term struct {
	PodSet
	Rule
	named                       []string
	selector, namespaceSelector labels.Selector
	key                         string
	keys                        []indexKey
}

func parse(rule Rule) *Term {
	return &Term{
		Rule: rule, named: rule.Named(),
		selector: kube.Selector(rule.LabelSelector), namespaceSelector: kube.Selector(rule.NamespaceSelector),
	}
}

// Matches reports whether the term selects a pod, given the labels of its namespace.
func (t *Term) Matches(pod *corev1.Pod, namespace labels.Set) bool {
	return (slices.Contains(t.named, pod.Namespace) || t.namespaceSelector.Matches(namespace)) && t.selector.Matches(labels.Set(pod.Labels))
}

// Key is the same for terms of the same rule.
func (t *Term) Key() string { return t.key }

// HeldBy reports whether an assigned pod has the term.
func (t *Term) HeldBy(pod *framework.PodInfo) bool { return t.holds(pod) }

// HasTerms reports whether any assigned pod has a rule.
func (c *Cache) HasTerms() bool { return len(c.terms) > 0 }

// TermsMatching returns the assigned pods' terms that match a pod.
func (c *Cache) TermsMatching(pod *corev1.Pod, namespace labels.Set) (terms []*Term) {
	for term := range c.termIndex.candidates(pod.Namespace, pod.Labels) {
		if term.Matches(pod, namespace) {
			terms = append(terms, term)
		}
	}
	slices.SortFunc(terms, func(a, b *Term) int { return cmp.Compare(a.key, b.key) })
	return terms
}

func (c *Cache) addTerms(g *group, pod *corev1.Pod) {
	for rule := range RulesOf(pod) {
		base := binary.AppendVarint([]byte{flag(rule.Anti)}, int64(rule.Weight))
		base = AppendMessage(AppendString(base, rule.PodNamespace), rule.PodAffinityTerm)
		// A rule that a pod lists twice counts twice.
		key := string(base)
		for slices.Contains(g.terms, c.terms[key]) {
			key += "'"
		}
		term := c.terms[key]
		if term == nil {
			term = parse(rule)
			term.PodSet, term.key = PodSet{cache: c, groups: map[*group]struct{}{}}, key
			term.keys = c.indexKeysFor(Scope{All: rule.NamespaceSelector != nil, Names: term.named}, term.selector)
			c.terms[key] = term
			c.termIndex.add(term.keys, term)
		}
		term.include(g)
		g.terms = append(g.terms, term)
	}
}

func (c *Cache) removeTerms(g *group) {
	for _, term := range g.terms {
		if len(term.groups) == 0 {
			delete(c.terms, term.key)
			c.termIndex.remove(term.keys, term)
		}
	}
}
