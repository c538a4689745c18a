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

// Cause is why a pod fits nowhere.
type Cause struct {
	// Key is the same for pods that would be rejected alike.
	Key string
	// Message is what the pod has been told.
	Message string
	// Topics has a bit for each sort of change that could help at all.
	Topics Topic
	// Floor is the lowest priority of a pod whose room could help.
	Floor int32
	// CouldHelp has the last word on a change of those topics.
	CouldHelp func(Event) bool
}

// Event is something that has changed in the cache.
type Event struct {
	Topic Topic
	framework.Change
	// Node names the node that it happened to, if any.
	Node string
	// SameRoom says that a pod has changed and takes up just what it did.
	SameRoom bool
}

// Topic is a sort of change.
type Topic uint

// The topics.
const (
	// PodPlaced is a pod that takes up its room, or changes there.
	PodPlaced Topic = 1 << iota
	// RoomFreed is a pod or nomination that leaves a node, or a pod that changes there.
	RoomFreed
	NodeChanged
	// ObjectChanged is a change to a namespace or a storage object.
	ObjectChanged

	topics = iota
	// AnyTopic has every bit.
	AnyTopic Topic = 1<<topics - 1
)

// A lot is where pods with one cause are parked. A change is weighed once for all
// of them, and wakes just one, the scout. The next follows only if the scout does
// not come back with the same news, so one freed slot costs two tries, not one for each pod.
type lot struct {
	Cause
	pods  podHeap
	scout *Pod
	place [topics]int
}

type lots struct {
	byKey   map[string]*lot
	byTopic [topics][]*lot
}

func (l *lots) list(lot *lot) {
	for topic := range l.byTopic {
		if lot.Topics&(1<<topic) != 0 {
			lot.place[topic] = len(l.byTopic[topic])
			l.byTopic[topic] = append(l.byTopic[topic], lot)
		}
	}
}

func (l *lots) unlist(lot *lot) {
	for topic, list := range l.byTopic {
		if lot.Topics&(1<<topic) != 0 {
			last := list[len(list)-1]
			list[lot.place[topic]], last.place[topic] = last, lot.place[topic]
			l.byTopic[topic] = slices.Delete(list, len(list)-1, len(list))
		}
	}
}

func (l *lots) closeIfEmpty(lot *lot) {
	if lot.scout == nil && lot.pods.Len() == 0 {
		l.unlist(lot)
		delete(l.byKey, lot.Key)
	}
}

// Park keeps a popped pod until a change could help it.
func (q *Queue) Park(pod *Pod, now time.Time, cause Cause) {
	q.backOff(pod, now)
	if home := pod.lot; home != nil && home.Key == cause.Key {
		home.scout, pod.lot = nil, nil
		// If the scout's message is out of date, so are the others'.
		for pod.message != cause.Message && home.pods.Len() > 0 {
			q.wakeFirst(home).lot = nil
		}
	}
	q.relieve(pod)
	home := q.lots.byKey[cause.Key]
	if home == nil {
		home = &lot{}
		q.lots.byKey[cause.Key] = home
	}
	q.lots.unlist(home)
	home.Cause = cause
	q.lots.list(home)
	pod.state, pod.lot, pod.message = waiting, home, cause.Message
	home.pods.add(pod)
}

// Wake tells the parked pods of a change.
func (q *Queue) Wake(event Event) {
	priority := int32(math.MaxInt32)
	if pod, ok := event.Old.(*corev1.Pod); ok && event.Topic == RoomFreed {
		priority = corev1helper.PodPriority(pod)
	}
	for _, lot := range q.lots.byTopic[bits.TrailingZeros(uint(event.Topic))] {
		if priority >= lot.Floor && lot.scout == nil && lot.CouldHelp(event) {
			lot.scout = q.wakeFirst(lot)
		}
	}
}

func (q *Queue) wakeFirst(lot *lot) *Pod {
	pod := lot.pods.first()
	lot.pods.remove(pod)
	pod.state = cooling
	q.cooling.add(pod)
	q.cooled.add(pod)
	return pod
}

// relieve ends a pod's time as a scout, and sends the next one.
func (q *Queue) relieve(pod *Pod) {
	home := pod.lot
	if home == nil {
		return
	}
	home.scout, pod.lot = nil, nil
	if home.pods.Len() > 0 {
		home.scout = q.wakeFirst(home)
	}
	q.lots.closeIfEmpty(home)
}
