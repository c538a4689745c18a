package controlplane

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/minicp-dev/minicp/internal/datadir"
)

// restartState is what Restart carries over to the new Cluster.
type restartState struct {
	listener   net.Listener
	dir        *datadir.Dir
	offset     time.Duration
	probeState []byte
}

// Restart closes the cluster and returns it started again, with the same data,
// clock, faults, routes, programs, history, address and credentials. Clients keep working, but their watches
// end. It works for a cluster without a DataDir too. If it fails, both are closed.
func (c *Cluster) Restart(ctx context.Context) (*Cluster, error) {
	if c.running.Err() != nil {
		return nil, errors.New("the cluster has been closed")
	}
	listener, err := c.successorListener()
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	left := &restartState{dir: c.dir, listener: listener}
	c.keepsDir = true
	err = c.Close()
	left.offset = c.env.Clock.Offset()
	if c.fleet != nil && err == nil {
		left.probeState, err = c.fleet.ExportProbeState()
	}
	if err != nil {
		return nil, errors.Join(err, left.listener.Close(), left.dir.Close())
	}
	config := c.config
	config.withoutFirstStart()
	config.Faults, config.Routes = nil, nil
	return (&Cluster{config: config, harness: c.harness, faults: c.faults, history: c.history, routes: c.routes, programs: c.programs, inherited: left}).open(ctx)
}

// successorListener returns a second listener on the cluster's address, so that no other process can take the port in between.
func (c *Cluster) successorListener() (net.Listener, error) {
	if bubble := c.harness.Bubble; bubble != nil {
		return bubble.Listen(c.address.Port()), nil
	}
	socket, err := c.listener.(*net.TCPListener).File()
	if err != nil {
		return nil, err
	}
	listener, err := net.FileListener(socket)
	return listener, errors.Join(err, socket.Close())
}

// withoutFirstStart drops the settings that create objects.
func (c *Config) withoutFirstStart() {
	c.From = Source{}
	c.Manifests, c.Behaviors, c.ObjectBehaviors, c.Nodes, c.NodePools = nil, nil, nil, 0, nil
}
