package queue

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/minicp-dev/minicp/scheduler/framework"
)

func add(q *Queue, name string, priority int32) *Pod {
	pod := q.Add(&framework.PodInfo{Pod: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}}, Priority: priority})
	q.Activate(pod)
	return pod
}

func drain(t *testing.T, q *Queue, now time.Time, then func(*Pod), want ...string) {
	t.Helper()
	var got []string
	for pod := q.Pop(now); pod != nil; pod = q.Pop(now) {
		got = append(got, pod.Info.Pod.Name)
		then(pod)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("tried %v, want %v", got, want)
	}
}

func rejectWith(q *Queue, now time.Time, message string) func(*Pod) {
	return func(pod *Pod) {
		q.AddUnschedulable(pod, now, Cause{Key: "full", Message: message, EventKinds: PodRemoved, QueueingHint: func(e Event) bool { return e.Node == "useful" }})
	}
}

func TestPriorityThenArrival(t *testing.T) {
	q := New(time.Second, 10*time.Second)
	add(q, "a", 0)
	add(q, "b", 5)
	add(q, "c", 0)
	add(q, "d", 5)
	drain(t, q, time.Now(), q.Remove, "b", "d", "a", "c")
}

func TestErrorsBackOffByDoubling(t *testing.T) {
	q, now := New(time.Second, 10*time.Second), time.Now()
	add(q, "a", 0)
	for _, seconds := range []time.Duration{1, 2, 4, 8, 10, 10} {
		drain(t, q, now, func(pod *Pod) { q.Retry(pod, now) }, "a")
		at, _ := q.NextRetry()
		if at.Sub(now) != seconds*time.Second {
			t.Fatalf("the retry is after %s, want %ds", at.Sub(now), seconds)
		}
		drain(t, q, at.Add(-time.Millisecond), q.Remove)
		now = at
	}
}

func TestUnschedulablePodsWakeOnlyForUsefulEvents(t *testing.T) {
	q, now := New(time.Second, 10*time.Second), time.Now()
	for _, name := range []string{"a", "b", "c", "d"} {
		add(q, name, 0)
	}
	reject, useful := rejectWith(q, now, "insufficient cpu"), Event{EventKind: PodRemoved, Node: "useful"}
	drain(t, q, now, reject, "a", "b", "c", "d")

	q.Wake(Event{EventKind: PodAdded, Node: "useful"})
	q.Wake(Event{EventKind: PodRemoved, Node: "other"})
	drain(t, q, now.Add(time.Hour), reject)

	// One slot: the first takes it, and the second finds that there is no other.
	q.Wake(useful)
	drain(t, q, now, func(pod *Pod) {
		if pod.Info.Pod.Name == "a" {
			q.Deactivate(pod)
		} else {
			reject(pod)
		}
	}, "a", "b")

	// A new message wakes every pod.
	q.Wake(useful)
	drain(t, q, now, rejectWith(q, now, "insufficient memory"), "b", "c", "d")

	// Deleting the representative wakes the next pod.
	q.Wake(useful)
	q.Remove(q.Get("b"))
	drain(t, q, now, q.Remove, "c", "d")
	if len(q.groups.byKey) != 0 {
		t.Errorf("%d groups are left", len(q.groups.byKey))
	}
}

func TestAWokenPodYieldsToOthersDuringItsBackoff(t *testing.T) {
	for wait, want := range map[time.Duration][]string{0: {"new", "woken"}, time.Second: {"woken", "new"}} {
		q, now := New(time.Second, 10*time.Second), time.Now()
		add(q, "woken", 5)
		drain(t, q, now, rejectWith(q, now, "insufficient cpu"), "woken")
		q.Wake(Event{EventKind: PodRemoved, Node: "useful"})
		add(q, "new", 0)
		drain(t, q, now.Add(wait), q.Remove, want...)
	}
}
