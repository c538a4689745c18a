package cache

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/scheduler/framework"
)

// NoDomain is the domain of a node that lacks the label.
const NoDomain = -1

// Topology divides the nodes into domains by one label, and marks the nodes that are eligible.
type Topology struct {
	Key string
	// Name identifies the rule that picks the eligible nodes.
	Name string
	// Values has the label's value for each domain.
	Values []string
	// EligibleDomains is the number of domains with an eligible node.
	EligibleDomains int

	topologyVersion uint64
	domains         []int32                 // by node index
	eligible        []bool                  // by node index
	members         [][]*framework.NodeInfo // the eligible nodes, by domain
}

// Topology returns the domains of a label. If isEligible is not nil, it picks the eligible nodes by their labels
// and taints, and name must identify it for caching.
func (c *Cache) Topology(key, name string, isEligible func(*corev1.Node) bool) *Topology {
	if c.topologiesVersion != c.topologyVersion {
		c.topologiesVersion = c.topologyVersion
		clear(c.topologies)
	}
	c.key = append(AppendString(c.key[:0], key), name...)
	if v := c.topologies[string(c.key)]; v != nil {
		return v
	}
	v := &Topology{Key: key, Name: name, topologyVersion: c.topologyVersion, domains: slices.Repeat([]int32{NoDomain}, c.indexLimit), eligible: make([]bool, c.indexLimit)}
	c.topologies[string(c.key)] = v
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
		if isEligible == nil || isEligible(node.Node) {
			v.eligible[node.Index] = true
			if v.members[id] = append(v.members[id], node); len(v.members[id]) == 1 {
				v.EligibleDomains++
			}
		}
	}
	return v
}

// Domain returns a node's domain, or NoDomain.
func (v *Topology) Domain(node *framework.NodeInfo) int32 { return v.domains[node.Index] }

// Members returns a domain's eligible nodes.
func (v *Topology) Members(domain int32) []*framework.NodeInfo { return v.members[domain] }

// Eligible reports whether the pods on a node are counted.
func (v *Topology) Eligible(node *framework.NodeInfo) bool {
	return node.Index < len(v.eligible) && v.eligible[node.Index]
}

// DomainCounts counts a set's pods in each domain of a topology.
type DomainCounts struct {
	*Topology
	// In is the count by domain, and Total their sum.
	In    []int32
	Total int32

	domainsWithCount []int32 // by count, how many eligible domains have it
	minimum          int32
}

// DomainCounts returns the set's counts. They are kept up to date until the topologyVersion changes.
func (s *PodSet) DomainCounts(topology *Topology) *DomainCounts {
	for _, t := range s.domainCounts {
		if t.Topology == topology {
			return t
		}
	}
	t := &DomainCounts{Topology: topology, In: make([]int32, len(topology.Values)), domainsWithCount: []int32{int32(topology.EligibleDomains)}}
	for g := range s.groups {
		for node, count := range g.onNode {
			t.add(node, count)
		}
	}
	s.domainCounts = append(slices.DeleteFunc(s.domainCounts, func(t *DomainCounts) bool { return t.topologyVersion != topology.topologyVersion }), t)
	return t
}

func (t *DomainCounts) add(node *framework.NodeInfo, delta int32) {
	if !t.Eligible(node) {
		return
	}
	count := &t.In[t.Domain(node)]
	t.domainsWithCount[*count]--
	*count += delta
	t.Total += delta
	for int(*count) >= len(t.domainsWithCount) {
		t.domainsWithCount = append(t.domainsWithCount, 0)
	}
	t.domainsWithCount[*count]++
	for t.minimum = min(t.minimum, *count); t.domainsWithCount[t.minimum] == 0; {
		t.minimum++
	}
}

// Min returns the lowest count of any eligible domain, as it would be if domain's count changed by delta.
func (t *DomainCounts) Min(domain, delta int32) int32 {
	if delta == 0 {
		return t.minimum
	}
	count := t.In[domain]
	if delta < 0 || count > t.minimum || t.domainsWithCount[count] > 1 {
		return min(t.minimum, count+delta)
	}
	for next := count + 1; next < count+delta && int(next) < len(t.domainsWithCount); next++ {
		if t.domainsWithCount[next] > 0 {
			return next
		}
	}
	return count + delta
}
