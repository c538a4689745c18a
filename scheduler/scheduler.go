// Package scheduler assigns pods to nodes as kube-scheduler does, and can explain its decisions.
//
// One goroutine owns the cache and the queue and runs every scheduling cycle. Informers send it events through an
// inbox, and a worker pool sends its API writes.
package scheduler

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/minicp-dev/minicp/internal/clock"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/health"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/recorder"
	"github.com/minicp-dev/minicp/internal/turns"
	"github.com/minicp-dev/minicp/scheduler/internal/cache"
	"github.com/minicp-dev/minicp/scheduler/internal/devices"
	"github.com/minicp-dev/minicp/scheduler/internal/engine"
	"github.com/minicp-dev/minicp/scheduler/internal/profile"
	"github.com/minicp-dev/minicp/scheduler/internal/queue"
	"github.com/minicp-dev/minicp/scheduler/internal/volumes"
)

// flushInterval is how often unschedulable pods are retried without an event. That updates their messages, and
// notices changes outside the cluster, such as in an extender.
const flushInterval = 5 * time.Minute

// Scheduler is a component.Runnable.
type Scheduler struct {
	env        component.Env
	pods       informer.Cache[*corev1.Pod]
	settings   *profile.Settings
	inbox      *inbox
	retryTimer *clock.Timer
	flushTimer *clock.Timer
	worker     *health.Worker
	metrics    *schedulerMetrics
	paused     bool

	// The remaining fields belong to Run's goroutine.
	cache         *cache.Cache
	queue         *queue.Queue
	storage       *volumes.Storage
	inventory     *devices.Inventory
	writers       workerPool
	binding       int // binds in flight
	statusUpdates statusUpdates
	waits         volumeWaits
	claims        claimBindings
	// ready pods have ended a wait, and are bound as soon as fewer than maxBinds binds are in flight.
	ready    []readyPod
	history  history
	messages []message // the last batch, whose memory the next one reuses
	assumed  int64     // pods so far
	flushSet bool      // whether flushTimer is running
}

// New returns a scheduler whose event handlers are registered.
func New(env component.Env, config Config) (*Scheduler, error) {
	s := &Scheduler{
		env: env, pods: informer.CacheOf[*corev1.Pod](env.Informers.Core().V1().Pods()),
		inbox: newInbox(env.Activity, env.Turns), metrics: newMetrics(env.Metrics), cache: cache.New(), worker: env.Health.NewWorker(env.Component),
		writers:       workerPool{jobs: make(chan func())},
		statusUpdates: statusUpdates{byPod: map[types.UID]*statusUpdate{}},
		waits:         volumeWaits{byPod: map[types.UID]*volumeWait{}, byObject: map[kube.Key][]*volumeWait{}},
	}
	s.storage = volumes.NewStorage(env.Informers, s.cache, s.postObjectChange)
	s.inventory = s.newInventory()
	var err error
	if s.settings, err = config.build(profile.Dependencies{
		Cache: s.cache, Storage: s.storage, Inventory: s.inventory, Informers: env.Informers, Now: env.Clock.Now, Log: env.Log,
	}); err != nil {
		s.inbox.close()
		return nil, err
	}
	s.queue = queue.New(s.settings.InitialBackoff, s.settings.MaxBackoff)
	s.retryTimer = env.Clock.NewTimer(clock.Exact, func() { s.inbox.post(func() {}) })
	s.flushTimer = env.Clock.NewTimer(clock.Heartbeat, func() {
		s.inbox.post(func() {
			s.flushSet = false
			s.queue.Flush()
		})
	})
	s.watchDevices()
	s.watch()
	env.Metrics.OnScrape(s.countPending)
	if env.Turns != nil {
		env.Turns.Join(turns.Component{WaitsForBatch: true, Step: func(ctx context.Context) bool { return s.step(ctx) || !s.inbox.tryIdle() }})
	}
	return s, nil
}

// Pause leaves every pod where it is, so that the cluster can be explained as it was found. Call it before Run.
func (s *Scheduler) Pause() { s.paused = true }

// Run schedules until ctx ends.
func (s *Scheduler) Run(ctx context.Context) {
	defer s.stop()
	if s.env.Turns != nil {
		<-s.env.Turns.Stopped()
		return
	}
	// Load the assigned pods into the cache before scheduling any other.
	if err := s.env.CatchUp(ctx); err != nil {
		return
	}
	for ctx.Err() == nil {
		if !s.step(ctx) {
			s.inbox.wait(ctx)
		}
	}
}

// step takes in the messages, and then binds or schedules one pod. It returns false if no pod was ready.
func (s *Scheduler) step(ctx context.Context) bool {
	defer s.worker.End()
	s.messages = s.inbox.take(s.messages)
	for _, message := range s.messages {
		s.worker.Begin()
		s.receive(message)
	}
	s.worker.Begin()
	s.sendStatusUpdates(ctx)
	return s.bindReady(ctx) || s.scheduleNext(ctx)
}

func (s *Scheduler) stop() {
	s.inbox.close()
	s.writers.stop()
	s.retryTimer.Stop()
	s.flushTimer.Stop()
	for _, wait := range s.waits.byPod {
		wait.timeout.Stop()
	}
	for _, b := range s.claims.byPod {
		s.stopWaiting(b)
	}
	for _, extender := range s.settings.Extenders {
		extender.Close()
	}
}

// scheduleNext runs one scheduling cycle. It returns false if no pod was ready.
func (s *Scheduler) scheduleNext(ctx context.Context) bool {
	if s.binding >= maxBinds || s.paused {
		return false
	}
	pod := s.queue.Pop(s.env.Clock.Now())
	if pod == nil {
		if at, ok := s.queue.NextRetry(); ok {
			s.retryTimer.Set(at)
		} else {
			s.retryTimer.Stop()
		}
		return false
	}
	pod.BeginAttempt(time.Now())
	attempt := s.profileOf(pod.Info.Pod).Begin(pod.Info)
	decision, err := attempt.Decide(s.worker.Context(ctx))
	s.metrics.algorithmDuration.Observe(time.Since(pod.LastAttempt).Seconds())
	switch {
	case err != nil:
		s.retry(pod, err)
	case decision.Node != nil:
		s.assume(ctx, pod, decision.Node)
	default:
		s.handleUnschedulable(pod, attempt, decision)
		if decision.Deallocate != nil {
			s.deallocate(ctx, pod, decision.Deallocate)
		}
	}
	return true
}

// profileOf returns nil for another scheduler's pod.
func (s *Scheduler) profileOf(pod *corev1.Pod) *profile.Profile {
	return s.settings.Profiles[schedulerOf(pod)]
}

func schedulerOf(pod *corev1.Pod) string {
	return cmp.Or(pod.Spec.SchedulerName, corev1.DefaultSchedulerName)
}

// handleUnschedulable reports why the pod fits on no node, starts any preemption, and puts the pod back in the
// queue.
func (s *Scheduler) handleUnschedulable(pod *queue.Pod, attempt *engine.Attempt, decision engine.Decision) {
	s.metrics.attempted(pod, resultUnschedulable)
	if decision.Remedy.Message != "" {
		s.metrics.preemptions.Inc()
	}
	update := s.recordFailure(pod, corev1.PodReasonUnschedulable, decision.Message)
	if remedy := decision.Remedy; remedy.Node != "" {
		s.startPreemption(pod.Info, remedy, update)
	} else if !remedy.KeepNomination {
		s.nominate(pod.Info, "")
	}
	s.queue.AddUnschedulable(pod, s.env.Clock.Now(), attempt.Cause(decision.Message))
	if !s.flushSet {
		s.flushSet = true
		s.flushTimer.Set(s.env.Clock.Now().Add(flushInterval))
	}
}

func (s *Scheduler) retry(pod *queue.Pod, err error) {
	s.metrics.attempted(pod, resultError)
	s.queue.Retry(pod, s.env.Clock.Now())
	s.recordFailure(pod, corev1.PodReasonSchedulerError, err.Error())
}

// record records an event whose source is the pod's scheduler profile.
func (s *Scheduler) record(by *corev1.Pod, event recorder.Event) {
	env := s.env
	env.Component = schedulerOf(by)
	env.Record(event)
}
