package recorder

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/activity"
	"github.com/minicp-dev/minicp/internal/clock"
)

func TestRecorderDropsNormalEventsBeforeWarnings(t *testing.T) {
	work := &activity.Counter{}
	r := New(nil, clock.New(work, 0), work)
	for range eventBacklog + 5 {
		r.Record("test", Normal(&corev1.Pod{}, "Reason", "text"))
	}
	r.Record("test", Warning(&corev1.Pod{}, "Reason", "text"))
	if dropped := r.Dropped(); dropped != 5 || len(r.warnings) != 1 {
		t.Errorf("dropped %d and kept %d warnings, want 5 and 1", dropped, len(r.warnings))
	}
}
