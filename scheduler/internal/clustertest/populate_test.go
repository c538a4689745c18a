package clustertest

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/scheduler/internal/scenario"
)

// populate creates a crowded cluster, and returns its pods.
func (c *cluster) populate(g *scenario.Generator) (placed []*corev1.Pod) {
	ctx, nodes := c.t.Context(), 3+g.IntN(5)
	node := func() string { return fmt.Sprint("n", g.IntN(nodes)) }
	for i := range nodes {
		must(c.core.Nodes().Create(ctx, g.Node(fmt.Sprint("n", i)), metav1.CreateOptions{}))
		c.ApplyYAML(fmt.Sprintf(`{apiVersion: storage.k8s.io/v1, kind: CSINode, metadata: {name: n%d},
  spec: {drivers: [{name: disk.example.com, nodeID: node, allocatable: {count: %d}}]}}`, i, 1+g.IntN(2)))
	}
	for range 3 {
		budget := g.Budget()
		budgets := c.Client().PolicyV1().PodDisruptionBudgets(budget.Namespace)
		stored := must(budgets.Create(ctx, budget, metav1.CreateOptions{}))
		stored.Status = budget.Status
		must(budgets.UpdateStatus(ctx, stored, metav1.UpdateOptions{}))
	}
	// The default constraints spread the pods of a Service.
	c.ApplyYAML(`{apiVersion: v1, kind: Service, metadata: {name: web, namespace: red}, spec: {selector: {app: web}, clusterIP: None}}`)

	c.storageClasses()
	c.volume("pinned", "", "2Gi", node(), nil)
	c.volume("zoned", "", "2Gi", "", map[string]string{corev1.LabelTopologyZone: "z1__z3"})
	c.volume("exclusive", "", "2Gi", "", nil)
	for i := range 3 {
		c.volume(fmt.Sprint("disk-", i), "local", scenario.Pick(g, "1Gi", "2Gi", "4Gi"), node(), nil)
	}
	for _, name := range []string{"pinned", "zoned", "unbound"} {
		c.claim(name, "", corev1.ReadWriteOnce)
	}
	c.claim("exclusive", "", corev1.ReadWriteOncePod)
	c.claim("late-local", "local", corev1.ReadWriteOnce)
	c.claim("late-cloud", "cloud", corev1.ReadWriteOnce)
	for _, name := range []string{"pinned", "zoned", "exclusive"} {
		c.bind(name, name)
	}

	for i := range nodes * (2 + g.IntN(3)) {
		pod := g.Placed(node())
		if claims := []string{"pinned", "zoned", "exclusive"}; i < len(claims) {
			pod.Namespace, pod.Spec.Volumes = "default", newPod("any", "1", uses(claims[i])).Spec.Volumes
		}
		pod.UID, placed = "", append(placed, pod)
	}
	c.restore(placed)
	return placed
}

// restore creates those of the pods that are missing.
func (c *cluster) restore(placed []*corev1.Pod) {
	present := c.allPods()
	for _, pod := range placed {
		if !slices.ContainsFunc(present, func(other corev1.Pod) bool { return other.Name == pod.Name }) {
			stored := must(c.core.Pods(pod.Namespace).Create(c.t.Context(), pod, metav1.CreateOptions{}))
			stored.Status.Phase, stored.Status.StartTime = pod.Status.Phase, pod.Status.StartTime
			must(c.core.Pods(pod.Namespace).UpdateStatus(c.t.Context(), stored, metav1.UpdateOptions{}))
		}
	}
}

func useClaim(g *scenario.Generator, pod *corev1.Pod) {
	claim := scenario.Pick(g, "pinned", "zoned", "exclusive", "exclusive", "unbound", "missing", "late-local", "late-local", "late-cloud")
	pod.Namespace, pod.Spec.Volumes = "default", newPod("any", "1", uses(claim)).Spec.Volumes
	if waitsForVolume(pod) {
		classes := scenario.PriorityClasses()
		scenario.SetClass(pod, classes[len(classes)-1])
	}
}

func waitsForVolume(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
		return volume.PersistentVolumeClaim != nil && strings.HasPrefix(volume.PersistentVolumeClaim.ClaimName, "late-")
	})
}
