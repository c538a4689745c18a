package cache

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/scheduler/framework"
)

// maxSelections bounds the selections that are kept up to date.
const maxSelections = 1024

// Scope is all namespaces, or some: sorted and without repeats.
type Scope struct {
	All   bool
	Names []string
}

// Has reports whether a namespace is in scope.
func (s Scope) Has(namespace string) bool { return s.All || slices.Contains(s.Names, namespace) }

// Query selects pods. A nil Selector selects none.
type Query struct {
	Scope
	Selector        *metav1.LabelSelector
	SkipTerminating bool
}

// Selection is the assigned pods that a Query selects.
type Selection struct {
	PodSet
	Query
	Parsed labels.Selector
	key    string
	keys   []indexKey
	used   uint64
}

// Select returns a selection whose counts are valid until the cache changes. Only the first call for a query looks
// at pods, and it uses the label index.
func (c *Cache) Select(query Query) *Selection {
	key := append(c.key[:0], flag(query.All), flag(query.SkipTerminating), flag(query.Selector == nil))
	key = AppendMessage(key, query.Selector)
	for _, name := range query.Names {
		key = AppendString(key, name)
	}
	c.key = key
	c.selects++
	if s := c.selections[string(key)]; s != nil {
		s.used = c.selects
		return s
	}
	s := &Selection{
		PodSet: PodSet{cache: c, groups: map[*group]struct{}{}},
		Query:  query, Parsed: kube.Selector(query.Selector), key: string(key), used: c.selects,
	}
	s.keys = c.indexKeysFor(query.Scope, s.Parsed)
	for groups := range c.groupsUnder(s.keys) {
		for g := range groups {
			if s.matches(g.namespace, g.labels, g.terminating) {
				s.include(g)
			}
		}
	}
	c.selections[s.key] = s
	c.selectionIndex.add(s.keys, s)
	return s
}

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}

// trim evicts the least recently used selections if there are too many. It runs only when the cache changes, which
// invalidates them for callers anyway.
func (c *Cache) trim() {
	if len(c.topologies) > maxSelections {
		c.topologyVersion++
		clear(c.topologies)
	}
	if len(c.selections) <= maxSelections {
		return
	}
	for _, s := range c.selections {
		if c.selects-s.used < maxSelections*3/4 {
			continue
		}
		delete(c.selections, s.key)
		c.selectionIndex.remove(s.keys, s)
		for g := range s.groups {
			g.sets = slices.DeleteFunc(g.sets, func(set *PodSet) bool { return set == &s.PodSet })
		}
		s.groups, s.domainCounts = nil, nil
	}
}

func (s *Selection) matches(namespace string, podLabels labels.Set, terminating bool) bool {
	return (!terminating || !s.SkipTerminating) && s.Has(namespace) && s.Parsed.Matches(podLabels)
}

// Key is the same for selections of the same query.
func (s *Selection) Key() string { return s.key }

// Matches reports whether the query selects a pod. It stays right when the cache changes.
func (s *Selection) Matches(pod *corev1.Pod) bool {
	return s.matches(pod.Namespace, pod.Labels, pod.DeletionTimestamp != nil)
}

// Contains is Matches, but quicker for an assigned pod.
func (s *Selection) Contains(pod *framework.PodInfo) bool {
	if pod.Group != 0 {
		return s.holds(pod)
	}
	return s.Matches(pod.Pod)
}

// Delta is how many more selected pods a hypothetical node has than the real one.
func (s *Selection) Delta(node *framework.NodeInfo) (delta int32) {
	for _, pod := range node.Added {
		if s.Contains(pod) {
			delta++
		}
	}
	for _, pod := range node.Removed {
		if s.Contains(pod) {
			delta--
		}
	}
	return delta
}
