// Package queue is the scheduling queue: the active queue, the backoff queue and the unschedulable pods. It has no
// goroutine and no clock: one goroutine owns it and passes in the time.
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
	inactive      state = iota // gated, being scheduled or being bound
	active                     // in the active queue
	backoff                    // woken by an event: popped when its backoff expires, or when the active queue is empty
	errorBackoff               // failed with an error: popped only when its backoff expires
	unschedulable              // waits in its group for an event
)

// Pod is a pod that is not yet bound.
type Pod struct {
	Info *framework.PodInfo
	// Backlog is set if the pod's controller already had backlogAfter pods in the queue when it arrived. It then goes
	// after other pods of its priority, so that one huge workload does not starve the rest.
	Backlog bool
	// These are for metrics, and on wall time.
	Attempts                  int
	FirstAttempt, LastAttempt time.Time

	owner         types.UID
	state         state
	arrival       uint64
	failures      int
	backoffExpiry time.Time
	index         [2]int
	message       string // from its last AddUnschedulable
	// group is the group that the pod is in, or that it represents after it was woken.
	group *unschedulableGroup
}

// BeginAttempt counts a scheduling attempt.
func (p *Pod) BeginAttempt(now time.Time) {
	if p.Attempts == 0 {
		p.FirstAttempt = now
	}
	p.Attempts, p.LastAttempt = p.Attempts+1, now
}

// WaitsForEvent reports whether only an event can get a pod without a node scheduled: it is gated or unschedulable.
func (p *Pod) WaitsForEvent() bool { return p.state == inactive || p.state == unschedulable }

// Queue holds every pod that is not yet bound.
type Queue struct {
	initialBackoff, maxBackoff time.Duration

	pods                                              map[types.UID]*Pod
	activeQ, backoffQ, backoffByExpiry, errorBackoffQ podHeap
	groups                                            unschedulableGroups
	arrivals                                          uint64
	owners                                            map[types.UID]ownerCount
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
		backoffByExpiry: podHeap{order: byBackoffExpiry}, errorBackoffQ: podHeap{order: byBackoffExpiry},
		groups: unschedulableGroups{byKey: map[string]*unschedulableGroup{}},
	}
}

// Get returns nil for an unknown pod.
func (q *Queue) Get(uid types.UID) *Pod { return q.pods[uid] }

// Count returns the number of pods in each of kube-scheduler's queues. An inactive pod is gated, if it has no node yet.
func (q *Queue) Count(unassigned func(*Pod) bool) map[string]int {
	names := [...]string{inactive: "gated", active: "active", backoff: "backoff", errorBackoff: "backoff", unschedulable: "unschedulable"}
	counts := map[string]int{"gated": 0, "active": 0, "backoff": 0, "unschedulable": 0}
	for _, pod := range q.pods {
		if pod.state != inactive || unassigned(pod) {
			counts[names[pod.state]]++
		}
	}
	return counts
}

// Add adds a pod, which stays inactive until Activate.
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
	q.Deactivate(pod)
	q.count(pod, -1)
	delete(q.pods, pod.Info.Pod.UID)
}

// Deactivate keeps Pop from returning a pod.
func (q *Queue) Deactivate(pod *Pod) {
	q.detach(pod)
	q.releaseRepresentative(pod)
}

// Activate moves a pod to the active queue.
func (q *Queue) Activate(pod *Pod) {
	q.Deactivate(pod)
	pod.state = active
	q.activeQ.add(pod)
}

// Pop returns the next pod to schedule, or nil. The caller must then pass it to Deactivate, AddUnschedulable,
// Retry or Remove.
func (q *Queue) Pop(now time.Time) *Pod {
	for _, timed := range []*podHeap{&q.backoffByExpiry, &q.errorBackoffQ} {
		for pod := timed.first(); pod != nil && !pod.backoffExpiry.After(now); pod = timed.first() {
			q.detach(pod)
			pod.state = active
			q.activeQ.add(pod)
		}
	}
	pod := q.activeQ.first()
	if pod == nil {
		pod = q.backoffQ.first()
	}
	if pod != nil {
		q.detach(pod)
	}
	return pod
}

// Retry requeues a pod after an error. It waits for its whole backoff.
func (q *Queue) Retry(pod *Pod, now time.Time) {
	q.Deactivate(pod)
	q.backOff(pod, now)
	pod.state = errorBackoff
	q.errorBackoffQ.add(pod)
}

// NextRetry returns when the first error backoff expires.
func (q *Queue) NextRetry() (time.Time, bool) {
	if pod := q.errorBackoffQ.first(); pod != nil {
		return pod.backoffExpiry, true
	}
	return time.Time{}, false
}

func (q *Queue) backOff(pod *Pod, now time.Time) {
	delay := q.initialBackoff
	for i := 0; i < pod.failures && delay < q.maxBackoff; i++ {
		delay = saturate.Mul(delay, 2)
	}
	pod.failures++
	pod.backoffExpiry = now.Add(min(delay, q.maxBackoff))
}

func (q *Queue) detach(pod *Pod) {
	switch pod.state {
	case active:
		q.activeQ.remove(pod)
	case backoff:
		q.backoffQ.remove(pod)
		q.backoffByExpiry.remove(pod)
	case errorBackoff:
		q.errorBackoffQ.remove(pod)
	case unschedulable:
		pod.group.pods.remove(pod)
		q.groups.deleteIfEmpty(pod.group)
		pod.group = nil
	case inactive:
	}
	pod.state = inactive
}
