package clustertest

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"
	"sigs.k8s.io/yaml"

	"github.com/minicp-dev/minicp/scheduler"
	"github.com/minicp-dev/minicp/scheduler/explain"
	"github.com/minicp-dev/minicp/scheduler/internal/scenario"
)

var churnSeeds = flag.Int("churn-seeds", 4, "how many random histories to play")

// After any history, no pod that could be scheduled may be left waiting. The clock does not move, so the periodic
// flush cannot hide a missed event.
func TestNoPodIsLeftWaitingNorNodeOvercommitted(t *testing.T) {
	t.Parallel()
	for seed := range uint64(*churnSeeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			c, g := start(t, scheduler.Config{Seed: seed + 1}), scenario.New(seed)
			nodes := map[string]*corev1.Node{}
			for step := range 50 {
				var did []string
				for range 1 + g.IntN(3) {
					did = append(did, c.churn(g, nodes))
				}
				c.Settle()
				c.checkSettled(fmt.Sprint("step ", step, " ", did), nodes)
			}
		})
	}
}

func (c *cluster) allPods() []corev1.Pod {
	return must(c.core.Pods("").List(c.t.Context(), metav1.ListOptions{})).Items
}

func ignoreGone(err error) {
	if !apierrors.IsNotFound(err) {
		check(err)
	}
}

// churn makes one change, and says which.
func (c *cluster) churn(g *scenario.Generator, nodes map[string]*corev1.Node) string {
	ctx, name, pods := c.t.Context(), fmt.Sprint("n", g.IntN(4)), c.allPods()
	switch roll := g.IntN(20); {
	case roll < 6 && nodes[name] == nil:
		nodes[name] = must(c.core.Nodes().Create(ctx, g.Node(name), metav1.CreateOptions{}))
		return "add " + name
	case roll < 2:
		other := g.Node(name)
		nodes[name].Labels, nodes[name].Spec = other.Labels, other.Spec
		nodes[name] = must(c.core.Nodes().Update(ctx, nodes[name], metav1.UpdateOptions{}))
		return "change " + name
	case roll == 2:
		cpu := nodes[name].Status.Allocatable[corev1.ResourceCPU]
		cpu.Add(resource.MustParse("1"))
		nodes[name].Status.Allocatable[corev1.ResourceCPU] = cpu
		nodes[name] = must(c.core.Nodes().UpdateStatus(ctx, nodes[name], metav1.UpdateOptions{}))
		return "enlarge " + name
	case roll == 3:
		// Its pods stay, so a node of that name must not be smaller.
		check(c.core.Nodes().Delete(ctx, name, metav1.DeleteOptions{}))
		c.Settle()
		c.checkSettled("without "+name, nodes)
		next := g.Node(name)
		next.Status = nodes[name].Status
		nodes[name] = must(c.core.Nodes().Create(ctx, next, metav1.CreateOptions{}))
		return "replace " + name
	case roll < 13 && len(pods) < 20 || len(pods) == 0:
		pod := g.Pod(3)
		pod.UID, pod.Spec.TerminationGracePeriodSeconds = "", new(scenario.Pick[int64](g, 0, 0, 30))
		pod.GenerateName, pod.Name = pod.Name+"-", ""
		for range scenario.Pick(g, 1, 1, 3) {
			// Pods that differ only in their labels may or may not belong in one unschedulable group.
			if g.OneIn(2) {
				pod.Labels["app"] = scenario.Pick(g, "web", "db", "job")
			}
			must(c.core.Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{}))
		}
		return "create " + pod.GenerateName
	case roll < 15:
		pod := scenario.Pick(g, pods...)
		patch := fmt.Appendf(nil, `{"metadata":{"labels":{"app":%q}}}`, scenario.Pick(g, "web", "db", "job"))
		_, err := c.core.Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		ignoreGone(err)
		return "relabel " + pod.Name
	default:
		pod := scenario.Pick(g, pods...)
		ignoreGone(c.core.Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewDeleteOptions(scenario.Pick[int64](g, 0, 0, 0, 30))))
		return "delete " + pod.Name
	}
}

func (c *cluster) checkSettled(when string, nodes map[string]*corev1.Node) {
	c.t.Helper()
	used := map[[2]string]resource.Quantity{}
	for _, pod := range c.allPods() {
		if node := nodes[pod.Spec.NodeName]; node != nil {
			requests := resourcehelper.PodRequests(&pod, resourcehelper.PodResourcesOptions{})
			requests[corev1.ResourcePods] = resource.MustParse("1")
			for name, amount := range requests {
				key := [2]string{node.Name, string(name)}
				amount.Add(used[key])
				if used[key] = amount; amount.Cmp(node.Status.Allocatable[name]) > 0 {
					c.t.Fatalf("%s: %s is overcommitted in %s", when, node.Name, name)
				}
			}
			continue
		}
		explanation := c.Explain(pod.Namespace, pod.Name)
		waitsForVictims := strings.Contains(explanation.Summary, "waits for its victims") && pod.Status.NominatedNodeName == explanation.Node
		if explanation.State != explain.Unschedulable && !waitsForVictims {
			c.t.Fatalf("%s: %s %s, but waits with %q\n%s", when, pod.Name, explanation.Summary, message(&pod), must(yaml.Marshal(pod.Spec)))
		}
	}
}
