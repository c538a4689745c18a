package scenarios

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/cptest"
)

func TestAdvanceSkipsTheLooksAtAnAutoscalerAtRest(t *testing.T) {
	t.Parallel()
	audit := filepath.Join(t.TempDir(), "audit.log")
	cp := cptest.Start(t, controlplane.Config{AuditLog: audit})
	requests := func() (count int) {
		log, err := os.ReadFile(audit)
		must(t, err)
		return strings.Count(string(log), `"username":"system:serviceaccount:kube-system:horizontal-pod-autoscaler"`)
	}
	cp.ApplyYAML(parallelSet(1, ""))
	cp.Advance(time.Minute)
	if count := requests(); count != 0 {
		t.Errorf("%d requests were made without any autoscaler", count)
	}
	cp.ApplyYAML(`apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: db}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: db}
  maxReplicas: 3
  metrics: [{type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 1Mi}}}]`)
	cp.Advance(24 * time.Hour)
	// A look every 15 s would make over ten thousand.
	if count := requests(); count == 0 || count > 100 {
		t.Errorf("%d requests were made in a day", count)
	}
}
