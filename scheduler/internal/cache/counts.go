package cache

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/scheduler/framework"
)

// counts is what lets a pod be judged without a look at other pods. Pods that no
// selector can tell apart form a group. A PodSet is a union of groups, and its
// tallies count it by topology domain. Placing a pod touches only the tallies
// of the sets that hold its group.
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

	// layout changes when nodes come, go, or change labels or taints. Views and
	// tallies of an earlier layout are made again when next asked for.
	layout      uint64
	viewsLayout uint64
	views       map[string]*View

	claimUsers map[claimKey][]*framework.PodInfo
	key        []byte
}

type claimKey struct{ namespace, name string }

func newCounts() counts {
	return counts{
		groups: map[string]*group{}, groupByID: map[int]*group{}, groupIndex: index[*group]{}, namespaces: map[string]int{},
		selections: map[string]*Selection{}, selectionIndex: index[*Selection]{},
		terms: map[string]*Term{}, termIndex: index[*Term]{},
		views: map[string]*View{}, claimUsers: map[claimKey][]*framework.PodInfo{},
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

// PodSet is some of the placed pods.
type PodSet struct {
	cache   *Cache
	groups  map[*group]struct{}
	tallies []*Tally
}

func (s *PodSet) include(g *group) {
	s.groups[g] = struct{}{}
	g.sets = append(g.sets, s)
}

// holds is for placed pods only.
func (s *PodSet) holds(pod *framework.PodInfo) bool {
	g := s.cache.groupByID[pod.Group]
	return g != nil && slices.Contains(g.sets, s)
}

func (c *Cache) join(pod *framework.PodInfo, node *framework.NodeInfo) {
	g := c.groupOf(pod.Pod)
	pod.Group = g.id
	c.count(g, node, 1)
	for _, name := range podstate.ClaimNames(pod.Pod) {
		key := claimKey{pod.Pod.Namespace, name}
		c.claimUsers[key] = append(c.claimUsers[key], pod)
	}
}

func (c *Cache) leave(pod *framework.PodInfo, node *framework.NodeInfo) {
	g := c.groupByID[pod.Group]
	pod.Group = 0
	if c.count(g, node, -1); len(g.onNode) == 0 {
		c.dissolve(g)
	}
	for _, name := range podstate.ClaimNames(pod.Pod) {
		key := claimKey{pod.Pod.Namespace, name}
		c.claimUsers[key] = slices.DeleteFunc(c.claimUsers[key], func(user *framework.PodInfo) bool { return user == pod })
		if len(c.claimUsers[key]) == 0 {
			delete(c.claimUsers, key)
		}
	}
}

// ClaimUsers returns the placed pods that name a claim.
func (c *Cache) ClaimUsers(namespace, name string) []*framework.PodInfo {
	return c.claimUsers[claimKey{namespace, name}]
}

func (c *Cache) count(g *group, node *framework.NodeInfo, delta int32) {
	if g.onNode[node] += delta; g.onNode[node] == 0 {
		delete(g.onNode, node)
	}
	for _, set := range g.sets {
		for _, tally := range set.tallies {
			if tally.layout == c.layout {
				tally.add(node, delta)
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
	c.groupIndex.add(anchorsOf(g.namespace, g.labels), g)
	for selection := range c.selectionIndex.candidates(g.namespace, g.labels) {
		if selection.matches(g.namespace, g.labels, g.terminating) {
			selection.include(g)
		}
	}
	c.holdTerms(g, pod)
	return g
}

func (c *Cache) dissolve(g *group) {
	delete(c.groups, g.key)
	delete(c.groupByID, g.id)
	if c.namespaces[g.namespace]--; c.namespaces[g.namespace] == 0 {
		delete(c.namespaces, g.namespace)
	}
	c.groupIndex.remove(anchorsOf(g.namespace, g.labels), g)
	for _, set := range g.sets {
		delete(set.groups, g)
	}
	c.dropTerms(g)
}
