package shell

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/minicp-dev/minicp/internal/clock"
	"github.com/minicp-dev/minicp/internal/delay"
	"github.com/minicp-dev/minicp/kubeletsim/internal/thread"
	"github.com/minicp-dev/minicp/kubeletsim/internal/vfs"
)

// The limits of one container's scripts.
const (
	maxScriptBytes   = 256 << 10
	maxValueBytes    = 4 << 20
	maxVariableBytes = 16 << 20
	maxDepth         = 200
	maxThreads       = 128
	// maxInputBytes bounds what a tool such as sort holds in memory.
	maxInputBytes = vfs.MaxVolumeBytes
)

const (
	// A process that has not slept for sliceSteps statements and writes waits its turn. All such processes of a cluster
	// together get one slice in each sliceEvery.
	sliceSteps = 1000
	sliceEvery = 5 * time.Millisecond
	// After busySlices it is taken for a busy loop. Settle no longer waits for it, and its pause doubles every
	// doubleEvery slices, so that a day in a bubble ends too.
	busySlices, doubleEvery = 200, 100
	maxPause                = 10 * time.Minute
	// exactSleeps is how many sleeps of an endless loop an advance of the clock stops for.
	exactSleeps = 1000
	// networkSettleTimeout is how long Settle waits for a script that waits for an answer from the network.
	networkSettleTimeout = time.Second
)

// Throttle shares a bounded part of a core among a cluster's busy scripts. The zero value is ready.
type Throttle struct {
	mu   sync.Mutex
	next time.Time
}

// turn returns how long the caller has to wait for its next slice.
func (t *Throttle) turn() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	wait := max(time.Until(t.next), 0)
	t.next = time.Now().Add(wait + sliceEvery)
	return wait
}

// step counts a unit of work, and pauses a process that has done much of it.
func (j *job) step(ctx context.Context) error {
	steps := j.steps.Add(1)
	switch {
	case steps%sliceSteps != 0 || ctx.Err() != nil:
	case j.dry != nil:
		j.abort(errLive)
	default:
		pause, busyFor := j.Throttle.turn(), maxPause
		if excess := steps/sliceSteps - busySlices; excess > 0 {
			pause, busyFor = min(pause+sliceEvery<<min(excess/doubleEvery, 20), maxPause), 0
		}
		thread.From(ctx).Await(busyFor, func() {
			select {
			case <-time.After(pause):
			case <-ctx.Done():
			}
		})
	}
	return context.Cause(ctx)
}

func (j *job) now() time.Time {
	if j.dry != nil {
		j.dry.readsClock = true
		return time.Time{}
	}
	return j.Clock.Now()
}

// sleep waits on the cluster's clock. A duration past delay.Max is for ever.
func (j *job) sleep(ctx context.Context, d time.Duration) error {
	switch {
	case j.dry != nil:
		return j.dry.sleep(j, d)
	case j.Endless && j.sleeps.Add(1) > exactSleeps:
		return j.sleepLazily(ctx, d)
	}
	return j.sleepOn(ctx, clock.Exact, d)
}

// sleepLazily is a sleep that an advance of the clock does not stop for.
func (j *job) sleepLazily(ctx context.Context, d time.Duration) error {
	return j.sleepOn(ctx, clock.Heartbeat, d)
}

func (j *job) sleepOn(ctx context.Context, class clock.TimerClass, d time.Duration) error {
	if d >= 2*sliceEvery {
		j.steps.Store(0)
	}
	t, until := thread.From(ctx), j.Clock.Now().Add(min(d, delay.Max))
	var fired atomic.Bool
	timer := j.Clock.NewTimer(class, func() {
		fired.Store(true)
		t.Wake()
	})
	defer timer.Stop()
	if d <= delay.Max {
		timer.Set(until)
	}
	for !fired.Load() {
		if err := t.Park(ctx); err != nil {
			return err
		}
	}
	return nil
}

var errTimedOut = errors.New("timed out")

// WithTimeout is context.WithTimeout on the cluster's clock. Zero means none.
func (sys *System) WithTimeout(ctx context.Context, d time.Duration) (context.Context, func()) {
	t := thread.From(ctx)
	ctx, cancel := context.WithCancelCause(ctx)
	timer := sys.Clock.NewTimer(clock.Exact, func() {
		cancel(errTimedOut)
		t.Wake()
	})
	if d > 0 {
		timer.Set(sys.Clock.Now().Add(min(d, delay.Max)))
	}
	return ctx, func() {
		timer.Stop()
		cancel(nil)
	}
}

// parseSeconds reads a duration as sleep does: a number, with s, m, h or d after it, or infinity.
func parseSeconds(text string) (time.Duration, error) {
	unit := time.Second
	for suffix, d := range map[string]time.Duration{"m": time.Minute, "h": time.Hour, "d": 24 * time.Hour} {
		if strings.HasSuffix(text, suffix) {
			unit = d
		}
	}
	count, err := strconv.ParseFloat(strings.TrimRight(text, "smhd"), 64)
	if err != nil || !(count >= 0) {
		return 0, fmt.Errorf("invalid number '%s'", text)
	}
	return time.Duration(min(count*float64(unit), float64(delay.Max+time.Hour))), nil
}
