package plugins

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/cache"
)

// domainOf describes a node's domain. It omits the node's name, so that similar nodes are grouped.
func domainOf(topology *cache.Topology, node *framework.NodeInfo) string {
	if len(topology.Members(topology.Domain(node))) <= 1 && topology.Key == corev1.LabelHostname {
		return "the node"
	}
	return topology.Key + "=" + topology.Values[topology.Domain(node)]
}

func matching(selector labels.Selector) string {
	if _, selectable := selector.Requirements(); !selectable {
		return "matching an absent selector"
	}
	if selector.Empty() {
		return "with any labels"
	}
	return "matching " + selector.String()
}

// responsiblePods finds the pods behind a count. It caches them by domain, because a zone has many nodes.
type responsiblePods map[*cache.DomainCounts]map[int32][]*framework.PodInfo

// maxResponsiblePods is how many pods of other nodes are enough to name.
const maxResponsiblePods = 16

// in returns wanted pods that count in the node's domain, the node's own first.
func (c *responsiblePods) in(counts *cache.DomainCounts, node *framework.NodeInfo, wanted func(*framework.PodInfo) bool) (pods []*framework.PodInfo) {
	if counts.Eligible(node) {
		pods = SelectSorted(node.Pods, wanted)
	}
	if *c == nil {
		*c = responsiblePods{}
	}
	if (*c)[counts] == nil {
		(*c)[counts] = map[int32][]*framework.PodInfo{}
	}
	domain := counts.Domain(node)
	all, known := (*c)[counts][domain]
	if !known {
		for _, member := range counts.Members(domain) {
			all = append(all, SelectSorted(member.Pods, wanted)...)
		}
		(*c)[counts][domain] = all
	}
	limit := len(pods) + maxResponsiblePods
	for _, pod := range all {
		if len(pods) == limit {
			break
		}
		if !slices.Contains(node.Pods, pod) && !slices.Contains(node.Removed, pod) {
			pods = append(pods, pod)
		}
	}
	return pods
}

// SelectSorted returns the wanted pods, sorted by namespace and name.
func SelectSorted(pods []*framework.PodInfo, wanted func(*framework.PodInfo) bool) (kept []*framework.PodInfo) {
	for _, pod := range pods {
		if wanted(pod) {
			kept = append(kept, pod)
		}
	}
	slices.SortFunc(kept, func(a, b *framework.PodInfo) int {
		return cmp.Or(cmp.Compare(a.Pod.Namespace, b.Pod.Namespace), cmp.Compare(a.Pod.Name, b.Pod.Name))
	})
	return kept
}
