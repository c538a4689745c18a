package reconcile

import (
	"container/heap"
	"sync"
	"sync/atomic"
	"time"
)

// Pace says how a timer behaves when the clock is advanced a long way. Without
// it, crossing a night would replay thousands of lease renewals.
type Pace int

const (
	// Exact timers each get a stop of the clock at their deadline.
	Exact Pace = iota
	// Heartbeat timers recur for ever. A long advance skips beats, but fires the
	// due ones first at each stop.
	Heartbeat
	// Watchdog timers are pushed back by a heartbeat. A long advance stops for
	// them only in its first minutes, by when each unfed one has fired.
	Watchdog
	paces
)

// Clock is wall time plus an offset that only grows, and the one timer queue of
// a cluster.
type Clock struct {
	offset   atomic.Int64
	activity *Activity

	mu      sync.Mutex
	timers  [paces]timerHeap
	alarm   *time.Timer
	alarmAt time.Time // zero while the alarm is not set
	leaping bool      // Advance decides what fires
	stopped bool
}

// NewClock returns a clock that is offset ahead of wall time. Firing timers
// count as activity.
func NewClock(activity *Activity, offset time.Duration) *Clock {
	c := &Clock{activity: activity}
	c.offset.Store(int64(offset))
	return c
}

// Now carries no monotonic reading, as it is compared with stored timestamps.
func (c *Clock) Now() time.Time { return time.Now().Round(0).Add(c.Offset()) }

// Since is the cluster time that has passed since t.
func (c *Clock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }

// Offset is how far the clock has been advanced.
func (c *Clock) Offset() time.Duration { return time.Duration(c.offset.Load()) }

// Stop keeps all timers from firing, for good.
func (c *Clock) Stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopped = true
	if c.alarm != nil {
		c.alarm.Stop()
	}
	// The runtime may keep the stopped alarm, and through these timers it would keep their owners.
	for pace := range c.timers {
		for c.timers[pace].Len() > 0 {
			heap.Pop(&c.timers[pace])
		}
	}
}

// Timer calls a function at a time of the cluster's clock.
type Timer struct {
	clock *Clock
	pace  Pace
	fire  func()
	at    time.Time
	index int // in the heap, or -1
}

// NewTimer returns a timer that is not yet set. fire may queue work, but must
// not block.
func (c *Clock) NewTimer(pace Pace, fire func()) *Timer {
	return &Timer{clock: c, pace: pace, fire: fire, index: -1}
}

// Set makes at the timer's one deadline.
func (t *Timer) Set(at time.Time) {
	c := t.clock
	c.mu.Lock()
	defer c.mu.Unlock()
	t.at = at
	if t.index < 0 {
		heap.Push(&c.timers[t.pace], t)
	} else {
		heap.Fix(&c.timers[t.pace], t.index)
	}
	if c.alarmAt.IsZero() || at.Before(c.alarmAt) {
		c.setAlarm(at)
	}
}

// Stop takes the deadline away. A call that is already being made goes ahead.
func (t *Timer) Stop() {
	t.clock.mu.Lock()
	defer t.clock.mu.Unlock()
	if t.index >= 0 {
		heap.Remove(&t.clock.timers[t.pace], t.index)
	}
}

func (c *Clock) setAlarm(at time.Time) {
	if c.stopped || c.leaping {
		return
	}
	c.alarmAt = at
	if c.alarm == nil {
		c.alarm = time.AfterFunc(at.Sub(c.Now()), func() { c.FireDue() })
	} else {
		c.alarm.Reset(at.Sub(c.Now()))
	}
}

// FireDue fires the timers whose time has come, and tells whether there were any.
func (c *Clock) FireDue() bool { return c.fireDue(false) }

func (c *Clock) fireDue(heartbeatsOnly bool) bool {
	c.mu.Lock()
	var due []*Timer
	now := c.Now()
	for _, pace := range []Pace{Heartbeat, Exact, Watchdog} {
		if c.stopped || (pace != Heartbeat && (heartbeatsOnly || c.leaping)) {
			break
		}
		for timers := &c.timers[pace]; timers.Len() > 0 && !(*timers)[0].at.After(now); {
			due = append(due, heap.Pop(timers).(*Timer))
		}
	}
	c.alarmAt = time.Time{}
	if next, ok := c.next(Exact, Heartbeat, Watchdog); ok {
		c.setAlarm(next)
	}
	if len(due) == 0 {
		c.mu.Unlock()
		return false
	}
	// Begun under the lock, so that nobody finds the timers gone and the cluster idle.
	c.activity.Begin()
	c.mu.Unlock()
	defer c.activity.End()
	for _, timer := range due {
		timer.fire()
	}
	return true
}

func (c *Clock) next(of ...Pace) (at time.Time, ok bool) {
	for _, pace := range of {
		if timers := c.timers[pace]; len(timers) > 0 && (!ok || timers[0].at.Before(at)) {
			at, ok = timers[0].at, true
		}
	}
	return at, ok
}

type timerHeap []*Timer

func (h timerHeap) Len() int           { return len(h) }
func (h timerHeap) Less(i, j int) bool { return h[i].at.Before(h[j].at) }

func (h timerHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *timerHeap) Push(x any) {
	timer := x.(*Timer)
	timer.index = len(*h)
	*h = append(*h, timer)
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	timer := (*h)[last]
	(*h)[last], timer.index = nil, -1
	*h = (*h)[:last]
	return timer
}
