package controlplane

import (
	"context"
	"fmt"
	"os"

	"github.com/minicp-dev/minicp/controlplane/internal/apiserver"
	"github.com/minicp-dev/minicp/controlplane/internal/etcd"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/health"
)

// readyChecks are the checks of /readyz that the API server cannot make by itself.
func (c *Cluster) readyChecks() []apiserver.Check {
	monitor := c.env.Health
	return []apiserver.Check{
		{Name: "components", Run: func(context.Context) error { return monitor.Check() }},
		{Name: "data-dir", Run: func(context.Context) error { return c.checkDataDir() }},
		{Name: "storage-space", Run: func(ctx context.Context) error {
			if c.checkDataDir() == nil {
				return c.backend.CheckSpace(ctx)
			}
			return nil // The check above reports that.
		}},
	}
}

func (c *Cluster) checkDataDir() error {
	if embedded, ok := c.backend.(*etcd.Embedded); ok {
		return embedded.CheckFiles()
	}
	if _, err := os.Stat(c.dir.Path(externalFile)); err != nil && c.harness.Store == nil {
		return fmt.Errorf("the data dir has been removed (%w): the cluster's keys are lost when it stops", err)
	}
	return nil
}

// monitored is a built-in component that fails /readyz if it returns before the cluster stops.
type monitored struct {
	component.Runnable
	name    string
	monitor *health.Monitor
}

func (m monitored) Run(ctx context.Context) {
	defer func() {
		if ctx.Err() == nil {
			m.monitor.Died(m.name)
		}
	}()
	m.Runnable.Run(ctx)
}
