package controlplane

import (
	"context"
	"errors"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/minicp-dev/minicp/controlplane/control"
	"github.com/minicp-dev/minicp/controlplane/internal/controlapi"
	"github.com/minicp-dev/minicp/controlplane/internal/history"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
)

// ErrHistoryTruncated says that writes which a query asks for may have been pushed out of the history.
var ErrHistoryTruncated = errors.New("the history is full, so its oldest writes are gone")

// History returns the selected writes and rejected requests, oldest first. With ErrHistoryTruncated it returns those that are left.
func (c *Cluster) History(query control.Query) ([]control.Write, error) {
	if c.history == nil {
		return nil, history.ErrOff
	}
	result := c.history.Query(query)
	if result.Truncated {
		return result.Writes, ErrHistoryTruncated
	}
	return result.Writes, nil
}

// Mark returns the present position in the history, for Query.After.
func (c *Cluster) Mark() (int64, error) {
	if c.history == nil {
		return 0, history.ErrOff
	}
	last, _ := c.history.Last()
	return last, nil
}

// RulesNeeded returns the smallest RBAC rules that allow every request that a user has sent so far.
func (c *Cluster) RulesNeeded(user string) ([]rbacv1.PolicyRule, error) {
	if c.history == nil {
		return nil, history.ErrOff
	}
	return c.history.Rules(user), nil
}

// WaitQuiet is Settle, and also waits until no client has written anything but Leases and Events for a
// period of wall time. It cannot see a controller that is about to write after a longer pause.
func (c *Cluster) WaitQuiet(ctx context.Context, period time.Duration) error {
	if period > 0 && c.history == nil {
		return history.ErrOff
	}
	for began := time.Now(); ; {
		if err := c.Settle(ctx); err != nil || period <= 0 {
			return err
		}
		left := period - min(time.Since(began), time.Since(c.history.LastWrite()))
		if left <= 0 {
			return nil
		}
		select {
		case <-time.After(left):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (c *Cluster) controlAPI() []registry.Declaration {
	return controlapi.Declarations(controlapi.Cluster{
		Clock: c.env.Clock, Advance: c.Advance, Settle: c.WaitQuiet, Faults: c.faults, ValidateFault: checkFault, Routes: c.routes, History: c.history,
	})
}
