package cptest

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/control"
	"github.com/minicp-dev/minicp/controlplane/internal/etcd"
	"github.com/minicp-dev/minicp/controlplane/internal/harness"
	"github.com/minicp-dev/minicp/controlplane/internal/process"
	"github.com/minicp-dev/minicp/internal/memnet"
)

const (
	// Settle ends after a quietPeriod without activity. It is longer than the polls of a manager that
	// starts, and shorter than the 2 s between the renewals of a leader election.
	quietPeriod = time.Second
	settleLimit = 2 * time.Minute
	// stuckAfter is the wall time for which a bubble's clock may stand still, with no request made, while the test waits.
	stuckAfter = time.Minute
)

// This cannot wait for the first bubble, because by then other tests' goroutines read the setting.
var _ = func() bool {
	process.PrepareForBubbles()
	return true
}()

// Bubble runs a test and its cluster in a testing/synctest bubble, over connections in memory. Controllers
// that the test starts with cp.RESTConfig() share the cluster's clock, and Settle and Advance wait for them.
//
// The clock starts at the real time, and moves only while all goroutines are blocked, so Advance and time.Sleep take no
// wall time. Nothing in the bubble may wait on a socket: switch off a manager's metrics and health servers. Call
// t.Parallel and t.Run outside it.
func Bubble(t *testing.T, config controlplane.Config, test func(t *testing.T, cp *Cluster)) {
	t.Helper()
	inBubble(t, func(t *testing.T, b *bubble) *Cluster {
		return start(t, config, harness.Options{Store: etcd.NewStore()}, &running{bubble: b})
	}, test)
}

type bubble struct {
	network memnet.Loopback
	loops   loopDetector
	// watches counts the watches opened, which show that a client is still starting.
	watches atomic.Int64
	// progress and cluster are for the goroutine that watches the bubble from outside.
	progress atomic.Int64
	cluster  atomic.Pointer[Cluster]
	// busyUntil, in Unix nanoseconds, keeps Settle from returning.
	busyUntil atomic.Int64
}

func (b *bubble) observe(user string, info *request.RequestInfo) error {
	b.progress.Add(1)
	if info.Verb == "watch" {
		b.watches.Add(1)
		return nil
	}
	return b.loops.observe(user, info)
}

func inBubble(t *testing.T, start func(*testing.T, *bubble) *Cluster, test func(*testing.T, *Cluster)) {
	t.Helper()
	b, now, done := &bubble{}, time.Now(), make(chan struct{})
	failedBefore := t.Failed()
	go func() {
		defer close(done)
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(time.Until(now.Round(0)))
			// Goroutines of libraries that sleep have to run out before the bubble ends.
			t.Cleanup(func() { time.Sleep(time.Hour) })
			go b.reportProgress(t.Context())
			cp := start(t, b)
			b.cluster.Store(cp)
			t.Cleanup(func() {
				if loop := b.loops.take(); loop != nil {
					t.Error(cp.describeLoop(loop))
				}
			})
			test(t, cp)
		})
	}()
	for seen := int64(-1); ; {
		select {
		case <-done:
			if t.Failed() && !failedBefore {
				t.FailNow()
			}
			return
		case <-time.After(stuckAfter):
		}
		progress := b.progress.Load()
		if cp := b.cluster.Load(); progress == seen && cp != nil && b.loops.waiting.Load() {
			t.Fatalf("the bubble's clock has stood still for %s: a goroutine spins, or waits for a socket, or for a mutex whose holder sleeps%s",
				stuckAfter, cp.historyReport(control.Query{}))
		}
		seen = progress
	}
}

// reportProgress shows the outside that time passes.
func (b *bubble) reportProgress(ctx context.Context) {
	for {
		select {
		case <-time.After(10 * time.Minute):
			b.progress.Add(1)
		case <-ctx.Done():
			return
		}
	}
}

// pass lets time pass in the bubble, and fails the test if a controller loops meanwhile.
func (c *Cluster) pass(d time.Duration) {
	c.t.Helper()
	b := c.bubble
	b.loops.waiting.Store(true)
	ctx, stop := b.loops.untilLoop()
	err := c.cluster.Advance(ctx, d)
	stop()
	synctest.Wait()
	b.loops.waiting.Store(false)
	b.progress.Add(1)
	if loop := b.loops.take(); loop != nil {
		c.t.Fatal(c.describeLoop(loop))
	} else if err != nil {
		c.t.Fatalf("advancing the clock: %v", err)
	}
}

// settleBubble returns after a quiet period in which no client opened a watch, changed anything or was rejected.
func (c *Cluster) settleBubble() {
	c.t.Helper()
	for deadline := time.Now().Add(settleLimit); ; {
		watches := c.bubble.watches.Load()
		mark, err := c.cluster.Mark()
		c.must("settling", func(context.Context) error { return err })
		c.pass(quietPeriod)
		writes, _ := c.cluster.History(control.Query{After: mark})
		writes = slices.DeleteFunc(writes, func(w control.Write) bool {
			return w.IsRoutine() || w.Revision == 0 && w.Code == 0 || !c.bubble.loops.isClient(w.User)
		})
		if len(writes) == 0 && watches == c.bubble.watches.Load() && time.Now().UnixNano() > c.bubble.busyUntil.Load() {
			c.must("settling", c.cluster.Settle)
			return
		}
		if time.Now().After(deadline) {
			c.t.Fatalf("a controller never rests: it was still writing after %s%s", settleLimit, c.historyReport(control.Query{}))
		}
	}
}
