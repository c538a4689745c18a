package scheduler

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/recorder"
	"github.com/minicp-dev/minicp/scheduler/internal/queue"
)

const (
	// maxReports is far below maxBinds, so that bad news never crowds out binds.
	maxReports = 4
	// maxConflicts bounds the tries to write a pod that others keep writing.
	maxConflicts = 8
	// maxEventMessage is the API's limit for the note of an event.
	maxEventMessage = 1024
)

// reports are the PodScheduled conditions still to write. A pod has at most one
// write in flight, and newer news replaces what has not been sent.
type reports struct {
	byPod map[types.UID]*report
	// Those that evictions wait for are urgent. Those of a large backlog come last.
	// Any list may have spent entries.
	urgent, plain, backlog []*report
	inFlight               int
}

type report struct {
	uid             types.UID
	reason, message string
	evictions       []eviction
	unsent, sending bool
	backlog         bool
}

func (all *reports) enqueue(r *report) {
	if len(r.evictions) > 0 {
		all.urgent = append(all.urgent, r)
	} else if r.backlog {
		all.backlog = append(all.backlog, r)
	} else {
		all.plain = append(all.plain, r)
	}
}

// next returns a report that may be sent now, or nil.
func (all *reports) next() *report {
	for {
		list, limit := &all.urgent, maxBinds
		if len(*list) == 0 {
			list, limit = &all.plain, maxReports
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

// report tells a pod why it is not scheduled, with an event and in its status.
func (s *Scheduler) report(waiting *queue.Pod, reason, message string) *report {
	pod := waiting.Info.Pod
	note := message
	if len(note) > maxEventMessage {
		note = strings.ToValidUTF8(note[:maxEventMessage-4], "") + " ..."
	}
	s.record(pod, recorder.Event{
		About: pod, Type: corev1.EventTypeWarning, Reason: "FailedScheduling", Action: "Scheduling", Message: note,
	})
	r := s.reports.byPod[pod.UID]
	if r == nil {
		r = &report{uid: pod.UID, backlog: waiting.Backlog}
		s.reports.byPod[pod.UID] = r
		s.reports.enqueue(r)
	}
	r.reason, r.message, r.unsent = reason, message, true
	return r
}

// unplaced returns a pod that still has no node, or nil.
func (s *Scheduler) unplaced(uid types.UID) *queue.Pod {
	if assumed, _ := s.cache.Pod(uid); assumed != nil {
		return nil
	}
	return s.queue.Get(uid)
}

func (s *Scheduler) sendReports(ctx context.Context) {
	for r := s.reports.next(); r != nil; r = s.reports.next() {
		waiting, nominated := s.unplaced(r.uid), s.cache.Nomination(r.uid)
		var evictions []eviction
		for _, e := range r.evictions {
			if e.node == nominated {
				evictions = append(evictions, e)
				s.history.add(e.record)
			} else {
				s.spare(e)
			}
		}
		if r.evictions = nil; waiting == nil {
			delete(s.reports.byPod, r.uid)
			continue
		}
		r.sending = true
		s.reports.inFlight++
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
		}, func(err error) { s.reportSent(r, evictions, err) })
	}
}

func (s *Scheduler) reportSent(r *report, evictions []eviction, err error) {
	s.reports.inFlight--
	if r.sending = false; r.unsent {
		s.reports.enqueue(r)
	} else {
		delete(s.reports.byPod, r.uid)
	}
	if err == nil {
		return
	}
	for _, e := range evictions {
		s.spare(e)
	}
	switch waiting := s.unplaced(r.uid); {
	case waiting == nil:
	case len(evictions) > 0:
		s.nominate(waiting.Info, "")
		s.retry(waiting, err)
	default:
		// Another attempt ends in another report.
		s.env.Log.Error(err, "Cannot write why a pod is not scheduled", "pod", kube.KeyOf(waiting.Info.Pod))
		s.queue.Retry(waiting, s.env.Clock.Now())
	}
}

func (s *Scheduler) writeUnscheduled(ctx context.Context, pod *corev1.Pod, condition corev1.PodCondition, nominated string) error {
	condition.ObservedGeneration = pod.Generation
	return s.updateStatus(ctx, pod, func(pod *corev1.Pod) *corev1.Pod {
		next, changed := podstate.WithCondition(pod, s.env.Clock.Now(), condition)
		if pod.Spec.NodeName != "" || !changed && pod.Status.NominatedNodeName == nominated {
			return nil
		}
		next.Status.NominatedNodeName = nominated
		return next
	})
}

// updateStatus writes what change makes of the pod, unless that is nil or the pod
// has gone. A cached pod is good for a write, which a stale one fails, but only the
// live pod can show that there is nothing to write.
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
