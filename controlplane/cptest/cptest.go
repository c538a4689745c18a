// Package cptest gives a test a Kubernetes cluster of its own, in the test's
// process. Its methods fail the test instead of returning errors.
package cptest

import (
	"context"
	"testing"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/minicp-dev/minicp/controlplane"
)

// patience bounds each wait, so that a stuck test says where before go test's own timeout.
const patience = 2 * time.Minute

// Cluster is a cluster that lasts as long as its test.
type Cluster struct {
	t       testing.TB
	cluster *controlplane.Cluster
	client  kubernetes.Interface
}

// Start starts a cluster, and closes it when the test ends. It is safe under t.Parallel.
func Start(t testing.TB, config controlplane.Config) *Cluster {
	t.Helper()
	c := &Cluster{t: t}
	c.must("starting the cluster", func(ctx context.Context) (err error) {
		if c.cluster, err = controlplane.Start(ctx, config); err != nil {
			return err
		}
		t.Cleanup(func() {
			if err := c.cluster.Close(); err != nil {
				t.Errorf("closing the cluster: %v", err)
			}
		})
		c.client, err = kubernetes.NewForConfig(c.RESTConfig())
		return err
	})
	return c
}

func (c *Cluster) must(doing string, do func(context.Context) error) {
	c.t.Helper()
	// Not the test's context, which has ended by the time that its cleanups run.
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err := do(ctx); err != nil {
		c.t.Fatalf("%s: %v", doing, err)
	}
}

// RESTConfig returns a new client configuration for the cluster's administrator.
func (c *Cluster) RESTConfig() *rest.Config { return c.cluster.RESTConfig() }

// Client returns the administrator's client.
func (c *Cluster) Client() kubernetes.Interface { return c.client }

// Apply applies the manifests in files and folders, CRDs and namespaces first.
func (c *Cluster) Apply(paths ...string) {
	c.t.Helper()
	c.must("applying", func(ctx context.Context) error { return c.cluster.Apply(ctx, paths...) })
}

// ApplyYAML is Apply for manifests written in the test.
func (c *Cluster) ApplyYAML(manifests string) {
	c.t.Helper()
	c.must("applying", func(ctx context.Context) error { return c.cluster.ApplyYAML(ctx, manifests) })
}

// Settle returns once the built-in parts have nothing left to do, so that a test
// can assert that something did not happen.
func (c *Cluster) Settle() {
	c.t.Helper()
	c.must("waiting for the cluster to settle", c.cluster.Settle)
}

// Advance moves the cluster's clock forward, and settles.
func (c *Cluster) Advance(d time.Duration) {
	c.t.Helper()
	c.must("advancing the clock", func(ctx context.Context) error { return c.cluster.Advance(ctx, d) })
}

// Now is the cluster's time.
func (c *Cluster) Now() time.Time { return c.cluster.Now() }
