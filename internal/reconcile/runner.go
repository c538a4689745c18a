package reconcile

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/minicp-dev/minicp/internal/clock"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/health"
	"github.com/minicp-dev/minicp/internal/kube"
)

const (
	firstBackoff = 5 * time.Millisecond
	maxBackoff   = 2 * time.Minute
	// Backoffs up to this long keep the cluster busy, so that Settle does not
	// return between a passing failure and its retry.
	busyBackoff = 40 * time.Millisecond
	// A write that lost a race is planned again at once, this many times.
	freeRetries = 4
	// A key whose plan was slow to compute rests restFactor times as long. A
	// huge workload thus takes a bounded share of a core, however many events it has.
	slowPlan   = 500 * time.Microsecond
	restFactor = 15
	maxRest    = 250 * time.Millisecond
)

// Options tune a Runner. The zero value suits most controllers.
type Options struct {
	// Workers is how many keys may be worked on at once; 8 if zero.
	Workers int
	// Pace is that of the timers behind Plan.WakeAt.
	Pace clock.Pace
	// ToleratesStaleCaches lets a key be planned again before the caches show its
	// writes. It is for parts that remember what they wrote.
	ToleratesStaleCaches bool
}

// Runner works through keys: it plans each, makes the plan's writes, retries
// every failure with backoff, and does not plan a key again until the caches
// show that key's own writes.
type Runner[K comparable] struct {
	env     component.Env
	options Options
	queue   *queue[K]
	plan    func(ctx context.Context, key K) (Plan, time.Duration, error)
}

// NewRunner returns a runner whose decisions are made by plan, from caches alone.
func NewRunner[K comparable](env component.Env, options Options, plan func(now time.Time, key K) Plan) *Runner[K] {
	return newRunner(env, options, func(_ context.Context, key K) (Plan, time.Duration, error) {
		start := time.Now()
		p := plan(env.Clock.Now(), key)
		return p, time.Since(start), nil
	})
}

// NewLiveRunner is NewRunner for the few parts that must read the API to decide.
func NewLiveRunner[K comparable](env component.Env, options Options, sync func(ctx context.Context, key K) (Plan, error)) *Runner[K] {
	return newRunner(env, options, func(ctx context.Context, key K) (Plan, time.Duration, error) {
		p, err := sync(ctx, key)
		p.live = true
		return p, 0, err
	})
}

func newRunner[K comparable](env component.Env, options Options, plan func(context.Context, K) (Plan, time.Duration, error)) *Runner[K] {
	if options.Workers == 0 {
		options.Workers = 8
	}
	return &Runner[K]{env: env, options: options, queue: newQueue[K](env, options.Pace), plan: plan}
}

// Add queues a key. It never blocks.
func (r *Runner[K]) Add(key K) { r.queue.add(key) }

// Run works until ctx ends.
func (r *Runner[K]) Run(ctx context.Context) {
	var workers sync.WaitGroup
	for range r.options.Workers {
		workers.Go(func() {
			worker := r.env.Health.NewWorker(r.env.Component)
			for {
				key, failures, ok := r.queue.take()
				if !ok {
					return
				}
				r.queue.done(key, r.work(ctx, worker, key, failures))
			}
		})
	}
	<-ctx.Done()
	r.queue.close()
	workers.Wait()
}

func (r *Runner[K]) work(ctx context.Context, worker *health.Worker, key K, failures int) outcome {
	var (
		plan Plan
		cost time.Duration
	)
	err := guarded(func() (err error) {
		worker.Begin()
		defer worker.End()
		if plan, cost, err = r.plan(worker.Context(ctx), key); err != nil {
			return err
		}
		// Writes may wait for webhooks, so only planning can count as stuck.
		worker.End()
		return Execute(ctx, r.env, plan)
	})
	if err != nil || (!r.options.ToleratesStaleCaches && (plan.live || plan.HasWrites())) {
		// This fails only when the runner is stopping.
		_ = r.env.CatchUp(ctx)
	}
	out := outcome{wakeAt: plan.Wake, again: plan.again}
	if cost > slowPlan {
		out.rest = min(cost*restFactor, maxRest)
	}
	if err == nil || ctx.Err() != nil {
		return out
	}

	out.failures, out.again = failures+1, false
	if kube.IsStale(err) && out.failures <= freeRetries {
		out.again = true
		return out
	}
	backoff := min(firstBackoff<<min(failures, 20), maxBackoff)
	r.env.Log.Info("Retrying", "key", key, "in", backoff, "err", err)
	if backoff <= busyBackoff {
		out.again, out.rest = true, max(out.rest, backoff)
	} else if retry := r.env.Clock.Now().Add(backoff); out.wakeAt.IsZero() || retry.Before(out.wakeAt) {
		out.wakeAt = retry
	}
	return out
}

// guarded turns a panic into an error, so that one bad object ends no process.
func guarded(do func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return do()
}
