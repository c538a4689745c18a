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
// clock, faults, address and credentials. Clients keep working, but their watches
// end. It works for a cluster without a DataDir too. If it fails, both are closed.
func (c *Cluster) Restart(ctx context.Context) (*Cluster, error) {
	if c.running.Err() != nil {
		return nil, errors.New("the cluster has been closed")
	}
	// Duplicate the socket, so that no other process can take the port in between.
	socket, err := c.listener.(*net.TCPListener).File()
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	left := &restartState{dir: c.dir}
	left.listener, err = net.FileListener(socket)
	if err = errors.Join(err, socket.Close()); err != nil {
		return nil, errors.Join(err, c.Close())
	}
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
	config.Manifests, config.Behaviors, config.ObjectBehaviors = nil, nil, nil
	config.Nodes, config.NodePools, config.Faults = 0, nil, nil
	return (&Cluster{config: config, faults: c.faults, inherited: left}).open(ctx)
}
