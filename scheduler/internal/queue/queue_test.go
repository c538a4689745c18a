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

func parkAs(q *Queue, now time.Time, message string) func(*Pod) {
	return func(pod *Pod) {
		q.Park(pod, now, Cause{Key: "full", Message: message, Topics: RoomFreed, CouldHelp: func(e Event) bool { return e.Node == "useful" }})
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

func TestParkedPodsWakeOnlyForWhatCouldHelp(t *testing.T) {
	q, now := New(time.Second, 10*time.Second), time.Now()
	for _, name := range []string{"a", "b", "c", "d"} {
		add(q, name, 0)
	}
	park, useful := parkAs(q, now, "no room"), Event{Topic: RoomFreed, Node: "useful"}
	drain(t, q, now, park, "a", "b", "c", "d")

	q.Wake(Event{Topic: PodPlaced, Node: "useful"})
	q.Wake(Event{Topic: RoomFreed, Node: "other"})
	drain(t, q, now.Add(time.Hour), park)

	// One slot: the first takes it, and the second finds that there is no other.
	q.Wake(useful)
	drain(t, q, now, func(pod *Pod) {
		if pod.Info.Pod.Name == "a" {
			q.Hold(pod)
		} else {
			park(pod)
		}
	}, "a", "b")

	// All hear of a new message.
	q.Wake(useful)
	drain(t, q, now, parkAs(q, now, "still no room"), "b", "c", "d")

	// A scout that is deleted does not take the news with it.
	q.Wake(useful)
	q.Remove(q.Get("b"))
	drain(t, q, now, q.Remove, "c", "d")
	if len(q.lots.byKey) != 0 {
		t.Errorf("%d lots are left", len(q.lots.byKey))
	}
}

func TestAWokenPodYieldsToOthersDuringItsBackoff(t *testing.T) {
	for wait, want := range map[time.Duration][]string{0: {"new", "woken"}, time.Second: {"woken", "new"}} {
		q, now := New(time.Second, 10*time.Second), time.Now()
		add(q, "woken", 5)
		drain(t, q, now, parkAs(q, now, "no room"), "woken")
		q.Wake(Event{Topic: RoomFreed, Node: "useful"})
		add(q, "new", 0)
		drain(t, q, now.Add(wait), q.Remove, want...)
	}
}
