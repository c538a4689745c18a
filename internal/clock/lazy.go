package clock

import (
	"time"
)

// CatchUpTime is how long a lazy clock gives overdue renewals before it fires other timers. In a
// synctest bubble, time passes only when all goroutines are blocked, so the shortest wait is enough.
const CatchUpTime = time.Microsecond

// laziness lets time pass in a synctest bubble as cheaply as in an advance. Only Exact timers wake a dormant
// clock. The others fire along with those, or when Wake is called.
type laziness struct {
	activeUntil, heldUntil time.Time
}

// Lazy makes the clock dormant except for a while after each Wake. Call it before any timer is set, and only in a bubble.
func (c *Clock) Lazy() { c.lazy = &laziness{} }

// Wake fires the timers that are overdue, and keeps a lazy clock active for d. It reports whether it fired any.
func (c *Clock) Wake(d time.Duration) bool {
	c.mu.Lock()
	if until := c.Now().Add(d); c.lazy != nil && until.After(c.lazy.activeUntil) {
		c.lazy.activeUntil = until
	}
	c.mu.Unlock()
	return c.FireDue()
}

func (c *Clock) dormant(class TimerClass, at time.Time) bool {
	return c.lazy != nil && class != Exact && at.After(c.lazy.activeUntil)
}

// holdForRenewals reports whether Exact and Watchdog timers have to wait, because they would see the leases of live nodes as expired.
func (c *Clock) holdForRenewals(now time.Time) bool {
	if c.lazy == nil {
		return false
	}
	if due, ok := c.next(Renewal); ok && due.Before(now) {
		c.lazy.heldUntil = now.Add(CatchUpTime)
	}
	return now.Before(c.lazy.heldUntil)
}

func (c *Clock) nextAlarm() (at time.Time, ok bool) {
	if c.lazy != nil && c.Now().Before(c.lazy.heldUntil) {
		return c.lazy.heldUntil, true
	}
	if at, ok = c.next(c.firingClasses()...); c.dormant(Heartbeat, at) {
		return c.next(Exact)
	}
	return at, ok
}
