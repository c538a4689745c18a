package component

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minicp-dev/minicp/internal/activity"
	"github.com/minicp-dev/minicp/internal/clock"
	"github.com/minicp-dev/minicp/internal/recorder"
)

func TestAdvanceStopsAtTimersAndSkipsHeartbeats(t *testing.T) {
	env := Env{Activity: &activity.Counter{}, CatchUp: func(context.Context) error { return nil }}
	env.Clock = clock.New(env.Activity, 0)
	env.Events = recorder.New(nil, env.Clock, env.Activity)
	t.Cleanup(env.Clock.Stop)
	start := env.Clock.Now()
	var (
		beats, expiries atomic.Int32
		beat, watch     *clock.Timer
		fired           []time.Duration
	)
	watch = env.Clock.NewTimer(clock.Watchdog, func() { expiries.Add(1) })
	beat = env.Clock.NewTimer(clock.Heartbeat, func() {
		beats.Add(1)
		watch.Set(env.Clock.Now().Add(50 * time.Second))
		beat.Set(env.Clock.Now().Add(10 * time.Second))
	})
	beat.Set(start)
	note := func() { fired = append(fired, env.Clock.Since(start).Truncate(time.Minute)) }
	for _, after := range []time.Duration{5 * time.Hour, time.Hour} {
		env.Clock.NewTimer(clock.Exact, note).Set(start.Add(after))
	}
	env.Clock.NewTimer(clock.Watchdog, note).Set(start.Add(time.Minute))

	if err := env.Advance(t.Context(), 24*time.Hour); err != nil {
		t.Fatal(err)
	}
	if want := []time.Duration{time.Minute, time.Hour, 5 * time.Hour}; !slices.Equal(fired, want) {
		t.Errorf("timers fired at %v, want %v", fired, want)
	}
	if expiries.Load() != 0 || beats.Load() > 20 || env.Clock.Offset() != 24*time.Hour {
		t.Errorf("the watchdog that heartbeats reset fired %d times, over %d beats, in %s", expiries.Load(), beats.Load(), env.Clock.Offset())
	}
}

func TestAdvanceRenewsAtItsFirstAndLastStops(t *testing.T) {
	env := Env{Activity: &activity.Counter{}, CatchUp: func(context.Context) error { return nil }}
	env.Clock = clock.New(env.Activity, 0)
	env.Events = recorder.New(nil, env.Clock, env.Activity)
	t.Cleanup(env.Clock.Stop)
	var (
		renewals, expiries, runs int
		renewal, watchdog, cron  *clock.Timer
	)
	watchdog = env.Clock.NewTimer(clock.Watchdog, func() { expiries++ })
	renew := func() {
		renewals++
		watchdog.Set(env.Clock.Now().Add(40 * time.Second))
		renewal.Set(env.Clock.Now().Add(10 * time.Second))
	}
	renewal = env.Clock.NewTimer(clock.Renewal, renew)
	renew()
	cron = env.Clock.NewTimer(clock.Exact, func() { runs++; cron.Set(env.Clock.Now().Add(time.Minute)) })
	cron.Set(env.Clock.Now().Add(time.Minute))

	if err := env.Advance(t.Context(), time.Hour+30*time.Second); err != nil {
		t.Fatal(err)
	}
	if runs != 60 || renewals != 3 || expiries != 0 {
		t.Errorf("%d runs, %d renewals and %d expiries, want 60, 3 and 0", runs, renewals, expiries)
	}
	renewal.Stop()
	if err := env.Advance(t.Context(), time.Hour); err != nil || expiries != 1 {
		t.Errorf("%d expiries without renewals, want 1: %v", expiries, err)
	}
}
