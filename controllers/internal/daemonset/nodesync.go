package daemonset

import (
	"cmp"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/controllers/internal/workload"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/reconcile"
	"github.com/minicp-dev/minicp/internal/recorder"
)

// nodeSync decides what one node needs, without regard to the others.
type nodeSync struct {
	now    time.Time
	ds     *appsv1.DaemonSet
	hash   string
	surges bool
	delay  workload.Delay

	// plan holds only events and a time to requeue.
	plan   reconcile.Plan
	create bool
	remove []*corev1.Pod
	// updatable is an outdated pod that is available. It is replaced when maxSurge or maxUnavailable allows.
	updatable *corev1.Pod
	tally     tally
}

// settled reports whether the result holds until the node or its pods change.
func (s *nodeSync) settled() bool {
	return !s.create && len(s.remove) == 0 && s.plan.RequeueTime.IsZero()
}

func (s *nodeSync) run(state *nodeState) {
	if state.exists {
		s.count(state)
	}
	switch {
	case s.ds.DeletionTimestamp != nil:
	case state.exists:
		s.decide(state)
	case state.node != "":
		// Pods that were bound to a deleted node are left to the pod garbage collector.
		for _, pod := range state.pods {
			if pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil {
				s.remove = append(s.remove, pod)
			}
		}
	}
}

func (s *nodeSync) updated(pod *corev1.Pod) bool { return pod.Labels[hashLabel] == s.hash }

func (s *nodeSync) available(pod *corev1.Pod) bool {
	if podstate.Available(s.now, pod, s.ds.Spec.MinReadySeconds) {
		return true
	}
	s.plan.RequeueAt(podstate.AvailableAt(pod, s.ds.Spec.MinReadySeconds))
	return false
}

func (s *nodeSync) count(state *nodeState) {
	switch {
	case len(state.pods) == 0:
	case !state.shouldRun:
		s.tally.misscheduled++
	default:
		pod := state.pods[0]
		s.tally.scheduled++
		if podstate.Ready(pod) {
			s.tally.ready++
		}
		if s.available(pod) {
			s.tally.available++
		}
		if len(state.pods) == 1 && s.updated(pod) {
			s.tally.updated++
		}
	}
}

func (s *nodeSync) decide(state *nodeState) {
	old, current := s.removeExtraPods(state)
	switch {
	case s.surges && old != nil && len(s.remove) > 0:
		// A surge pod of an abandoned update counts against maxSurge until it has been deleted.
		s.tally.surging++
	case old == nil && current == nil:
		if state.shouldRun {
			s.tally.unavailable++
			s.create = len(state.pods) == 0 && s.delay.Allow(&s.plan, s.ds, 1) > 0
		}
	case old == nil:
		if !s.available(current) {
			s.tally.unavailable++
		}
	case current != nil:
		if s.available(current) || !podstate.Ready(old) {
			s.remove = append(s.remove, old)
		}
		s.tally.surging++
	case !rolling(s.ds) || (s.surges && !state.shouldRun):
	case s.available(old):
		s.updatable = old
	case s.surges:
		s.create = true
	default:
		s.remove = append(s.remove, old)
		s.tally.unavailable++
	}
}

// removeExtraPods deletes a node's finished and duplicate pods, and returns those that remain. That is one pod, or
// during a surge one outdated and one updated pod.
func (s *nodeSync) removeExtraPods(state *nodeState) (old, current *corev1.Pod) {
	for _, pod := range state.pods {
		slot := &old
		if s.updated(pod) {
			slot = &current
		}
		switch {
		case pod.DeletionTimestamp != nil:
		case state.mayStay && pod.Status.Phase == corev1.PodFailed:
			if s.delay.Allow(&s.plan, s.ds, 1) == 0 {
				continue
			}
			s.plan.Record(recorder.Warning(s.ds, "FailedDaemonPod", "Found failed daemon pod %s/%s on node %s, will try to kill it", pod.Namespace, pod.Name, state.node))
			s.remove = append(s.remove, pod)
		case !state.mayStay || podstate.Finished(pod) || *slot != nil || (!s.surges && cmp.Or(old, current) != nil):
			s.remove = append(s.remove, pod)
		default:
			*slot = pod
		}
	}
	return old, current
}
