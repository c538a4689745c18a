package clock

import (
	"slices"
	"time"
)

// Drive hands the timers to a driver, which is woken when one is due. It fires them with Hold, Step and Release, so
// that time stands still while it works. Call it before any timer is set.
func (c *Clock) Drive(wake func()) { c.wakeDriver = wake }

// Hold stops the clock at the last whole second, or at a deadline before that which has not fired. Stored timestamps
// have whole seconds, so any fraction would decide the order of deadlines that are computed from them.
func (c *Clock) Hold() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.held.Load() != 0 {
		return
	}
	at := c.unheld().Truncate(time.Second)
	if next, ok := c.next(c.firingClasses()...); ok && next.Before(at) {
		at = next
	}
	c.held.Store(max(at.UnixNano(), c.floor))
}

// Step moves a held clock to the next deadline and fires its timers. It returns false if that is still in the future.
func (c *Clock) Step() bool {
	c.mu.Lock()
	next, ok := c.nextDue()
	if !ok {
		c.mu.Unlock()
		return false
	}
	c.held.Store(max(next.UnixNano(), c.held.Load(), c.floor))
	due := c.popDue(c.Now())
	if slices.ContainsFunc(due, func(timer *Timer) bool { return timer.class == Exact }) {
		c.floor = c.held.Load()
	}
	c.mu.Unlock()
	for _, timer := range due {
		timer.fire()
	}
	return true
}

// Release lets a held clock follow wall time again.
func (c *Clock) Release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.held.Store(0)
	c.setNextAlarm()
}

// wakeIfDue is FireDue for a driven clock.
func (c *Clock) wakeIfDue() bool {
	c.mu.Lock()
	_, due := c.nextDue()
	c.alarmAt = time.Time{}
	if !due {
		c.setNextAlarm()
	}
	c.mu.Unlock()
	if due {
		c.wakeDriver()
	}
	return due
}

func (c *Clock) nextDue() (time.Time, bool) {
	next, ok := c.next(c.firingClasses()...)
	return next, ok && !next.After(c.unheld())
}
