// Package scheduler places pods on nodes as kube-scheduler does, and can say why.
//
// One goroutine owns the cache and the queue and makes every decision. Informers
// hand it changes through an inbox, and workers make its writes.
package scheduler

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/minicp-dev/minicp/controllers/reconcile"
	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/cache"
	"github.com/minicp-dev/minicp/scheduler/internal/engine"
	"github.com/minicp-dev/minicp/scheduler/internal/plugins"
	"github.com/minicp-dev/minicp/scheduler/internal/queue"
)

// Config sets the scheduler up. The zero value is Kubernetes' default scheduler.
type Config struct {
	// Seed fixes the choice among equally good nodes. 0 picks one at random.
	Seed uint64
}

// Scheduler is a reconcile.Part.
type Scheduler struct {
	env   reconcile.Env
	pods  reconcile.Cache[*corev1.Pod]
	inbox *inbox
	alarm *reconcile.Timer

	// All else belongs to the goroutine of Run.
	cache   *cache.Cache
	queue   *queue.Queue
	engines map[string]*engine.Engine
	writers writers
	binding int // binds in flight
	reports reports
}

// New returns a scheduler that has begun to take note of the cluster.
func New(env reconcile.Env, config Config) (*Scheduler, error) {
	if config.Seed == 0 {
		config.Seed = rand.Uint64()
	}
	s := &Scheduler{
		env: env, pods: reconcile.CacheOf[*corev1.Pod](env.Informers.Core().V1().Pods()),
		inbox: newInbox(env.Activity), cache: cache.New(), queue: queue.New(time.Second, 10*time.Second),
		writers: writers{jobs: make(chan func())},
		reports: reports{byPod: map[types.UID]*report{}},
	}
	s.alarm = env.Clock.NewTimer(reconcile.Exact, func() { s.inbox.post(func() {}) })
	fit := plugins.NodeResourcesFit{}
	profile := &engine.Profile{
		Name:    corev1.DefaultSchedulerName,
		Gates:   []framework.PreEnqueuePlugin{plugins.SchedulingGates{}},
		Filters: []framework.FilterPlugin{plugins.NodeUnschedulable{}, plugins.NodeName{}, plugins.TaintToleration{}, plugins.NodeAffinity{}, fit},
		Scorers: []engine.Scorer{
			{Plugin: plugins.TaintToleration{}, Weight: 3}, {Plugin: plugins.NodeAffinity{}, Weight: 2},
			{Plugin: fit, Weight: 1}, {Plugin: plugins.BalancedAllocation{}, Weight: 1},
		},
	}
	s.engines = map[string]*engine.Engine{profile.Name: engine.New(profile, s.cache, config.Seed)}
	s.watch()
	return s, nil
}

// Run schedules until ctx ends.
func (s *Scheduler) Run(ctx context.Context) {
	defer s.inbox.close()
	defer s.alarm.Stop()
	defer s.writers.stop()
	// A pod must not be placed before the pods that are placed already are known.
	if err := s.env.CatchUp(ctx); err != nil {
		return
	}
	var batch []message
	for ctx.Err() == nil {
		batch = s.inbox.take(batch)
		for _, message := range batch {
			s.receive(message)
		}
		s.sendReports(ctx)
		if s.scheduleNext(ctx) {
			continue
		}
		s.inbox.wait(ctx)
	}
}

// scheduleNext tries one pod, and tells whether there was one to try.
func (s *Scheduler) scheduleNext(ctx context.Context) bool {
	if s.binding >= maxBinds {
		return false
	}
	pod := s.queue.Pop(s.env.Clock.Now())
	if pod == nil {
		if at, ok := s.queue.NextRetry(); ok {
			s.alarm.Set(at)
		} else {
			s.alarm.Stop()
		}
		return false
	}
	attempt := s.engineFor(pod.Info.Pod).Begin(pod.Info)
	switch decision, err := attempt.Decide(ctx); {
	case err != nil:
		s.retry(pod, err)
	case decision.Node != nil:
		s.assume(ctx, pod, decision.Node)
	default:
		s.queue.Park(pod, s.env.Clock.Now(), attempt.Cause(decision.Message))
		s.report(pod, corev1.PodReasonUnschedulable, decision.Message)
	}
	return true
}

// engineFor returns nil for another scheduler's pod.
func (s *Scheduler) engineFor(pod *corev1.Pod) *engine.Engine {
	if pod.Spec.SchedulerName == "" {
		return s.engines[corev1.DefaultSchedulerName]
	}
	return s.engines[pod.Spec.SchedulerName]
}

func (s *Scheduler) retry(pod *queue.Pod, err error) {
	s.queue.Retry(pod, s.env.Clock.Now())
	s.report(pod, corev1.PodReasonSchedulerError, err.Error())
}

// record has the event come from the pod's profile.
func (s *Scheduler) record(profile string, event reconcile.Event) {
	env := s.env
	env.Component = cmp.Or(profile, corev1.DefaultSchedulerName)
	env.Record(event)
}
