package controlplane

import (
	"context"

	etcdclient "go.etcd.io/etcd/client/v3/kubernetes"

	"github.com/minicp-dev/minicp/controlplane/internal/storage"
	"github.com/minicp-dev/minicp/internal/seed"
	"github.com/minicp-dev/minicp/internal/turns"
)

// useSeed sets a seeded cluster up, once its storage is open.
func (c *Cluster) useSeed(ctx context.Context) error {
	if c.config.Seed == 0 {
		return nil
	}
	// A cluster that is started again has another revision, and so draws no name or UID a second time.
	latest, err := c.backend.Client().Kubernetes.Get(ctx, storage.Root, etcdclient.GetOptions{})
	if err != nil {
		return err
	}
	epoch := latest.Revision
	if simulation := c.harness.Simulation; simulation != nil {
		epoch = simulation.Epoch
	}
	c.env.Seed, c.env.Turns = seed.New(c.config.Seed, epoch), turns.New(c.env.Clock, c.env.Activity)
	c.hub.SortInformers()
	return nil
}

// Batch calls send. In a cluster with a Seed, the clock stands still and no pod is scheduled until send returns, so the
// outcome does not depend on how fast it makes its writes. send must not wait for a pod or call Settle. Apply is a batch.
func (c *Cluster) Batch(ctx context.Context, send func() error) error {
	return c.env.Turns.Batch(ctx, send)
}

// write makes a write of the Cluster's own methods wait for the built-in components, as one from outside does.
func (c *Cluster) write(ctx context.Context, send func() error) (err error) {
	c.env.Turns.Write(ctx, func() { err = send() })
	return err
}
