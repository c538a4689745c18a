package clock

import "time"

// Jump moves the clock to the next timer, or by limit if that is sooner, and returns how far it moved. It fires the
// heartbeats and renewals that are due. All other timers wait until Resume, so that a watchdog does not expire before
// its renewal has reset it.
//
// A renewal or watchdog that is set between Jump and Resume belongs to something that is alive. It is parked until the
// jump that reaches its limit, or until it is set again at another time.
//
// For example, take a lease renewal due in 10s, a CronJob (Exact) due every minute, and a limit of an hour. The first
// Jump moves 60s and renews the lease once, not six times. Resume then starts the CronJob. The next 58 jumps leave the
// lease and its watchdog alone, and the last renews it.
func (c *Clock) Jump(limit time.Duration, stopForWatchdogs bool) time.Duration {
	c.mu.Lock()
	stops := []TimerClass{Exact}
	if stopForWatchdogs {
		stops = append(stops, Watchdog)
	}
	now := c.unheld()
	stop := now.Add(limit)
	if next, ok := c.next(stops...); ok && next.Before(stop) {
		stop = next
	}
	step := max(stop.Sub(now), 0)
	c.floor = max(c.floor, stop.UnixNano())
	c.jumping, c.parking = true, step < limit
	for waiting := &c.timers[parked]; !c.parking && waiting.Len() > 0; {
		timer := (*waiting)[waiting.Len()-1]
		timer.moveTo(timer.class)
	}
	c.offset.Add(int64(step))
	c.mu.Unlock()
	c.FireDue()
	return step
}

// Resume ends a Jump, and fires the timers that waited for it.
func (c *Clock) Resume() {
	c.mu.Lock()
	c.jumping, c.parking = false, false
	c.mu.Unlock()
	c.FireDue()
}
