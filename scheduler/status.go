package scheduler

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/recorder"
	"github.com/minicp-dev/minicp/scheduler/internal/queue"
)

const (
	// maxStatusUpdates is far below maxBinds, so that reporting unschedulable pods never delays binds.
	maxStatusUpdates = 4
	// maxConflicts limits the retries of a write that keeps getting conflicts.
	maxConflicts = 8
	// maxEventMessage is the API's limit for the note of an event.
	maxEventMessage = 1024
)

// statusUpdates are the PodScheduled conditions that remain to be written. A pod has at most one write in flight,
// and a newer condition replaces an unsent one.
type statusUpdates struct {
	byPod map[types.UID]*statusUpdate
	// Updates that evictions wait for are urgent. Those of pods in a large backlog go last. A list may contain updates
	// that were sent already; next skips them.
	urgent, normal, backlog []*statusUpdate
	inFlight                int
}

type statusUpdate struct {
	uid             types.UID
	reason, message string
	evictions       []eviction
	unsent, sending bool
	backlog         bool
}

func (all *statusUpdates) push(r *statusUpdate) {
	if len(r.evictions) > 0 {
		all.urgent = append(all.urgent, r)
	} else if r.backlog {
		all.backlog = append(all.backlog, r)
	} else {
		all.normal = append(all.normal, r)
	}
}

// next returns an update that may be sent now, or nil.
func (all *statusUpdates) next() *statusUpdate {
	for {
		list, limit := &all.urgent, maxBinds
		if len(*list) == 0 {
			list, limit = &all.normal, maxStatusUpdates
		}
		if len(*list) == 0 {
			list = &all.backlog
		}
		if len(*list) == 0 || all.inFlight >= limit {
			return nil
		}
		r := (*list)[0]
		(*list)[0], *list = nil, (*list)[1:]
		if r.unsent && !r.sending {
			r.unsent = false
			return r
		}
	}
}

// recordFailure records a FailedScheduling event, and queues the update of the pod's PodScheduled condition.
func (s *Scheduler) recordFailure(waiting *queue.Pod, reason, message string) *statusUpdate {
	pod := waiting.Info.Pod
	note := message
	if len(note) > maxEventMessage {
		note = strings.ToValidUTF8(note[:maxEventMessage-4], "") + " ..."
	}
	s.record(pod, recorder.Event{
		About: pod, Type: corev1.EventTypeWarning, Reason: "FailedScheduling", Action: "Scheduling", Message: note,
	})
	r := s.statusUpdates.byPod[pod.UID]
	if r == nil {
		r = &statusUpdate{uid: pod.UID, backlog: waiting.Backlog}
		s.statusUpdates.byPod[pod.UID] = r
		s.statusUpdates.push(r)
	}
	r.reason, r.message, r.unsent = reason, message, true
	return r
}

// unassigned returns a pod that still has no node, or nil.
func (s *Scheduler) unassigned(uid types.UID) *queue.Pod {
	if assumed, _ := s.cache.Pod(uid); assumed != nil {
		return nil
	}
	return s.queue.Get(uid)
}

func (s *Scheduler) sendStatusUpdates(ctx context.Context) {
	for r := s.statusUpdates.next(); r != nil; r = s.statusUpdates.next() {
		waiting, nominated := s.unassigned(r.uid), s.cache.Nomination(r.uid)
		var evictions []eviction
		for _, e := range r.evictions {
			if e.node == nominated {
				evictions = append(evictions, e)
				s.history.add(e.record)
			} else {
				s.cancelEviction(e)
			}
		}
		if r.evictions = nil; waiting == nil {
			delete(s.statusUpdates.byPod, r.uid)
			continue
		}
		r.sending = true
		s.statusUpdates.inFlight++
		pod := waiting.Info.Pod
		condition := corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: r.reason, Message: r.message}
		s.async(func() error {
			if err := s.writeUnscheduled(ctx, pod, condition, nominated); err != nil {
				return err
			}
			for _, e := range evictions {
				for _, victim := range e.victims {
					if err := s.evict(ctx, pod, victim, e.node); err != nil {
						return err
					}
				}
			}
			return nil
		}, func(err error) { s.statusUpdateDone(r, evictions, err) })
	}
}

func (s *Scheduler) statusUpdateDone(r *statusUpdate, evictions []eviction, err error) {
	s.statusUpdates.inFlight--
	if r.sending = false; r.unsent {
		s.statusUpdates.push(r)
	} else {
		delete(s.statusUpdates.byPod, r.uid)
	}
	if err == nil {
		return
	}
	for _, e := range evictions {
		s.cancelEviction(e)
	}
	switch waiting := s.unassigned(r.uid); {
	case waiting == nil:
	case len(evictions) > 0:
		s.nominate(waiting.Info, "")
		s.retry(waiting, err)
	default:
		// The next attempt writes the condition again.
		s.env.Log.Error(err, "Cannot write why a pod is not scheduled", "pod", kube.KeyOf(waiting.Info.Pod))
		s.queue.Retry(waiting, s.env.Clock.Now())
	}
}

func (s *Scheduler) writeUnscheduled(ctx context.Context, pod *corev1.Pod, condition corev1.PodCondition, nominated string) error {
	if features.Enabled(features.PodObservedGenerationTracking) {
		condition.ObservedGeneration = pod.Generation
	}
	return s.updateStatus(ctx, pod, func(pod *corev1.Pod) *corev1.Pod {
		next, changed := podstate.WithCondition(pod, s.env.Clock.Now(), condition)
		if pod.Spec.NodeName != "" || !changed && pod.Status.NominatedNodeName == nominated {
			return nil
		}
		next.Status.NominatedNodeName = nominated
		return next
	})
}

// updateStatus writes the pod that change returns. It writes nothing if change returns nil or the pod is deleted.
//
// It starts from the cached pod, since a stale write only gets a conflict. If change returns nil for the cached
// pod, it checks the live pod too, because the cache may be behind.
func (s *Scheduler) updateStatus(ctx context.Context, pod *corev1.Pod, change func(*corev1.Pod) *corev1.Pod) (err error) {
	current := pod
	if cached := s.pods.Get(pod.Namespace, pod.Name); cached != nil && cached.UID == pod.UID {
		current = cached
	}
	for try := range maxConflicts {
		if next := change(current); next != nil {
			if _, err = s.env.API.Update(ctx, next, "status"); !apierrors.IsConflict(err) {
				break
			}
		} else if try > 0 {
			return nil
		}
		live, getErr := s.env.API.Get(ctx, pod)
		if getErr != nil || live.GetUID() != pod.UID {
			err = getErr
			break
		}
		current = live.(*corev1.Pod)
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
