package podstate

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/plantest"
)

func TestReadyAndAvailable(t *testing.T) {
	for description, want := range map[string][3]bool{
		"a":             {true, true, true},
		"a fresh":       {true, false, true},
		"a unready":     {false, false, true},
		"a terminating": {true, true, false},
		"a failed":      {false, false, false},
	} {
		pod := plantest.Pod(description)
		if got := [3]bool{Ready(pod), Available(plantest.Noon(), pod, 10), Active(pod)}; got != want {
			t.Errorf("%s: ready, available and active are %v, want %v", description, got, want)
		}
	}
	plantest.Equal(t, Ready(&corev1.Pod{}), false)
}

func TestTransitionTimeMovesOnlyWithTheStatus(t *testing.T) {
	pod, now, before := plantest.Pod("a"), plantest.Noon(), plantest.Ago(time.Hour).Time
	for _, c := range []struct {
		condition corev1.PodCondition
		changed   bool
		since     time.Time
	}{
		{corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue}, false, before},
		{corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue, Reason: "Other"}, true, before},
		{corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse}, true, now},
		{corev1.PodCondition{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}, true, now},
	} {
		next, changed := WithCondition(pod, now, c.condition)
		plantest.Equal(t, changed, c.changed)
		plantest.Equal(t, Condition(&next.Status, c.condition.Type).LastTransitionTime.Time, c.since)
		plantest.Equal(t, pod, plantest.Pod("a"))
	}
}
