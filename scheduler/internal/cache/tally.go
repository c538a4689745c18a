package cache

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/scheduler/framework"
)

// NoDomain is the domain of a node that lacks the label.
const NoDomain = -1

// View divides the nodes into domains by one label, and says which nodes count.
type View struct {
	Key string
	// Name stands for the choice of nodes that count.
	Name string
	// Values has the label's value for each domain.
	Values []string
	// Open is the number of domains with a node that counts.
	Open int

	layout  uint64
	domains []int32                 // by node index
	counted []bool                  // by node index
	members [][]*framework.NodeInfo // by domain, the nodes that count
}

// View returns the view by a label. If counts is not nil, it picks the nodes that
// count by their labels and taints, and name must stand for what it does.
func (c *Cache) View(key, name string, counts func(*corev1.Node) bool) *View {
	if c.viewsLayout != c.layout {
		c.viewsLayout = c.layout
		clear(c.views)
	}
	c.key = append(AppendString(c.key[:0], key), name...)
	if v := c.views[string(c.key)]; v != nil {
		return v
	}
	v := &View{Key: key, Name: name, layout: c.layout, domains: slices.Repeat([]int32{NoDomain}, c.slots), counted: make([]bool, c.slots)}
	c.views[string(c.key)] = v
	ids := map[string]int32{}
	for _, node := range c.Nodes() {
		value, ok := node.Node.Labels[key]
		if !ok {
			continue
		}
		id, known := ids[value]
		if !known {
			id = int32(len(v.Values))
			ids[value] = id
			v.Values, v.members = append(v.Values, value), append(v.members, nil)
		}
		v.domains[node.Index] = id
		if counts == nil || counts(node.Node) {
			v.counted[node.Index] = true
			if v.members[id] = append(v.members[id], node); len(v.members[id]) == 1 {
				v.Open++
			}
		}
	}
	return v
}

// Domain returns a node's domain, or NoDomain.
func (v *View) Domain(node *framework.NodeInfo) int32 { return v.domains[node.Index] }

// Members returns the nodes that count in a domain.
func (v *View) Members(domain int32) []*framework.NodeInfo { return v.members[domain] }

// Counts tells whether the pods on a node count.
func (v *View) Counts(node *framework.NodeInfo) bool {
	return node.Index < len(v.counted) && v.counted[node.Index]
}

// Tally counts a set's pods in each domain of a view.
type Tally struct {
	*View
	// In is the count by domain, and Total their sum.
	In    []int32
	Total int32

	having []int32 // how many open domains have each count
	least  int32
}

// Tally returns the set's counts, which follow every change until the layout's next.
func (s *PodSet) Tally(view *View) *Tally {
	for _, t := range s.tallies {
		if t.View == view {
			return t
		}
	}
	t := &Tally{View: view, In: make([]int32, len(view.Values)), having: []int32{int32(view.Open)}}
	for g := range s.groups {
		for node, count := range g.onNode {
			t.add(node, count)
		}
	}
	s.tallies = append(slices.DeleteFunc(s.tallies, func(t *Tally) bool { return t.layout != view.layout }), t)
	return t
}

func (t *Tally) add(node *framework.NodeInfo, delta int32) {
	if !t.Counts(node) {
		return
	}
	count := &t.In[t.Domain(node)]
	t.having[*count]--
	*count += delta
	t.Total += delta
	for int(*count) >= len(t.having) {
		t.having = append(t.having, 0)
	}
	t.having[*count]++
	for t.least = min(t.least, *count); t.having[t.least] == 0; {
		t.least++
	}
}

// Least returns the lowest count of any open domain, were one of them to change by delta.
func (t *Tally) Least(domain, delta int32) int32 {
	if delta == 0 {
		return t.least
	}
	count := t.In[domain]
	if delta < 0 || count > t.least || t.having[count] > 1 {
		return min(t.least, count+delta)
	}
	for next := count + 1; next < count+delta && int(next) < len(t.having); next++ {
		if t.having[next] > 0 {
			return next
		}
	}
	return count + delta
}
