package cache

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/scheduler/framework"
)

// counts lets spread and affinity be evaluated without scanning pods. Pods with the same namespace, labels and pod
// affinity form a group. A PodSet is a union of groups, and its DomainCounts count its pods by topology domain.
//
// For example, the selector app=web has a PodSet with the groups {app=web, version=1} and {app=web, version=2},
// and the counts by zone {a: 3, b: 2}. Adding a version=2 pod in zone b looks up its group, and increments b in
// each PodSet that contains the group. No selector is evaluated.
type counts struct {
	groups     map[string]*group
	groupByID  map[int]*group
	lastGroup  int
	groupIndex index[*group]
	namespaces map[string]int // groups in each

	selections     map[string]*Selection
	selectionIndex index[*Selection]
	selects        uint64

	terms     map[string]*Term
	termIndex index[*Term]

	// topologyVersion changes when a node is added or removed, or its labels or taints change. Older Topologies and
	// DomainCounts are rebuilt on their next use.
	topologyVersion   uint64
	topologiesVersion uint64
	topologies        map[string]*Topology

	claimUsers map[claimKey][]*framework.PodInfo
	key        []byte
}

type claimKey struct{ namespace, name string }

func newCounts() counts {
	return counts{
		groups: map[string]*group{}, groupByID: map[int]*group{}, groupIndex: index[*group]{}, namespaces: map[string]int{},
		selections: map[string]*Selection{}, selectionIndex: index[*Selection]{},
		terms: map[string]*Term{}, termIndex: index[*Term]{},
		topologies: map[string]*Topology{}, claimUsers: map[claimKey][]*framework.PodInfo{},
	}
}

type group struct {
	id          int
	key         string
	namespace   string
	labels      labels.Set
	terminating bool
	onNode      map[*framework.NodeInfo]int32
	sets        []*PodSet
	terms       []*Term
}

// PodSet is some of the assigned pods.
type PodSet struct {
	cache        *Cache
	groups       map[*group]struct{}
	domainCounts []*DomainCounts
}

func (s *PodSet) include(g *group) {
	s.groups[g] = struct{}{}
	g.sets = append(g.sets, s)
}

// holds is for assigned pods only.
func (s *PodSet) holds(pod *framework.PodInfo) bool {
	g := s.cache.groupByID[pod.Group]
	return g != nil && slices.Contains(g.sets, s)
}

func (c *Cache) addToGroup(pod *framework.PodInfo, node *framework.NodeInfo) {
	g := c.groupOf(pod.Pod)
	pod.Group = g.id
	c.count(g, node, 1)
	for _, name := range podstate.ClaimNames(pod.Pod) {
		key := claimKey{pod.Pod.Namespace, name}
		c.claimUsers[key] = append(c.claimUsers[key], pod)
	}
}

func (c *Cache) removeFromGroup(pod *framework.PodInfo, node *framework.NodeInfo) {
	g := c.groupByID[pod.Group]
	pod.Group = 0
	if c.count(g, node, -1); len(g.onNode) == 0 {
		c.deleteGroup(g)
	}
	for _, name := range podstate.ClaimNames(pod.Pod) {
		key := claimKey{pod.Pod.Namespace, name}
		c.claimUsers[key] = slices.DeleteFunc(c.claimUsers[key], func(user *framework.PodInfo) bool { return user == pod })
		if len(c.claimUsers[key]) == 0 {
			delete(c.claimUsers, key)
		}
	}
}

// ClaimUsers returns the assigned pods that name a claim.
func (c *Cache) ClaimUsers(namespace, name string) []*framework.PodInfo {
	return c.claimUsers[claimKey{namespace, name}]
}

func (c *Cache) count(g *group, node *framework.NodeInfo, delta int32) {
	if g.onNode[node] += delta; g.onNode[node] == 0 {
		delete(g.onNode, node)
	}
	for _, set := range g.sets {
		for _, counts := range set.domainCounts {
			if counts.topologyVersion == c.topologyVersion {
				counts.add(node, delta)
			}
		}
	}
}

func (c *Cache) groupOf(pod *corev1.Pod) *group {
	key := AppendLabels(AppendString(c.key[:0], pod.Namespace), pod.Labels)
	if pod.DeletionTimestamp != nil {
		key = append(key, 't')
	}
	if affinity := pod.Spec.Affinity; affinity != nil && (affinity.PodAffinity != nil || affinity.PodAntiAffinity != nil) {
		key = AppendMessage(append(key, 'a'), &corev1.Affinity{PodAffinity: affinity.PodAffinity, PodAntiAffinity: affinity.PodAntiAffinity})
	}
	if c.key = key; c.groups[string(key)] != nil {
		return c.groups[string(key)]
	}
	c.lastGroup++
	g := &group{
		id: c.lastGroup, key: string(key), namespace: pod.Namespace, labels: pod.Labels,
		terminating: pod.DeletionTimestamp != nil, onNode: map[*framework.NodeInfo]int32{},
	}
	c.groups[g.key], c.groupByID[g.id] = g, g
	c.namespaces[g.namespace]++
	c.groupIndex.add(indexKeysOf(g.namespace, g.labels), g)
	for selection := range c.selectionIndex.candidates(g.namespace, g.labels) {
		if selection.matches(g.namespace, g.labels, g.terminating) {
			selection.include(g)
		}
	}
	c.addTerms(g, pod)
	return g
}

func (c *Cache) deleteGroup(g *group) {
	delete(c.groups, g.key)
	delete(c.groupByID, g.id)
	if c.namespaces[g.namespace]--; c.namespaces[g.namespace] == 0 {
		delete(c.namespaces, g.namespace)
	}
	c.groupIndex.remove(indexKeysOf(g.namespace, g.labels), g)
	for _, set := range g.sets {
		delete(set.groups, g)
	}
	c.removeTerms(g)
}
