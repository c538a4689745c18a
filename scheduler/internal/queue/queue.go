// Package queue orders the pods that wait to be scheduled. It has no goroutine and
// no clock: one goroutine owns it and tells it the time.
package queue

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/minicp-dev/minicp/internal/saturate"
	"github.com/minicp-dev/minicp/scheduler/framework"
)

type state int

const (
	held    state = iota // gated, being tried or being bound
	active               // to be tried
	cooling              // woken during its backoff: tried when that ends, or when nothing else waits
	failed               // met an error: tried when its backoff ends
	waiting              // parked until a change could help
)

// Pod is a pod that is not yet bound.
type Pod struct {
	Info *framework.PodInfo
	// Backlog is set if the pod's owner had very many pods waiting when this one came.
	// Such a pod goes after the others of its priority.
	Backlog bool

	owner     types.UID
	state     state
	arrival   uint64
	failures  int
	notBefore time.Time
	place     [2]int
	message   string // the last that it was parked with
	// lot is where the pod is parked or, once woken, the lot that it scouts for.
	lot *lot
}

// Queue holds every pod that is not yet bound.
type Queue struct {
	initialBackoff, maxBackoff time.Duration

	pods                              map[types.UID]*Pod
	active, cooling, cooled, failures podHeap
	lots                              lots
	arrivals                          uint64
	owners                            map[types.UID]ownerCount
}

// backlogAfter is how many waiting pods of one owner keep their place in the order of arrival.
const backlogAfter = 1000

type ownerCount struct{ pods, backlog int }

func (q *Queue) count(pod *Pod, by int) {
	count := q.owners[pod.owner]
	count.pods += by
	if pod.Backlog {
		count.backlog += by
	}
	if count.pods == 0 {
		delete(q.owners, pod.owner)
	} else {
		q.owners[pod.owner] = count
	}
}

// New returns a queue whose backoff doubles from initial to limit.
func New(initial, limit time.Duration) *Queue {
	return &Queue{
		initialBackoff: initial, maxBackoff: limit, pods: map[types.UID]*Pod{}, owners: map[types.UID]ownerCount{},
		cooled: podHeap{order: byDeadline}, failures: podHeap{order: byDeadline},
		lots: lots{byKey: map[string]*lot{}},
	}
}

// Get returns nil for an unknown pod.
func (q *Queue) Get(uid types.UID) *Pod { return q.pods[uid] }

// Add takes in a pod, and holds it until Activate.
func (q *Queue) Add(info *framework.PodInfo) *Pod {
	q.arrivals++
	pod := &Pod{Info: info, arrival: q.arrivals}
	if ref := metav1.GetControllerOfNoCopy(info.Pod); ref != nil {
		count := q.owners[ref.UID]
		pod.owner, pod.Backlog = ref.UID, count.pods >= backlogAfter || count.backlog > 0
	}
	q.count(pod, 1)
	q.pods[info.Pod.UID] = pod
	return pod
}

// Remove forgets a pod.
func (q *Queue) Remove(pod *Pod) {
	q.Hold(pod)
	q.count(pod, -1)
	delete(q.pods, pod.Info.Pod.UID)
}

// Hold keeps a pod from being tried.
func (q *Queue) Hold(pod *Pod) {
	q.detach(pod)
	q.relieve(pod)
}

// Activate has a pod tried as soon as its priority allows.
func (q *Queue) Activate(pod *Pod) {
	q.Hold(pod)
	pod.state = active
	q.active.add(pod)
}

// Pop returns the next pod to try, or nil. The caller goes on to Hold, Park,
// Retry or Remove it.
func (q *Queue) Pop(now time.Time) *Pod {
	for _, timed := range []*podHeap{&q.cooled, &q.failures} {
		for pod := timed.first(); pod != nil && !pod.notBefore.After(now); pod = timed.first() {
			q.detach(pod)
			pod.state = active
			q.active.add(pod)
		}
	}
	pod := q.active.first()
	if pod == nil {
		pod = q.cooling.first()
	}
	if pod != nil {
		q.detach(pod)
	}
	return pod
}

// Retry has a pod tried again after its backoff.
func (q *Queue) Retry(pod *Pod, now time.Time) {
	q.Hold(pod)
	q.backOff(pod, now)
	pod.state = failed
	q.failures.add(pod)
}

// NextRetry tells when Pop will next have a pod without a change.
func (q *Queue) NextRetry() (time.Time, bool) {
	if pod := q.failures.first(); pod != nil {
		return pod.notBefore, true
	}
	return time.Time{}, false
}

func (q *Queue) backOff(pod *Pod, now time.Time) {
	delay := q.initialBackoff
	for i := 0; i < pod.failures && delay < q.maxBackoff; i++ {
		delay = saturate.Mul(delay, 2)
	}
	pod.failures++
	pod.notBefore = now.Add(min(delay, q.maxBackoff))
}

func (q *Queue) detach(pod *Pod) {
	switch pod.state {
	case active:
		q.active.remove(pod)
	case cooling:
		q.cooling.remove(pod)
		q.cooled.remove(pod)
	case failed:
		q.failures.remove(pod)
	case waiting:
		pod.lot.pods.remove(pod)
		q.lots.closeIfEmpty(pod.lot)
		pod.lot = nil
	case held:
	}
	pod.state = held
}
