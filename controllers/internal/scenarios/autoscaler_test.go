package scenarios

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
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

func TestAnIdleAutoscalerNoticesWhatOthersChange(t *testing.T) {
	t.Parallel()
	cp := cptest.Start(t, controlplane.Config{})
	autoscalers := cp.Client().AutoscalingV2().HorizontalPodAutoscalers("default")
	const hpa = `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: %s}, spec: {maxReplicas: 3,
  scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: db},
  metrics: [{type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 1Mi}}}]}}`
	want := func(after, reason string) *autoscalingv2.HorizontalPodAutoscaler {
		cp.Advance(15 * time.Second)
		first, err := autoscalers.Get(t.Context(), "first", metav1.GetOptions{})
		must(t, err)
		if conditions := fmt.Sprint(first.Status.Conditions); !strings.Contains(conditions, reason) {
			t.Errorf("after %s, the HPA reports %s, want %s", after, conditions, reason)
		}
		cp.Advance(time.Hour)
		return first
	}
	cp.ApplyYAML(parallelSet(1, ""))
	cp.ApplyYAML(fmt.Sprintf(hpa, "first"))
	cp.Advance(time.Hour)
	first := want("an hour", "ValidMetricFound")

	first.Status.Conditions = nil
	_, err := autoscalers.UpdateStatus(t.Context(), first, metav1.UpdateOptions{})
	must(t, err)
	want("its conditions were removed", "ValidMetricFound")

	cp.ApplyYAML(fmt.Sprintf(hpa, "second"))
	want("another HPA selected its pods", "AmbiguousSelector")
	must(t, autoscalers.Delete(t.Context(), "second", metav1.DeleteOptions{}))
	want("the other was deleted", "ValidMetricFound")
}
