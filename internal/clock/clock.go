// Package clock is the cluster's clock: wall time plus an offset that tests can advance, with one
// timer queue.
package clock

import (
	"container/heap"
	"sync"
	"sync/atomic"
	"time"

	"github.com/minicp-dev/minicp/internal/activity"
)

// TimerClass says how a timer behaves when the clock is advanced a long way. Without classes, advancing by a night
// would replay thousands of lease renewals.
type TimerClass int

const (
	// Exact timers stop an advance at their deadline, and fire there.
	Exact TimerClass = iota
	// Heartbeat timers are periodic, like health checks. An advance does not stop for them, but wherever it stops, the
	// overdue ones fire first.
	Heartbeat
	// Renewal timers are heartbeats whose only purpose is to reset a Watchdog, like a node's lease renewals. They fire
	// at an advance's first and last stops. See Jump.
	Renewal
	// Watchdog timers are timeouts that a renewal resets. An advance stops for them only during its first minutes,
	// which is long enough for every watchdog without a renewal to fire.
	Watchdog
	// parked is the heap of the renewals and watchdogs that wait for the end of an advance.
	parked
	timerClasses
)

// Clock is wall time plus an offset that only grows, and the one timer queue of
// a cluster.
type Clock struct {
	offset   atomic.Int64
	activity *activity.Counter
	// held is the time, in Unix nanoseconds, at which a driver has stopped the clock, or 0.
	held       atomic.Int64
	wakeDriver func()
	// origin, if set, takes the place of wall time.
	origin time.Time

	mu      sync.Mutex
	timers  [timerClasses]timerHeap
	alarm   *time.Timer
	alarmAt time.Time // zero while the alarm is not set
	jumping bool      // between Jump and Resume
	parking bool      // jumping, and not to the last stop
	stopped bool
	floor   int64     // a driver never holds the clock before this
	lazy    *laziness // nil unless Lazy was called
}

// New returns a clock that is ahead of wall time by offset. A timer that is firing counts as activity.
func New(activity *activity.Counter, offset time.Duration) *Clock {
	c := &Clock{activity: activity}
	c.offset.Store(int64(offset))
	return c
}

// Now returns the cluster time. It has no monotonic reading, because it is compared with stored timestamps.
func (c *Clock) Now() time.Time {
	if held := c.held.Load(); held != 0 {
		return time.Unix(0, held)
	}
	return c.unheld()
}

func (c *Clock) unheld() time.Time {
	if !c.origin.IsZero() {
		return c.origin.Add(c.Offset())
	}
	return time.Now().Round(0).Add(c.Offset())
}

// Detach makes the clock show origin plus its offset, so that only Jump moves it. Call it before any timer is set.
func (c *Clock) Detach(origin time.Time) { c.origin = origin }

// NextDeadline returns when the next Exact timer is due, if one is set.
func (c *Clock) NextDeadline() (time.Time, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.next(Exact)
}

// IsWallTime reports whether the cluster's time is the machine's.
func (c *Clock) IsWallTime() bool { return c.Offset() == 0 && c.wakeDriver == nil }

// Since is the cluster time that has passed since t.
func (c *Clock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }

// Offset is how far the clock has been advanced.
func (c *Clock) Offset() time.Duration { return time.Duration(c.offset.Load()) }

// Stop permanently stops all timers.
func (c *Clock) Stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopped = true
	if c.alarm != nil {
		c.alarm.Stop()
	}
	// The runtime may hold on to the stopped alarm. Drop the timers, so that their owners can be garbage collected.
	for class := range c.timers {
		for c.timers[class].Len() > 0 {
			heap.Pop(&c.timers[class])
		}
	}
}

func (c *Clock) setAlarm(at time.Time) {
	if c.stopped || c.jumping {
		return
	}
	c.alarmAt = at
	if c.alarm == nil {
		c.alarm = time.AfterFunc(at.Sub(c.unheld()), func() { c.FireDue() })
	} else {
		c.alarm.Reset(at.Sub(c.unheld()))
	}
}

// FireDue fires the timers whose deadline has passed, and reports whether there were any.
func (c *Clock) FireDue() bool {
	if c.wakeDriver != nil {
		return c.wakeIfDue()
	}
	c.mu.Lock()
	due := c.popDue(c.Now())
	c.alarmAt = time.Time{}
	c.setNextAlarm()
	if len(due) == 0 {
		c.mu.Unlock()
		return false
	}
	// Begin under the lock. Otherwise Settle could see no due timer and no activity before the callbacks have run.
	c.activity.Begin()
	c.mu.Unlock()
	defer c.activity.End()
	for _, timer := range due {
		timer.fire()
	}
	return true
}

// firingClasses lists the classes of timers that may fire now, in the order in which they do.
func (c *Clock) firingClasses() []TimerClass {
	switch {
	case c.stopped:
		return nil
	case c.jumping:
		return []TimerClass{Heartbeat, Renewal}
	}
	return []TimerClass{Heartbeat, Renewal, Exact, Watchdog}
}

func (c *Clock) popDue(now time.Time) (due []*Timer) {
	held := c.holdForRenewals(now)
	for _, class := range c.firingClasses() {
		if class == Exact && held {
			break
		}
		for timers := &c.timers[class]; timers.Len() > 0 && !(*timers)[0].at.After(now); {
			due = append(due, heap.Pop(timers).(*Timer))
		}
	}
	return due
}

func (c *Clock) setNextAlarm() {
	if next, ok := c.nextAlarm(); ok {
		c.setAlarm(next)
	}
}

func (c *Clock) next(of ...TimerClass) (at time.Time, ok bool) {
	for _, class := range of {
		if timers := c.timers[class]; len(timers) > 0 && (!ok || timers[0].at.Before(at)) {
			at, ok = timers[0].at, true
		}
	}
	return at, ok
}
