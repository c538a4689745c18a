package scenarios

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/cptest"
)

func TestAnIdleAutoscalerMakesNoRequests(t *testing.T) {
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
	// A scale-down that waits for its stabilization window is idle too.
	cp.ApplyYAML(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 2, selector: {matchLabels: {tier: web}},
  template: {metadata: {labels: {tier: web}}, spec: {containers: [{name: app, image: app, resources: {requests: {cpu: 100m}}}]}}}}`)
	cp.ApplyYAML(`{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web},
  spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 3}}`)
	cp.Advance(time.Minute)
	first := requests()
	cp.Advance(3 * time.Minute)
	if count := requests() - first; count != 0 {
		t.Errorf("%d requests were made within the stabilization window", count)
	}
	cp.Advance(24 * time.Hour)
	// A sync every 15 s would make over ten thousand.
	day := requests()
	if day == 0 || day > 100 {
		t.Errorf("%d requests were made in a day", day)
	}
	for range 10 {
		cp.Advance(20 * time.Second)
	}
	if count := requests() - day; count != 0 {
		t.Errorf("ten periodic syncs made %d requests", count)
	}
	pod := listPods(t, cp)[0]
	cp.Node(pod.Spec.NodeName).Stop()
	cp.Advance(20 * time.Second)
	hpa, err := cp.Client().AutoscalingV2().HorizontalPodAutoscalers("default").Get(t.Context(), "db", metav1.GetOptions{})
	must(t, err)
	if conditions := fmt.Sprint(hpa.Status.Conditions); !strings.Contains(conditions, "did not receive metrics") {
		t.Errorf("after its pod's kubelet stopped, the HPA reports %s", conditions)
	}
}
