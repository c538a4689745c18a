package engine_test

import (
	"maps"
	"math"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	resourcehelper "k8s.io/component-helpers/resource"
	corev1helper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/scheduler/internal/scenario"
)

// naive is a direct implementation of the filters and scores: it caches nothing, and scans every pod.
type naive struct {
	nodes map[string]*corev1.Node
	pods  []*corev1.Pod
	// nominated pods have their node as their NodeName.
	nominated []*corev1.Pod
}

func (n naive) without(gone func(*corev1.Pod) bool) naive {
	n.pods = slices.DeleteFunc(slices.Clone(n.pods), gone)
	return n
}

// failing names the filters that reject the node, with or without its nominated pods.
func (n naive) failing(pod *corev1.Pod, node *corev1.Node) (plugins []string) {
	withNominated := n
	for _, other := range n.nominated {
		if other.Spec.NodeName == node.Name && *other.Spec.Priority >= *pod.Spec.Priority {
			withNominated.pods = append(slices.Clone(withNominated.pods), other)
		}
	}
	for _, filter := range []struct {
		plugin string
		passes func(naive, *corev1.Pod, *corev1.Node) bool
	}{
		{"NodeUnschedulable", naive.schedulable}, {"TaintToleration", naive.tolerated}, {"NodeAffinity", naive.selected},
		{"NodePorts", naive.portsFree}, {"NodeResourcesFit", naive.fits}, {"PodTopologySpread", naive.satisfiesSpread}, {"InterPodAffinity", naive.satisfiesPodAffinity},
	} {
		if !filter.passes(n, pod, node) || !filter.passes(withNominated, pod, node) {
			plugins = append(plugins, filter.plugin)
		}
	}
	return plugins
}

func tolerates(pod *corev1.Pod, taint corev1.Taint) bool {
	return corev1helper.TolerationsTolerateTaint(logr.Discard(), pod.Spec.Tolerations, &taint, false)
}

func (naive) schedulable(pod *corev1.Pod, node *corev1.Node) bool {
	return !node.Spec.Unschedulable || tolerates(pod, corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
}

func (naive) tolerated(pod *corev1.Pod, node *corev1.Node) bool {
	return !slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule && !tolerates(pod, t) })
}

func (naive) selected(pod *corev1.Pod, node *corev1.Node) bool {
	ok, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node)
	return ok
}

func (n naive) portsFree(pod *corev1.Pod, node *corev1.Node) bool {
	for _, other := range n.pods {
		for _, a := range other.Spec.Containers[0].Ports {
			for _, b := range pod.Spec.Containers[0].Ports {
				if other.Spec.NodeName == node.Name && a.Protocol == b.Protocol && (a.HostIP == b.HostIP || a.HostIP == "" || b.HostIP == "") {
					return false
				}
			}
		}
	}
	return true
}

func (n naive) fits(pod *corev1.Pod, node *corev1.Node) bool {
	requests := func(pod *corev1.Pod) corev1.ResourceList {
		list := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
		list[corev1.ResourcePods] = resource.MustParse("1")
		return list
	}
	for name, sum := range requests(pod) {
		for _, other := range n.pods {
			if other.Spec.NodeName == node.Name {
				sum.Add(requests(other)[name])
			}
		}
		if sum.Cmp(node.Status.Allocatable[name]) > 0 {
			return false
		}
	}
	return true
}

func selects(selector *metav1.LabelSelector, set map[string]string) bool {
	parsed, _ := metav1.LabelSelectorAsSelector(selector)
	return parsed.Matches(labels.Set(set))
}

func constraints(pod *corev1.Pod, action corev1.UnsatisfiableConstraintAction) []corev1.TopologySpreadConstraint {
	return slices.DeleteFunc(slices.Clone(pod.Spec.TopologySpreadConstraints), func(c corev1.TopologySpreadConstraint) bool { return c.WhenUnsatisfiable != action })
}

func hasKeys(node *corev1.Node, all []corev1.TopologySpreadConstraint) bool {
	return !slices.ContainsFunc(all, func(c corev1.TopologySpreadConstraint) bool { return node.Labels[c.TopologyKey] == "" })
}

func (n naive) spreadCounts(pod *corev1.Pod, c corev1.TopologySpreadConstraint) map[string]int {
	counts := map[string]int{}
	for _, node := range n.nodes {
		if !hasKeys(node, constraints(pod, c.WhenUnsatisfiable)) ||
			c.NodeAffinityPolicy == nil && !n.selected(pod, node) || c.NodeTaintsPolicy != nil && !n.tolerated(pod, node) {
			continue
		}
		count := 0
		for _, other := range n.pods {
			if other.Spec.NodeName == node.Name && other.Namespace == pod.Namespace && other.DeletionTimestamp == nil &&
				c.LabelSelector.Size() > 0 && selects(c.LabelSelector, other.Labels) {
				count++
			}
		}
		counts[node.Labels[c.TopologyKey]] += count
	}
	return counts
}

func (n naive) satisfiesSpread(pod *corev1.Pod, node *corev1.Node) bool {
	for _, c := range constraints(pod, corev1.DoNotSchedule) {
		counts, least := n.spreadCounts(pod, c), 0
		if len(counts) >= int(ptr.Deref(c.MinDomains, 1)) {
			least = slices.Min(slices.Collect(maps.Values(counts)))
		}
		count := counts[node.Labels[c.TopologyKey]]
		if selects(c.LabelSelector, pod.Labels) {
			count++
		}
		if node.Labels[c.TopologyKey] == "" || count-least > int(c.MaxSkew) {
			return false
		}
	}
	return true
}

func (n naive) spreadScores(pod *corev1.Pod, nodes []*corev1.Node) map[string]int64 {
	all := constraints(pod, corev1.ScheduleAnyway)
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(node *corev1.Node) bool { return len(all) == 0 || !hasKeys(node, all) })
	scores := map[string]int64{}
	for _, node := range nodes {
		sum := 0.0
		for _, c := range all {
			domains := map[string]bool{}
			for _, other := range nodes {
				domains[other.Labels[c.TopologyKey]] = true
			}
			sum += float64(n.spreadCounts(pod, c)[node.Labels[c.TopologyKey]])*math.Log(float64(len(domains)+2)) + float64(c.MaxSkew-1)
		}
		scores[node.Name] = int64(math.Round(sum))
	}
	raw := slices.Sorted(maps.Values(scores))
	for name, score := range scores {
		if scores[name] = 100; raw[len(raw)-1] > 0 {
			scores[name] = 100 * (raw[len(raw)-1] + raw[0] - score) / raw[len(raw)-1]
		}
	}
	return scores
}

// termMatches reports whether one of holder's terms matches a pod.
func termMatches(term corev1.PodAffinityTerm, holder, pod *corev1.Pod) bool {
	inScope := slices.Contains(term.Namespaces, pod.Namespace) || term.Namespaces == nil && term.NamespaceSelector == nil && holder.Namespace == pod.Namespace
	for _, namespace := range scenario.Namespaces() {
		inScope = inScope || namespace.Name == pod.Namespace && selects(term.NamespaceSelector, namespace.Labels)
	}
	return inScope && selects(term.LabelSelector, pod.Labels)
}

func (n naive) domainOf(pod *corev1.Pod, key string) string {
	if node := n.nodes[pod.Spec.NodeName]; node != nil {
		return node.Labels[key]
	}
	return ""
}

func (n naive) near(pod *corev1.Pod, node *corev1.Node, key string) bool {
	return node.Labels[key] != "" && node.Labels[key] == n.domainOf(pod, key)
}

func rules(pod *corev1.Pod) (corev1.PodAffinity, corev1.PodAntiAffinity) {
	affinity := ptr.Deref(pod.Spec.Affinity, corev1.Affinity{})
	return ptr.Deref(affinity.PodAffinity, corev1.PodAffinity{}), ptr.Deref(affinity.PodAntiAffinity, corev1.PodAntiAffinity{})
}

func (n naive) satisfiesPodAffinity(pod *corev1.Pod, node *corev1.Node) bool {
	for _, other := range n.pods {
		for _, pair := range [][2]*corev1.Pod{{pod, other}, {other, pod}} {
			_, anti := rules(pair[0])
			for _, term := range anti.RequiredDuringSchedulingIgnoredDuringExecution {
				if termMatches(term, pair[0], pair[1]) && n.near(other, node, term.TopologyKey) {
					return false
				}
			}
		}
	}
	affinity, _ := rules(pod)
	terms := affinity.RequiredDuringSchedulingIgnoredDuringExecution
	wanted := func(other *corev1.Pod) bool {
		return !slices.ContainsFunc(terms, func(term corev1.PodAffinityTerm) bool { return !termMatches(term, pod, other) })
	}
	met, first := true, wanted(pod)
	for _, term := range terms {
		if node.Labels[term.TopologyKey] == "" {
			return false
		}
		met = met && slices.ContainsFunc(n.pods, func(other *corev1.Pod) bool { return wanted(other) && n.near(other, node, term.TopologyKey) })
		first = first && !slices.ContainsFunc(n.pods, func(other *corev1.Pod) bool { return wanted(other) && n.domainOf(other, term.TopologyKey) != "" })
	}
	return met || first
}

func (n naive) affinityScores(pod *corev1.Pod, nodes []*corev1.Node) map[string]int64 {
	scores := map[string]int64{}
	for _, node := range nodes {
		scores[node.Name] = 0
		for _, other := range n.pods {
			for _, pair := range [][2]*corev1.Pod{{pod, other}, {other, pod}} {
				add := func(term corev1.PodAffinityTerm, weight int32) {
					if termMatches(term, pair[0], pair[1]) && n.near(other, node, term.TopologyKey) {
						scores[node.Name] += int64(weight)
					}
				}
				affinity, anti := rules(pair[0])
				for _, term := range affinity.PreferredDuringSchedulingIgnoredDuringExecution {
					add(term.PodAffinityTerm, term.Weight)
				}
				for _, term := range anti.PreferredDuringSchedulingIgnoredDuringExecution {
					add(term.PodAffinityTerm, -term.Weight)
				}
				for _, term := range affinity.RequiredDuringSchedulingIgnoredDuringExecution {
					if pair[0] == other {
						add(term, 1)
					}
				}
			}
		}
	}
	raw := slices.Sorted(maps.Values(scores))
	for name, score := range scores {
		if scores[name] = 0; raw[0] != raw[len(raw)-1] {
			scores[name] = int64(100 * (float64(score-raw[0]) / float64(raw[len(raw)-1]-raw[0])))
		}
	}
	return scores
}
