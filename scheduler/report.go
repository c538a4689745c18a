package scheduler

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/minicp-dev/minicp/controllers/podstate"
	"github.com/minicp-dev/minicp/controllers/reconcile"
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
	byPod    map[types.UID]*report
	order    []*report
	inFlight int
}

type report struct {
	uid             types.UID
	reason, message string
	unsent          bool
}

// report tells a pod why it is not scheduled, with an event and in its status.
func (s *Scheduler) report(waiting *queue.Pod, reason, message string) {
	pod := waiting.Info.Pod
	note := message
	if len(note) > maxEventMessage {
		note = strings.ToValidUTF8(note[:maxEventMessage-4], "") + " ..."
	}
	s.record(pod.Spec.SchedulerName, reconcile.Event{
		About: pod, Type: corev1.EventTypeWarning, Reason: "FailedScheduling", Action: "Scheduling", Message: note,
	})
	r := s.reports.byPod[pod.UID]
	if r == nil {
		r = &report{uid: pod.UID}
		s.reports.byPod[pod.UID] = r
		s.reports.order = append(s.reports.order, r)
	}
	r.reason, r.message, r.unsent = reason, message, true
}

func (s *Scheduler) sendReports(ctx context.Context) {
	for all := &s.reports; all.inFlight < maxReports && len(all.order) > 0; {
		r := all.order[0]
		all.order[0], all.order = nil, all.order[1:]
		waiting := s.queue.Get(r.uid)
		if assumed, _ := s.cache.Pod(r.uid); waiting == nil || assumed != nil {
			delete(all.byPod, r.uid)
			continue
		}
		r.unsent = false
		all.inFlight++
		pod, nominated := waiting.Info.Pod, s.cache.Nomination(r.uid)
		condition := corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: r.reason, Message: r.message}
		s.async(func() error { return s.writeUnscheduled(ctx, pod, condition, nominated) }, func(err error) {
			all.inFlight--
			if r.unsent {
				all.order = append(all.order, r)
				return
			}
			delete(all.byPod, r.uid)
			if assumed, _ := s.cache.Pod(r.uid); err != nil && assumed == nil && s.queue.Get(r.uid) == waiting {
				// Another attempt ends in another report.
				s.env.Log.Error(err, "Cannot write why a pod is not scheduled", "pod", reconcile.KeyOf(pod))
				s.queue.Retry(waiting, s.env.Clock.Now())
			}
		})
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
