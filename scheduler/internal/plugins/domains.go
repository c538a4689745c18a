package plugins

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/cache"
)

// domainOf words a node's domain so that alike nodes read alike.
func domainOf(view *cache.View, node *framework.NodeInfo) string {
	if len(view.Members(view.Domain(node))) <= 1 && view.Key == corev1.LabelHostname {
		return "the node"
	}
	return view.Key + "=" + view.Values[view.Domain(node)]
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

// culprits finds the pods behind a count. It remembers each domain's, as a zone has many nodes.
type culprits map[*cache.Tally]map[int32][]*framework.PodInfo

// maxCulprits is how many pods of other nodes are enough to name.
const maxCulprits = 16

// in returns wanted pods that count in the node's domain, the node's own first.
func (c *culprits) in(tally *cache.Tally, node *framework.NodeInfo, wanted func(*framework.PodInfo) bool) (pods []*framework.PodInfo) {
	if tally.Counts(node) {
		pods = Keep(node.Pods, wanted)
	}
	if *c == nil {
		*c = culprits{}
	}
	if (*c)[tally] == nil {
		(*c)[tally] = map[int32][]*framework.PodInfo{}
	}
	domain := tally.Domain(node)
	all, known := (*c)[tally][domain]
	if !known {
		for _, member := range tally.Members(domain) {
			all = append(all, Keep(member.Pods, wanted)...)
		}
		(*c)[tally][domain] = all
	}
	limit := len(pods) + maxCulprits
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

// Keep returns the wanted pods in an order that does not depend on when they came.
func Keep(pods []*framework.PodInfo, wanted func(*framework.PodInfo) bool) (kept []*framework.PodInfo) {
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
