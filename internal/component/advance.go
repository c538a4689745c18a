package component

import (
	"context"
	"time"
)

// WatchdogSpan is longer than the timeout of any Watchdog timer.
const WatchdogSpan = 2 * time.Minute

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
		if after, _ := e.Activity.State(); idle && after == before && e.Events.Flushed() {
			return nil
		}
	}
	return context.Cause(ctx)
}

// Advance moves the clock forward by d. It goes from timer to timer and settles at each, because a single jump would
// expire every node's lease. Calls must not overlap.
func (e Env) Advance(ctx context.Context, d time.Duration) error {
	if err := e.Settle(ctx); err != nil {
		return err
	}
	for moved := time.Duration(0); moved < d; {
		moved += e.Clock.Jump(d-moved, moved < WatchdogSpan)
		err := e.Settle(ctx)
		e.Clock.Resume()
		if err == nil {
			err = e.Settle(ctx)
		}
		if err != nil {
			// Make this the last stop, so that no timer stays parked.
			e.Clock.Jump(0, false)
			e.Clock.Resume()
			return err
		}
	}
	return nil
}
