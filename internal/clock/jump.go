package clock

import "time"

// Jump moves the clock to the next timer, or by limit if that is sooner, and returns how far it moved. It fires the
// heartbeats that are due. All other timers wait until Resume, so that a watchdog does not expire before its heartbeat
// has reset it.
//
// For example, take a lease renewal (Heartbeat) due in 10s and a Job's backoff (Exact) due in 60s. Jump moves 60s and
// renews the lease once, not six times. Resume then fires the backoff.
func (c *Clock) Jump(limit time.Duration, stopForWatchdogs bool) time.Duration {
	c.mu.Lock()
	stops := []TimerClass{Exact}
	if stopForWatchdogs {
		stops = append(stops, Watchdog)
	}
	step := limit
	if next, ok := c.next(stops...); ok {
		step = min(max(next.Sub(c.Now()), 0), limit)
	}
	c.jumping = true
	c.offset.Add(int64(step))
	c.mu.Unlock()
	c.FireDue()
	return step
}

// Resume ends a Jump, and fires the timers that waited for it.
func (c *Clock) Resume() {
	c.mu.Lock()
	c.jumping = false
	c.mu.Unlock()
	c.FireDue()
}
