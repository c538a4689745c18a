package reconcile

import (
	"context"
	"time"
)

// watchdogSpan is longer than any Watchdog timer is set for.
const watchdogSpan = 2 * time.Minute

// Settle returns once the cluster is idle: no write is in flight, every handler
// has seen the last one, every queue is empty, no timer is due and the events
// are written.
func (e Env) Settle(ctx context.Context) error {
	for ctx.Err() == nil {
		if err := e.Activity.Wait(ctx); err != nil {
			return err
		}
		if err := e.Events.Flush(ctx); err != nil {
			return err
		}
		before, idle := e.Activity.State()
		if err := e.CatchUp(ctx); err != nil {
			return err
		}
		e.Clock.FireDue()
		if after, _ := e.Activity.State(); idle && after == before && e.Events.flushed() {
			return nil
		}
	}
	return context.Cause(ctx)
}

// Advance moves the clock forward by d, from timer to timer, and settles at each
// stop: one jump would expire every node's lease. Calls must not overlap.
func (e Env) Advance(ctx context.Context, d time.Duration) error {
	if err := e.Settle(ctx); err != nil {
		return err
	}
	for moved := time.Duration(0); moved < d; {
		moved += e.Clock.leap(d-moved, moved < watchdogSpan)
		e.Clock.fireDue(true)
		err := e.Settle(ctx)
		e.Clock.land()
		if err != nil {
			return err
		}
		if err := e.Settle(ctx); err != nil {
			return err
		}
	}
	return nil
}

// leap moves the clock to the next stop, at most limit away, and holds back all
// but heartbeats until land.
func (c *Clock) leap(limit time.Duration, stopForWatchdogs bool) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	stops := []Pace{Exact}
	if stopForWatchdogs {
		stops = append(stops, Watchdog)
	}
	step := limit
	if next, ok := c.next(stops...); ok {
		step = min(max(next.Sub(c.Now()), 0), limit)
	}
	c.leaping = true
	c.offset.Add(int64(step))
	return step
}

func (c *Clock) land() {
	c.mu.Lock()
	c.leaping = false
	c.mu.Unlock()
	c.FireDue()
}
