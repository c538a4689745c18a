package scheduler

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/cache"
	"github.com/minicp-dev/minicp/scheduler/internal/queue"
)

func (s *Scheduler) watch() {
	informer.CacheOf[*corev1.Node](s.env.Informers.Core().V1().Nodes()).OnChange(func(old, node *corev1.Node) {
		var kind queue.EventKind
		if old == nil || node == nil || cache.NodeChanged(old, node) {
			kind = queue.NodeChanged
		} else if s.settings.HasCustomFilters && !isHeartbeat(old, node) {
			kind = queue.NodeStatusChanged
		}
		s.inbox.put(message{run: func() { s.nodeChanged(old, node, kind) }}, kind != 0)
	})
	informer.CacheOf[*corev1.Namespace](s.env.Informers.Core().V1().Namespaces()).OnChange(func(old, namespace *corev1.Namespace) {
		if old != nil && namespace != nil && !maps.Equal(old.Labels, namespace.Labels) {
			s.postObjectChange(cache.ChangeOf(old, namespace))
		}
	})
	s.pods.OnChange(func(old, pod *corev1.Pod) {
		routine := old != nil && pod != nil && old.Spec.NodeName != "" && !podstate.Finished(pod) && sameForScheduling(old, pod)
		s.inbox.put(message{old: old, pod: pod}, !routine)
	})
}

// sameForScheduling is a fast check that an update to an assigned pod cannot affect other pods.
func sameForScheduling(old, pod *corev1.Pod) bool {
	return hasFirstSpec(pod) && (old.DeletionTimestamp == nil) == (pod.DeletionTimestamp == nil) && maps.Equal(old.Labels, pod.Labels)
}

// hasFirstSpec reports whether a pod's spec has never changed, so it has not been resized. A deletion adds a generation too.
func hasFirstSpec(pod *corev1.Pod) bool {
	return pod.Generation == 1 || pod.Generation == 2 && pod.DeletionTimestamp != nil
}

func (s *Scheduler) postObjectChange(change framework.Change) {
	s.inbox.post(func() {
		s.checkWaits(change)
		s.queue.Wake(queue.Event{EventKind: queue.ObjectChanged, Change: change})
	})
}

// isHeartbeat reports whether an update changed nothing but the heartbeat times of the node's conditions.
func isHeartbeat(old, node *corev1.Node) bool {
	status := func(node *corev1.Node) corev1.NodeStatus {
		status := node.Status
		status.Conditions = slices.Clone(status.Conditions)
		for i := range status.Conditions {
			status.Conditions[i].LastHeartbeatTime = metav1.Time{}
		}
		return status
	}
	return equality.Semantic.DeepEqual(old.Spec, node.Spec) && equality.Semantic.DeepEqual(status(old), status(node))
}

// nodeChanged updates the cache. Unless kind is 0, it also wakes the pods that the change could help.
func (s *Scheduler) nodeChanged(old, node *corev1.Node, kind queue.EventKind) {
	if node == nil {
		s.cache.RemoveNode(old.Name)
		for _, w := range s.waits.byPod {
			if w.node == old.Name {
				s.checkWait(w)
			}
		}
	} else {
		s.cache.SetNode(node)
	}
	if kind != 0 {
		s.queue.Wake(queue.Event{EventKind: kind, Change: cache.ChangeOf(old, node), Node: informer.Latest(old, node).Name})
	}
}

func (s *Scheduler) receive(m message) {
	switch pod := m.pod; {
	case m.run != nil:
		m.run()
	case pod == nil:
		s.forget(m.old)
	case podstate.Finished(pod), pod.Spec.NodeName == "" && pod.DeletionTimestamp != nil:
		s.forget(pod)
	case pod.Spec.NodeName != "":
		s.dequeue(pod, pod.Spec.NodeName)
		s.assignedPodChanged(pod)
	case s.profileOf(pod) != nil:
		s.pendingPodChanged(pod)
	}
}

func (s *Scheduler) forget(pod *corev1.Pod) {
	s.dequeue(pod, "")
	s.removeFromCache(pod)
}

// dequeue removes a pod from the queue after it was bound to node, or deleted if node is empty.
func (s *Scheduler) dequeue(pod *corev1.Pod, node string) {
	waiting := s.queue.Get(pod.UID)
	if waiting == nil {
		return
	}
	s.queue.Remove(waiting)
	s.releaseDevices(waiting)
	if w := s.waits.byPod[pod.UID]; w != nil && w.written {
		s.endWait(w, errPodDequeued)
	}
	if s.cache.Nomination(pod.UID) != node {
		s.nominate(waiting.Info, "")
	}
}

// nominate changes a pod's nominated node, and wakes the pods that the old nomination may have blocked.
func (s *Scheduler) nominate(pod *framework.PodInfo, node string) {
	old := s.cache.Nomination(pod.Pod.UID)
	s.cache.Nominate(pod, node)
	if old != "" && old != node {
		s.queue.Wake(queue.Event{EventKind: queue.PodRemoved, Change: framework.Change{Old: pod.Pod}, Node: old})
	}
}

func (s *Scheduler) addToCache(pod *framework.PodInfo, node string) {
	if s.cache.Nomination(pod.Pod.UID) != node {
		s.nominate(pod, "")
	}
	if s.env.Turns != nil {
		s.assumed++
		pod.Sequence = s.assumed
	}
	s.cache.AddPod(pod, node)
	s.queue.Wake(queue.Event{EventKind: queue.PodAdded, Change: framework.Change{New: pod.Pod}, Node: node})
}

func (s *Scheduler) removeFromCache(pod *corev1.Pod) {
	if known, node := s.cache.Pod(pod.UID); known != nil {
		s.cache.RemovePod(pod.UID)
		s.queue.Wake(queue.Event{EventKind: queue.PodRemoved, Change: framework.Change{Old: known.Pod}, Node: node})
	}
}

// assignedPodChanged updates the cache for a bound pod. Usually the event only confirms an assumed pod.
func (s *Scheduler) assignedPodChanged(pod *corev1.Pod) {
	known, node := s.cache.Pod(pod.UID)
	if known != nil && node == pod.Spec.NodeName && sameForScheduling(known.Pod, pod) {
		known.Pod = pod
		return
	}
	var info *framework.PodInfo
	if known != nil && hasFirstSpec(pod) {
		info = new(*known)
		info.Pod = pod
	} else {
		info = framework.NewPodInfo(pod)
	}
	info.Evicting = preempted(pod) || known != nil && known.Evicting
	if known == nil || node != pod.Spec.NodeName {
		s.removeFromCache(pod)
		s.addToCache(info, pod.Spec.NodeName)
		return
	}
	old := known.Pod
	info.Sequence = known.Sequence
	relabelled := !maps.Equal(old.Labels, pod.Labels) || (old.DeletionTimestamp == nil) != (pod.DeletionTimestamp == nil)
	resized := !sameRequests(known, info)
	if !relabelled && !resized {
		known.Pod = pod
		return
	}
	s.cache.RemovePod(pod.UID)
	s.cache.AddPod(info, node)
	for _, kind := range []queue.EventKind{queue.PodRemoved, queue.PodAdded} {
		s.queue.Wake(queue.Event{EventKind: kind, Change: cache.ChangeOf(old, pod), Node: node, SameRequests: !resized})
	}
}

func sameRequests(a, b *framework.PodInfo) bool {
	return a.Requests.MilliCPU == b.Requests.MilliCPU && a.Requests.Memory == b.Requests.Memory &&
		a.Requests.EphemeralStorage == b.Requests.EphemeralStorage && slices.Equal(a.Requests.Other, b.Requests.Other)
}

func preempted(pod *corev1.Pod) bool {
	condition := podstate.Condition(&pod.Status, corev1.DisruptionTarget)
	return pod.DeletionTimestamp != nil && condition != nil && condition.Status == corev1.ConditionTrue &&
		condition.Reason == corev1.PodReasonPreemptionByScheduler
}

// pendingPodChanged queues an unbound pod of one of our profiles, unless only its status changed.
func (s *Scheduler) pendingPodChanged(pod *corev1.Pod) {
	if assumed, _ := s.cache.Pod(pod.UID); assumed != nil {
		return // the pod is read again when its bind succeeds or fails
	}
	waiting := s.queue.Get(pod.UID)
	// Unless a status write of ours is under way, a new nominatedNodeName comes from another component.
	if waiting != nil && waiting.Info.Pod.Status.NominatedNodeName != pod.Status.NominatedNodeName && s.statusUpdates.byPod[pod.UID] == nil {
		s.nominate(waiting.Info, pod.Status.NominatedNodeName)
	}
	nomination := s.cache.Nomination(pod.UID)
	switch {
	case waiting == nil:
		waiting, nomination = s.queue.Add(framework.NewPodInfo(pod)), pod.Status.NominatedNodeName
	case sameSpecAndMetadata(waiting.Info.Pod, pod) && resourceclaim.PodStatusEqual(waiting.Info.Pod.Status.ResourceClaimStatuses, pod.Status.ResourceClaimStatuses):
		waiting.Info.Pod = pod
		return
	default:
		s.queue.Deactivate(waiting)
		waiting.Info = framework.NewPodInfo(pod)
	}
	s.enqueue(waiting, nomination)
}

// enqueue activates an inactive pod, unless a PreEnqueue plugin holds it back.
func (s *Scheduler) enqueue(waiting *queue.Pod, nomination string) {
	if pod := waiting.Info.Pod; s.profileOf(pod).PreEnqueue(pod).Status != nil {
		s.nominate(waiting.Info, "")
		return
	}
	s.cache.Nominate(waiting.Info, nomination)
	s.queue.Activate(waiting)
}

func sameSpecAndMetadata(old, pod *corev1.Pod) bool {
	return old.Generation == pod.Generation && maps.Equal(old.Labels, pod.Labels) && maps.Equal(old.Annotations, pod.Annotations) &&
		(pod.Generation != 0 || equality.Semantic.DeepEqual(&old.Spec, &pod.Spec))
}
