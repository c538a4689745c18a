package statefulset

import (
	"testing"

	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/plantest"
)

func TestRecreate(t *testing.T) {
	const recreate, deleting, waiting = "spec: {updateStrategy: {type: Recreate}}", "Deleting old revision pods", "Waiting for new-revision pods to be created"
	// Without the gate, a set that was stored with the strategy keeps its pods.
	plantest.Expect(t, newWorld("db-0 old, db-1 old, db-2 old", recreate).actions(), "")

	t.Cleanup(features.Use(features.Defaults(features.Newest).With(features.StatefulSetRecreateStrategy, true)))
	w := newWorld("db-0, db-1, db-2", recreate)
	w.actions()
	plantest.Equal(t, len(w.set.Status.Conditions), 0)

	w = newWorld("", recreate)
	for _, step := range []struct{ pods, want, progress, current string }{
		{"db-0 old pending, db-1 old, db-2 old", "delete Pod db-2; delete Pod db-1; delete Pod db-0", deleting, "v1"},
		{"db-2 old terminating", "", deleting, "v1"},
		{"", "create Pod db-0", waiting, "v1"},
		{"db-0, db-1, db-2 unready", "", waiting, "v1"},
		{"db-0, db-1, db-2", "", "All pods recreated successfully", "v2"},
		{"db-0, db-1", "create Pod db-2", "All pods recreated successfully", "v2"},
	} {
		clear(w.pods)
		w.put(step.pods)
		plantest.Expect(t, w.actions(), step.want)
		plantest.Equal(t, w.set.Status.Conditions[0].Message, step.progress)
		plantest.Equal(t, w.set.Status.CurrentRevision, step.current)
	}
}
