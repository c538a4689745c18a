package controlplane

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/minicp-dev/minicp/internal/clock"
	"github.com/minicp-dev/minicp/internal/component"
)

// wake lets a cluster in a bubble catch up on the heartbeats that it skips while nobody looks, and keeps them going for d.
func (c *Cluster) wake(d time.Duration) {
	if c.harness.Bubble != nil && c.env.Clock.Wake(d) {
		time.Sleep(clock.CatchUpTime)
	}
}

// observe wakes the cluster for a client's request. A write that could stop a node keeps it awake until that would be noticed.
func (c *Cluster) observe(user string, info *request.RequestInfo) error {
	var active time.Duration
	concernsNodes := info.Resource == "nodes" || info.Resource == "faults" || info.Namespace == corev1.NamespaceNodeLease
	if concernsNodes && !slices.Contains([]string{"get", "list", "watch"}, info.Verb) {
		active = component.WatchdogSpan
	}
	// Informers renew their watches all day.
	if concernsNodes || info.Verb != "watch" {
		c.wake(active)
	}
	return c.harness.Observe(user, info)
}

// sleep is Advance in a bubble, where all clocks move with time.Sleep.
func (c *Cluster) sleep(ctx context.Context, d time.Duration) error {
	end := time.Now().Add(d)
	c.wake(component.WatchdogSpan)
	select {
	case <-time.After(time.Until(end) - 2*clock.CatchUpTime):
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	c.wake(0)
	time.Sleep(time.Until(end))
	return c.env.Events.Flush(ctx)
}
