package scenarios

import (
	"fmt"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/cptest"
	"github.com/minicp-dev/minicp/internal/mutation"
	"github.com/minicp-dev/minicp/internal/nodestate"
)

const minutely = `apiVersion: batch/v1
kind: CronJob
metadata: {name: tick}
spec:
  schedule: "* * * * *"
  jobTemplate:
    spec:
      template:
        metadata: {annotations: {minicp.dev/run-for: 0s}}
        spec: {restartPolicy: Never, containers: [{name: app, image: app}]}`

func TestAdvanceRenewsEachLeaseTwice(t *testing.T) {
	t.Parallel()
	cp := cptest.Start(t, controlplane.Config{})
	cp.ApplyYAML(minutely)
	cp.Node("node-0").Stop()
	leases := cp.Client().CoordinationV1().Leases(corev1.NamespaceNodeLease)
	before, err := leases.Get(t.Context(), "node-1", metav1.GetOptions{})
	must(t, err)
	changes, err := leases.Watch(t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=node-1", ResourceVersion: before.ResourceVersion})
	must(t, err)
	defer changes.Stop()

	cp.Advance(30 * time.Minute)
	after, err := leases.Get(t.Context(), "node-1", metav1.GetOptions{})
	must(t, err)
	if span := after.Spec.RenewTime.Sub(before.Spec.RenewTime.Time); span < 29*time.Minute {
		t.Fatalf("the last renewal was %s after the first", span)
	}
	renewals := 0
	for change := range changes.ResultChan() {
		if renewals++; change.Object.(*coordinationv1.Lease).ResourceVersion == after.ResourceVersion {
			break
		}
	}
	// Wall time passes too, and may add a renewal at either end.
	if renewals > 5 {
		t.Errorf("the lease was renewed %d times", renewals)
	}
	for name, want := range map[string]bool{"node-0": false, "node-1": true} {
		node, err := cp.Client().CoreV1().Nodes().Get(t.Context(), name, metav1.GetOptions{})
		must(t, err)
		if ready := nodestate.Ready(node); ready != want {
			t.Errorf("%s is Ready: %t, want %t", name, ready, want)
		}
	}
}

// BenchmarkAdvance times a day with a minutely CronJob.
func BenchmarkAdvance(b *testing.B) {
	for _, nodes := range []int{3, 1000} {
		b.Run(fmt.Sprintf("nodes=%d", nodes), func(b *testing.B) {
			mutation.Detect(false)
			defer mutation.Detect(true)
			cp := cptest.Start(b, controlplane.Config{Nodes: nodes})
			cp.ApplyYAML(minutely)
			for b.Loop() {
				cp.Advance(24 * time.Hour)
			}
		})
	}
}
