package reconcile

import (
	"slices"
	"sync"
	"time"

	"github.com/minicp-dev/minicp/internal/activity"
)

// maxDeferral is the longest that a Deferrable write waits.
const maxDeferral = 50 * time.Millisecond

// deferrals leaves Deferrable writes out of plans while the cluster is busy. It queues such a key again once the cluster
// has nothing else to do, or after maxDeferral, and then lets its writes through.
//
// For example, each step of a DaemonSet's update changes its status four times. If the steps take 2ms, one status is
// written for every 25 steps, and none of them holds a step up.
type deferrals[K comparable] struct {
	activity *activity.Counter
	queue    func(K)

	mu sync.Mutex
	// waiting holds a timer for each key with a deferred write. The timer is nil once the write is due.
	waiting map[K]*time.Timer
}

// due reports whether key's deferred writes must be sent by the plan that is about to be computed.
func (d *deferrals[K]) due(key K) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	timer, waits := d.waiting[key]
	if !waits || timer != nil {
		return false
	}
	delete(d.waiting, key)
	return true
}

// postpone removes the Deferrable writes from key's plan.
func (d *deferrals[K]) postpone(key K, plan *Plan) {
	deferred := false
	for i := range plan.Steps {
		step := &plan.Steps[i]
		before := len(step.Writes)
		step.Writes = slices.DeleteFunc(step.Writes, func(w Write) bool { return w.Deferrable })
		deferred = deferred || len(step.Writes) < before
	}
	if !deferred {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, waits := d.waiting[key]; waits {
		return
	}
	if d.waiting == nil {
		d.waiting = map[K]*time.Timer{}
	}
	d.activity.Begin()
	d.waiting[key] = d.activity.Yield(maxDeferral, func() {
		d.mu.Lock()
		d.waiting[key] = nil
		d.mu.Unlock()
		d.queue(key)
		d.activity.End()
	})
}

func (d *deferrals[K]) stop() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, timer := range d.waiting {
		if timer != nil && timer.Stop() {
			d.activity.End()
		}
	}
}
