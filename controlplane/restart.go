package controlplane

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/minicp-dev/minicp/internal/datadir"
)

// inheritance is what a cluster hands to its next life.
type inheritance struct {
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
	// A second handle keeps the port from being free for even a moment.
	socket, err := c.listener.(*net.TCPListener).File()
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	left := &inheritance{dir: c.dir}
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
	config.Manifests, config.Behaviors = nil, nil
	config.Nodes, config.NodePools, config.Faults = 0, nil, nil
	return (&Cluster{config: config, faults: c.faults, inherited: left}).open(ctx)
}
