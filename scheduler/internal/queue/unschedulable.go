package queue

import (
	"math"
	"math/bits"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	corev1helper "k8s.io/component-helpers/scheduling/corev1"

	"github.com/minicp-dev/minicp/scheduler/framework"
)

// Cause is why a pod is unschedulable, and which events could change that.
type Cause struct {
	// Key is the same for pods that the filters reject for the same reasons.
	Key string
	// Message is the message of the pod's PodScheduled condition.
	Message string
	// EventKinds has a bit for each kind of event that could help.
	EventKinds EventKind
	// MinPriority is the lowest priority of a pod whose removal could help.
	MinPriority int32
	// QueueingHint reports whether an event of one of those kinds could make the pod schedulable.
	QueueingHint func(Event) bool
}

// Event is a cluster event: a change that the cache already shows.
type Event struct {
	EventKind EventKind
	framework.Change
	// Node names the node that it happened to, if any.
	Node string
	// SameRequests is set for a pod update that did not change the pod's requests.
	SameRequests bool
}

// EventKind is a kind of cluster event.
type EventKind uint

// The kinds of event.
const (
	// PodAdded is a pod that was assigned to a node, or updated there.
	PodAdded EventKind = 1 << iota
	// PodRemoved is a pod or nomination that left a node, or a pod that was updated there.
	PodRemoved
	// NodeChanged is a node that was added or deleted, or changed in a way that the built-in plugins can see.
	NodeChanged
	// NodeStatusChanged is any other update to a node but a heartbeat. It matters only to extenders and custom plugins.
	NodeStatusChanged
	// ObjectChanged is a change to a namespace, a storage object or a device object.
	ObjectChanged

	numEventKinds = iota
	// AnyEvent has every bit.
	AnyEvent EventKind = 1<<numEventKinds - 1
)

// An unschedulableGroup holds the unschedulable pods that have the same Cause. An event is evaluated once for the
// group, and wakes only its first pod, the representative. The next pod is woken only if the representative leaves
// the group.
//
// For example, 5,000 replicas are unschedulable with "Insufficient cpu", and one pod is deleted:
//
//  1. The queueing hint says that the deletion could help. web-0 is woken, and scheduled.
//  2. web-0 has left the group, so web-1 is woken. It is rejected with the same Cause, and goes back.
//  3. The other 4,998 pods would be rejected too, so they stay asleep.
//
// That takes two scheduling cycles instead of 5,000. If web-1 comes back with a new message, all pods are woken,
// so that their conditions are updated.
type unschedulableGroup struct {
	Cause
	pods           podHeap
	representative *Pod
	index          [numEventKinds]int
}

type unschedulableGroups struct {
	byKey       map[string]*unschedulableGroup
	byEventKind [numEventKinds][]*unschedulableGroup
}

func (l *unschedulableGroups) register(group *unschedulableGroup) {
	for kind := range l.byEventKind {
		if group.EventKinds&(1<<kind) != 0 {
			group.index[kind] = len(l.byEventKind[kind])
			l.byEventKind[kind] = append(l.byEventKind[kind], group)
		}
	}
}

func (l *unschedulableGroups) unregister(group *unschedulableGroup) {
	for kind, groups := range l.byEventKind {
		if group.EventKinds&(1<<kind) != 0 {
			last := groups[len(groups)-1]
			groups[group.index[kind]], last.index[kind] = last, group.index[kind]
			l.byEventKind[kind] = slices.Delete(groups, len(groups)-1, len(groups))
		}
	}
}

func (l *unschedulableGroups) deleteIfEmpty(group *unschedulableGroup) {
	if group.representative == nil && group.pods.Len() == 0 {
		l.unregister(group)
		delete(l.byKey, group.Key)
	}
}

// AddUnschedulable keeps a popped pod until an event could make it schedulable.
func (q *Queue) AddUnschedulable(pod *Pod, now time.Time, cause Cause) {
	q.backOff(pod, now)
	if group := pod.group; group != nil && group.Key == cause.Key {
		group.representative, pod.group = nil, nil
		// If the representative's message changed, the other pods' messages are out of date too.
		for pod.message != cause.Message && group.pods.Len() > 0 {
			q.wakeFirst(group).group = nil
		}
	}
	q.releaseRepresentative(pod)
	group := q.groups.byKey[cause.Key]
	if group == nil {
		group = &unschedulableGroup{}
		q.groups.byKey[cause.Key] = group
	}
	q.groups.unregister(group)
	group.Cause = cause
	q.groups.register(group)
	pod.state, pod.group, pod.message = unschedulable, group, cause.Message
	group.pods.add(pod)
}

// Wake moves the representative of each group that the event could help to the backoff queue.
func (q *Queue) Wake(event Event) {
	priority := int32(math.MaxInt32)
	if pod, ok := event.Old.(*corev1.Pod); ok && event.EventKind == PodRemoved {
		priority = corev1helper.PodPriority(pod)
	}
	for _, group := range q.groups.byEventKind[bits.TrailingZeros(uint(event.EventKind))] {
		if priority >= group.MinPriority && group.representative == nil && group.QueueingHint(event) {
			group.representative = q.wakeFirst(group)
		}
	}
}

// Flush wakes the representative of every group, whatever has changed.
func (q *Queue) Flush() {
	for _, group := range q.groups.byKey {
		if group.representative == nil {
			group.representative = q.wakeFirst(group)
		}
	}
}

func (q *Queue) wakeFirst(group *unschedulableGroup) *Pod {
	pod := group.pods.first()
	group.pods.remove(pod)
	pod.state = backoff
	q.backoffQ.add(pod)
	q.backoffByExpiry.add(pod)
	return pod
}

// releaseRepresentative takes a representative out of its group, and wakes the group's next pod.
func (q *Queue) releaseRepresentative(pod *Pod) {
	group := pod.group
	if group == nil {
		return
	}
	group.representative, pod.group = nil, nil
	if group.pods.Len() > 0 {
		group.representative = q.wakeFirst(group)
	}
	q.groups.deleteIfEmpty(group)
}
