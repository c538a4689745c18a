package ui

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/minicp-dev/minicp/controlplane/twin"
	"github.com/minicp-dev/minicp/internal/term"
)

// Source is the cluster that a page shows.
type Source struct {
	// Name is its context, or its file.
	Name string
	// Config is asked again after a lost connection, since a new cluster may have another port and other keys.
	Config func() (*rest.Config, error)
	// Flags make a command act on this cluster.
	Flags []string
	// Dump is set if the source is a file. Config then leads into it.
	Dump *twin.Twin
	// Options are for the twins of a live cluster.
	Options twin.Options
}

// Status is the state of the connection to the cluster.
type Status struct {
	Cluster string `json:"cluster"`
	// Loaded is set once the cluster has been read.
	Loaded bool `json:"loaded"`
	// Lost says why the cluster does not answer.
	Lost string `json:"lost,omitempty"`
	// Version grows when anything changes.
	Version int64 `json:"version"`
}

const (
	pingEvery   = time.Second
	pingTimeout = 5 * time.Second
)

// cluster keeps a mirror of the source, and replaces it after a lost connection.
type cluster struct {
	Source

	mu      sync.Mutex
	state   Status
	mirror  *mirror
	changed chan struct{} // created on demand, closed at the next change
}

func newCluster(source Source) *cluster {
	return &cluster{Source: source, state: Status{Cluster: source.Name}}
}

func (c *cluster) status() (Status, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.changed == nil {
		c.changed = make(chan struct{})
	}
	return c.state, c.changed
}

// update makes a change, if it is given one, and tells the pages.
func (c *cluster) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if change != nil {
		change()
	}
	if c.state.Version++; c.changed != nil {
		close(c.changed)
		c.changed = nil
	}
}

// current waits for the first mirror. After a lost connection it returns the last one.
func (c *cluster) current(ctx context.Context) (*mirror, error) {
	for {
		status, changed := c.status()
		if status.Loaded {
			c.mu.Lock()
			defer c.mu.Unlock()
			return c.mirror, nil
		} else if status.Lost != "" {
			return nil, errors.New(status.Lost)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (c *cluster) follow(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := c.connect(ctx); ctx.Err() == nil {
			c.update(func() { c.state.Lost = err.Error() })
		}
	}, pingEvery)
}

// connect mirrors the cluster until it stops answering.
func (c *cluster) connect(ctx context.Context) error {
	config, err := c.Config()
	if err != nil {
		return err
	}
	m, err := newMirror(c, config)
	if err != nil {
		return err
	} else if err := m.ping(ctx); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return m.run(ctx, func() { c.update(func() { c.mirror, c.state.Loaded, c.state.Lost = m, true, "" }) })
	})
	group.Go(func() error {
		return wait.PollUntilContextCancel(ctx, pingEvery, false, func(ctx context.Context) (bool, error) { return false, m.ping(ctx) })
	})
	return group.Wait()
}

// minicp returns a command line for this cluster.
func (s Source) minicp(args ...string) string {
	return term.CommandLine(slices.Concat([]string{"minicp"}, args, s.Flags)...)
}

// kubectl returns a command line for this cluster, or none for a dump.
func (s Source) kubectl(args ...string) []string {
	if s.Dump != nil {
		return nil
	}
	return []string{term.CommandLine(slices.Concat([]string{"kubectl"}, args, s.Flags)...)}
}
