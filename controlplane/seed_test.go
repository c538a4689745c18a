package controlplane

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func seededTemplate(app, cpu, annotations, extra string) string {
	return fmt.Sprintf(`template: {metadata: {labels: {app: %s}, annotations: {%s}}, spec: {%s containers: [{name: c, image: a, resources: {requests: {cpu: %s}}}]}}`,
		app, annotations, extra, cpu)
}

func seededWorkload(kind, app, cpu, fields, annotations, extra string) string {
	return fmt.Sprintf("\n---\n{apiVersion: apps/v1, kind: %s, metadata: {name: %s}, spec: {%s selector: {matchLabels: {app: %[2]s}}, %[4]s}}",
		kind, app, fields, seededTemplate(app, cpu, annotations, extra))
}

// seededHistory plays a fixed history, and describes the cluster after each of its steps.
func seededHistory(t *testing.T, seed uint64) (lines []string) {
	c := start(t, Config{Seed: seed, NodePools: []NodePool{{Name: "small", Count: 6, Capacity: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("8")}}}})
	describe := func(step string) {
		must(t, c.Advance(c.ctx, 10*time.Second))
		for _, pod := range got(c.CoreV1().Pods("").List(c.ctx, metav1.ListOptions{})).Items {
			lines = append(lines, fmt.Sprintln(step, "pod", pod.Name, pod.UID, pod.Spec.NodeName, pod.Status.PodIP, pod.Status.Phase, pod.Spec.Volumes[len(pod.Spec.Volumes)-1].Name))
		}
		for _, claim := range got(c.CoreV1().PersistentVolumeClaims("").List(c.ctx, metav1.ListOptions{})).Items {
			lines = append(lines, fmt.Sprintln(step, "claim", claim.Name, claim.Spec.VolumeName))
		}
		for _, service := range got(c.CoreV1().Services("").List(c.ctx, metav1.ListOptions{})).Items {
			lines = append(lines, fmt.Sprintln(step, "service", service.Name, service.Spec.ClusterIP, service.Spec.Ports[0].NodePort))
		}
		for _, widget := range got(c.dynamic.Resource(widgetResource).List(c.ctx, metav1.ListOptions{})).Items {
			lines = append(lines, fmt.Sprintln(step, "widget", widget.GetName(), widget.GetUID()))
		}
	}
	c.given(widgets + `---
{apiVersion: example.com/v1, kind: Widget, metadata: {generateName: w-}}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 100}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: NodePort, selector: {app: web}, ports: [{port: 80}]}}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: batch}, spec: {completions: 12, parallelism: 4, ` +
		seededTemplate("batch", "1", "minicp.dev/run-for: 1ms..1500ms", "restartPolicy: Never,") + "}}" +
		seededWorkload("Deployment", "web", "1", "replicas: 14,", "minicp.dev/start-delay: 0s..50ms", "") +
		seededWorkload("DaemonSet", "agent", "100m", "", "", "priorityClassName: high,") +
		seededWorkload("StatefulSet", "db", "1", `replicas: 4, volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}],`, "", ""))
	describe("created")
	// These are no batch, as with kubectl.
	for _, replicas := range []int{20, 24, 21} {
		got(c.AppsV1().Deployments("default").Patch(c.ctx, "web", types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas), metav1.PatchOptions{}))
		must(t, c.Advance(c.ctx, time.Second))
	}
	describe("scaled")
	c.given(seededWorkload("Deployment", "urgent", "6", "replicas: 4,", "", "priorityClassName: high,"))
	describe("preempted")
	c.given(seededWorkload("Deployment", "web", "500m", "replicas: 14,", "minicp.dev/stop-delay: 0s..1s", "") + seededWorkload("DaemonSet", "agent", "200m", "", "", "priorityClassName: high,"))
	describe("updated")
	must(t, c.Advance(c.ctx, time.Hour))
	describe("later")
	return lines
}

func TestASeedGivesTheSameClusterOnEveryRun(t *testing.T) {
	t.Parallel()
	first := seededHistory(t, 7)
	count := func(parts ...string) (n int) {
		for _, line := range first {
			if strings.HasPrefix(line, parts[0]) && strings.Contains(line, parts[1]) {
				n++
			}
		}
		return n
	}
	if count("created pod batch", "Succeeded") != 12 || count("created claim", "pvc-") != 4 || count("preempted pod urgent", "Running") != 4 || count("later pod agent", "Running") != 6 {
		t.Fatalf("the history did not take its course:\n%s", strings.Join(first, ""))
	}
	if count("preempted pod web", "Running")+count("preempted pod db", "Running") >= 25 {
		t.Errorf("no pod was preempted:\n%s", strings.Join(first, ""))
	}
	for run := range 3 {
		if diff := cmp.Diff(first, seededHistory(t, 7)); diff != "" {
			t.Fatalf("run %d differs:\n%s", run+2, diff)
		}
	}
	if cmp.Equal(first, seededHistory(t, 8)) {
		t.Error("another seed gives the same cluster")
	}
}

func TestARestartedSeededClusterRepeatsNoUID(t *testing.T) {
	t.Parallel()
	const pod = "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {terminationGracePeriodSeconds: 0, containers: [{name: c, image: a}]}}"
	c := start(t, Config{Seed: 1})
	c.given(pod)
	before := c.pod("p").UID
	must(t, c.CoreV1().Pods("default").Delete(c.ctx, "p", metav1.DeleteOptions{}))
	c = wrap(t, got(c.Restart(c.ctx)))
	c.given(pod)
	if after := c.pod("p"); after.UID == before || after.Status.Phase != corev1.PodRunning {
		t.Errorf("the new pod is %s, with the UID %s after %s", after.Status.Phase, after.UID, before)
	}
}
