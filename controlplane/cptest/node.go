package cptest

import (
	"context"

	"github.com/minicp-dev/minicp/controlplane"
)

// Node controls the hollow kubelet of one node. Each method settles the cluster afterwards.
type Node struct {
	c    *Cluster
	name string
}

// Node returns the node of that name.
func (c *Cluster) Node(name string) Node { return Node{c, name} }

// AddNodes adds nodes under the first free names of a pool, and returns the names once they are Ready.
func (c *Cluster) AddNodes(pool controlplane.NodePool) (names []string) {
	c.t.Helper()
	c.must("adding nodes", func(ctx context.Context) (err error) {
		names, err = c.cluster.AddNodes(ctx, pool)
		return err
	})
	c.Settle()
	return names
}

func (n Node) do(doing string, action func(ctx context.Context, name string) error) {
	n.c.t.Helper()
	n.c.must(doing+" "+n.name, func(ctx context.Context) error { return action(ctx, n.name) })
	n.c.Settle()
}

// Stop silences the node's kubelet. Advance the clock to see the cluster notice.
func (n Node) Stop() {
	n.c.t.Helper()
	n.do("stopping", n.c.cluster.StopNode)
}

// Start undoes Stop.
func (n Node) Start() {
	n.c.t.Helper()
	n.do("starting", n.c.cluster.StartNode)
}

// Remove deletes the node.
func (n Node) Remove() {
	n.c.t.Helper()
	n.do("removing", n.c.cluster.RemoveNode)
}

// Restart restarts the node's kubelet, which no pod's status shows.
func (n Node) Restart() {
	n.c.t.Helper()
	n.restart(controlplane.RestartOptions{})
}

// RestartForgettingProbes restarts the kubelet as older ones did: for the next
// second, Ready pods with a probe are unready and unready ones Ready.
func (n Node) RestartForgettingProbes() {
	n.c.t.Helper()
	n.restart(controlplane.RestartOptions{ForgetProbes: true})
}

func (n Node) restart(options controlplane.RestartOptions) {
	n.c.t.Helper()
	n.do("restarting", func(ctx context.Context, name string) error { return n.c.cluster.RestartNode(ctx, name, options) })
}
