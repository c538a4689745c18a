package reconcile

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"

	"github.com/minicp-dev/minicp/internal/activity"
	"github.com/minicp-dev/minicp/internal/clock"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/recorder"
)

func testEnv(t *testing.T) component.Env {
	env := component.Env{Activity: &activity.Counter{}, CatchUp: func(context.Context) error { return nil }, Informers: informers.NewSharedInformerFactory(nil, 0)}
	env.Clock = clock.New(env.Activity, 0)
	env.Events = recorder.New(nil, env.Clock, env.Activity)
	t.Cleanup(env.Clock.Stop)
	return env
}

func running(t *testing.T, runnable component.Runnable) {
	var stopped sync.WaitGroup
	stopped.Go(func() { runnable.Run(t.Context()) })
	t.Cleanup(stopped.Wait)
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func request(do func() error) Write {
	return Do("test", &corev1.Pod{}, func(context.Context) error { return do() })
}

func TestSlowStartStopsAfterARejectedBatch(t *testing.T) {
	var sent atomic.Int32
	rejection := errors.New("quota")
	var plan Plan
	plan.Add(slices.Repeat([]Write{request(func() error {
		if sent.Add(1) > 4 {
			return rejection
		}
		return nil
	})}, 1000)...)
	plan.Then(request(func() error { t.Error("a step ran after one that failed"); return nil }))
	var reported error
	plan.OnFailure = func(err error) Plan { reported = err; return Plan{} }
	if err := Execute(t.Context(), testEnv(t), plan); !errors.Is(err, rejection) || !errors.Is(reported, rejection) || sent.Load() != 1+2+4 {
		t.Errorf("got %v, reported %v, after %d requests; want the rejection after 7", err, reported, sent.Load())
	}
}

func TestFailuresAndPanicsAreRetried(t *testing.T) {
	env := testEnv(t)
	var attempts atomic.Int32
	r := NewRunner(env, Options{}, func(time.Time, string) (p Plan) {
		switch attempt := attempts.Add(1); {
		case attempt == 1:
			panic("a bad object")
		case attempt <= 12:
			p.Add(request(func() error { return errors.New("rejected") }))
		}
		return p
	})
	running(t, r)
	r.Add("key")
	succeed(t, env.Advance(t.Context(), time.Hour))
	if got := attempts.Load(); got != 13 {
		t.Errorf("planned %d times, want 12 failures and a success", got)
	}
}

func TestKeyWaitsForTheCachesToShowItsWrites(t *testing.T) {
	env := testEnv(t)
	var behind, plans atomic.Int32
	env.CatchUp = func(context.Context) error { behind.Store(0); return nil }
	var r *Runner[string]
	r = NewRunner(env, Options{}, func(_ time.Time, key string) (p Plan) {
		if behind.Load() != 0 {
			t.Error("planned from caches that lack the key's own write")
		}
		if plans.Add(1) < 100 {
			p.Add(request(func() error { behind.Store(1); r.Add(key); return nil }))
		}
		return p
	})
	running(t, r)
	r.Add("key")
	succeed(t, env.Activity.Wait(t.Context()))
	if plans.Load() != 100 {
		t.Errorf("planned %d times, want 100", plans.Load())
	}
}

func TestSlowPlanYieldsOnlyToOtherWork(t *testing.T) {
	const cost = 10 * time.Millisecond
	for busy, want := range map[bool]time.Duration{false: cost, true: cost + cost*yieldFactor} {
		synctest.Test(t, func(t *testing.T) {
			env, started := testEnv(t), make(chan time.Time, 2)
			if busy {
				env.Activity.Begin()
			}
			plans := 0
			r := NewRunner(env, Options{}, func(now time.Time, _ string) (p Plan) {
				started <- now
				<-time.After(cost)
				if plans++; plans == 1 {
					p.Requeue()
				}
				return p
			})
			running(t, r)
			r.Add("key")
			if first, second := <-started, <-started; second.Sub(first) != want {
				t.Errorf("with other work: %t, the plans began %s apart, want %s", busy, second.Sub(first), want)
			}
		})
	}
}

func TestProgressReportsAreMergedWhileTheClusterIsBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env := testEnv(t)
		var progress, reported, reports atomic.Int32
		r := NewRunner(env, Options{}, func(time.Time, string) (p Plan) {
			if now := progress.Load(); now != reported.Load() {
				report := request(func() error { reported.Store(now); reports.Add(1); return nil })
				report.Deferrable = true
				p.Add(report)
			}
			return p
		})
		running(t, r)
		env.Activity.Begin()
		for range 25 {
			progress.Add(1)
			r.Add("key")
			<-time.After(maxDeferral/10 + time.Microsecond)
		}
		end := time.Now()
		env.Activity.End()
		succeed(t, env.Activity.Wait(t.Context()))
		if reports.Load() != 3 || reported.Load() != 25 || time.Since(end) != 0 {
			t.Errorf("%d reports, the last of step %d and %s after the work; want 3, of step 25, at once", reports.Load(), reported.Load(), time.Since(end))
		}
	})
}
