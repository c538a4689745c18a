package cptest

import "context"

// Node controls the hollow kubelet of one node.
type Node struct {
	c    *Cluster
	name string
}

// Node returns the node of that name.
func (c *Cluster) Node(name string) Node { return Node{c, name} }

// Stop silences the node's kubelet. Advance the clock to see the cluster notice.
func (n Node) Stop() {
	n.c.t.Helper()
	n.c.must("stopping "+n.name, func(context.Context) error { return n.c.cluster.StopNode(n.name) })
}

// Start undoes Stop.
func (n Node) Start() {
	n.c.t.Helper()
	n.c.must("starting "+n.name, func(context.Context) error { return n.c.cluster.StartNode(n.name) })
}
