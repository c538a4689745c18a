package clock

import (
	"container/heap"
	"time"
)

// Timer calls a function at a deadline on the cluster's clock.
type Timer struct {
	clock *Clock
	class TimerClass
	fire  func()
	at    time.Time
	in    TimerClass // whose heap holds it: its own class's, or parked
	index int        // in the heap, or -1
}

// NewTimer returns a timer that is not yet set. fire may queue work, but must
// not block.
func (c *Clock) NewTimer(class TimerClass, fire func()) *Timer {
	return &Timer{clock: c, class: class, fire: fire, index: -1}
}

// Set sets the timer's deadline, replacing any earlier one.
func (t *Timer) Set(at time.Time) {
	c := t.clock
	c.mu.Lock()
	defer c.mu.Unlock()
	t.at = at
	if c.parking && (t.class == Renewal || t.class == Watchdog) {
		t.moveTo(parked)
		return
	}
	t.moveTo(t.class)
	if (c.alarmAt.IsZero() || at.Before(c.alarmAt)) && !c.dormant(t.class, at) {
		c.setAlarm(at)
	}
}

// Stop cancels the timer. A callback that has already started is not interrupted.
func (t *Timer) Stop() {
	t.clock.mu.Lock()
	defer t.clock.mu.Unlock()
	t.remove()
}

func (t *Timer) remove() {
	if t.index >= 0 {
		heap.Remove(&t.clock.timers[t.in], t.index)
	}
}

func (t *Timer) moveTo(in TimerClass) {
	t.remove()
	t.in = in
	heap.Push(&t.clock.timers[in], t)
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
