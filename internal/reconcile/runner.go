package reconcile

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/minicp-dev/minicp/internal/cause"
	"github.com/minicp-dev/minicp/internal/clock"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/health"
	"github.com/minicp-dev/minicp/internal/kube"
)

const (
	firstBackoff = 5 * time.Millisecond
	maxBackoff   = 2 * time.Minute
	// A backoff up to this long counts as activity, so that Settle does not return between a transient failure and its
	// retry.
	busyBackoff = 40 * time.Millisecond
	// A write that failed on a stale cache is retried without backoff, this many times.
	freeRetries = 4
	// If a plan takes longer than slowPlan to compute, its key yields to other work for up to yieldFactor times as
	// long. So in a busy cluster a plan of 10ms runs at most every 160ms, and a huge workload takes a bounded share of
	// a core, however many events it has. In a cluster with nothing else to do it does not wait.
	slowPlan    = 500 * time.Microsecond
	yieldFactor = 15
	maxYield    = 250 * time.Millisecond
)

// Options tune a Runner. The zero value suits most controllers.
type Options struct {
	// Workers is how many keys may be reconciled concurrently. Zero means 8.
	Workers int
	// TimerClass is the class of the timers behind Plan.RequeueAt.
	TimerClass clock.TimerClass
	// ToleratesStaleCaches lets a key be reconciled again before the caches show its writes. It is for components that
	// track their own writes.
	ToleratesStaleCaches bool
}

// Runner is a controller's work queue and workers. For each key it computes a plan, executes it, and retries any
// failure with backoff. It does not reconcile a key again until the caches show that key's writes, so controllers need
// no expectations.
type Runner[K comparable] struct {
	env       component.Env
	options   Options
	queue     *queue[K]
	deferrals deferrals[K]
	plan      func(ctx context.Context, key K) (Plan, time.Duration, error)
}

// NewRunner returns a runner that reconciles with plan, which must read only caches.
func NewRunner[K comparable](env component.Env, options Options, plan func(now time.Time, key K) Plan) *Runner[K] {
	return newRunner(env, options, func(_ context.Context, key K) (Plan, time.Duration, error) {
		start := time.Now()
		p := plan(env.Clock.Now(), key)
		return p, time.Since(start), nil
	})
}

// NewLiveRunner is like NewRunner, for the few controllers that must read from the API server to decide.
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
	r := &Runner[K]{env: env, options: options, queue: newQueue[K](env, options.TimerClass), plan: plan}
	r.deferrals.activity, r.deferrals.queue = env.Activity, r.Add
	if env.Turns != nil {
		r.options.Workers = 0
		r.joinTurns()
	}
	return r
}

// Add queues a key. It never blocks.
func (r *Runner[K]) Add(key K) { r.queue.addFor(key, r.env.Cause.Current()) }

// Run works until ctx ends.
func (r *Runner[K]) Run(ctx context.Context) {
	var workers sync.WaitGroup
	for range r.options.Workers {
		workers.Go(func() {
			worker := r.env.Health.NewWorker(r.env.Component)
			for {
				key, failures, ok := r.queue.get()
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
	r.deferrals.stop()
}

func (r *Runner[K]) work(ctx context.Context, worker *health.Worker, key K, failures int) outcome {
	var (
		plan Plan
		cost time.Duration
	)
	// A seeded cluster must not depend on wall time.
	mayDefer := r.env.Turns == nil && !r.deferrals.due(key)
	ctx = cause.NewContext(ctx, r.queue.takeCause(key))
	err := recoverPanic(func() (err error) {
		worker.Begin()
		defer worker.End()
		if plan, cost, err = r.plan(worker.Context(ctx), key); err != nil {
			return err
		}
		// Writes may wait for webhooks, so only planning can count as stuck.
		worker.End()
		if mayDefer {
			r.deferrals.postpone(key, &plan)
		}
		return Execute(ctx, r.env, plan)
	})
	if err != nil || (!r.options.ToleratesStaleCaches && (plan.live || plan.HasWrites())) {
		// This fails only when the runner is stopping.
		_ = r.env.CatchUp(ctx)
	}
	out := outcome{requeueAt: plan.RequeueTime, requeue: plan.requeue}
	if cost > slowPlan {
		out.yield = min(cost*yieldFactor, maxYield)
	}
	if err == nil || ctx.Err() != nil {
		return out
	}

	out.failures, out.requeue = failures+1, false
	if kube.IsStale(err) && out.failures <= freeRetries {
		out.requeue = true
		return out
	}
	backoff := min(firstBackoff<<min(failures, 20), maxBackoff)
	r.env.Log.Info("Retrying", "key", key, "in", backoff, "err", err)
	if backoff <= busyBackoff {
		out.requeue, out.backoff = true, backoff
	} else if retry := r.env.Clock.Now().Add(backoff); out.requeueAt.IsZero() || retry.Before(out.requeueAt) {
		out.requeueAt = retry
	}
	return out
}

// recoverPanic turns a panic into an error, so that one bad object cannot crash the process.
func recoverPanic(do func() error) (err error) {
	defer func() {
		if panicked := recover(); panicked != nil {
			err = fmt.Errorf("panic: %v\n%s", panicked, debug.Stack())
		}
	}()
	return do()
}
