package node

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/minicp-dev/minicp/internal/activity"
	"github.com/minicp-dev/minicp/internal/clock"
	"github.com/minicp-dev/minicp/internal/plantest"
)

func nodeThatIs(ready string, more ...string) *corev1.Node {
	return plantest.Object[corev1.Node](append([]string{`{metadata: {name: "n"}, status: {conditions: [{type: Ready, status: "` + ready + `"}]}}`}, more...)...)
}

func TestLifecycle(t *testing.T) {
	podsOn := func(string) []*corev1.Pod { return []*corev1.Pod{plantest.Pod("a"), plantest.Pod("b unready")} }
	plantest.Expect(t, planLifecycle(plantest.Noon(), nodeThatIs("True"), false, podsOn), "")
	p := planLifecycle(plantest.Noon(), nodeThatIs("True"), true, podsOn)
	plantest.Expect(t, p, "update Node n status; event Normal NodeNotReady: Node n status is now: NodeNotReady")
	p = planLifecycle(plantest.Noon(), plantest.Written[*corev1.Node](p)[0], true, podsOn)
	plantest.Expect(t, p, "update Node n; update Pod a status")

	back := nodeThatIs("True")
	back.Spec.Taints = append(plantest.Written[*corev1.Node](p)[0].Spec.Taints, corev1.Taint{Key: "own"})
	plantest.Equal(t, plantest.Written[*corev1.Node](planLifecycle(plantest.Noon(), back, false, podsOn))[0].Spec.Taints, []corev1.Taint{{Key: "own"}})
}

func TestSleepingThroughADeadlineLosesNoNode(t *testing.T) {
	clock := clock.New(&activity.Counter{}, 0)
	clock.Stop()
	monitor := &heartbeats{clock: clock, nodes: map[string]*nodeHealth{}}
	monitor.observe("n")
	morning := clock.Now().Add(24 * time.Hour)
	plantest.Equal(t, []bool{monitor.timedOut(morning, "n"), monitor.timedOut(morning.Add(9*time.Second), "n"), monitor.timedOut(morning.Add(confirmAfter), "n")}, []bool{false, false, true})
}

func TestPodGC(t *testing.T) {
	plantest.Expect(t, planOrphan(plantest.Noon(), plantest.Pod("a"), plantest.Noon().Add(quarantine)), "wake 12:00:40")
	plantest.Expect(t, planOrphan(plantest.Noon(), plantest.Pod("a"), plantest.Noon()), "update Pod a status; then; delete Pod a")
	halfDeleted := plantest.Pod("a failed terminating")
	halfDeleted.DeletionGracePeriodSeconds = new(int64(0))
	plantest.Expect(t, failAndDelete(halfDeleted, halfDeleted), "delete Pod a")
	plantest.Expect(t, trimFinished(plantest.Pods(nil, schema.GroupVersionKind{}, "a, b failed, c succeeded"), 1), "delete Pod b")
}

func TestPodCIDRsNeverOverlap(t *testing.T) {
	pool := newPool(netip.MustParsePrefix("10.0.0.0/22"))
	pool.count([]string{"10.0.0.0/23", "192.168.0.0/24", "fd00::/64"}, 1)
	plantest.Equal(t, fmt.Sprint(pool.free(3)), "[10.0.2.0/24 10.0.3.0/24]")
	pool.count([]string{"10.0.2.0/24"}, 1)
	pool.count([]string{"10.0.0.0/23"}, -1)
	plantest.Equal(t, fmt.Sprint(pool.free(2)), "[10.0.3.0/24 10.0.0.0/24]")

	waiting := []*corev1.Node{nodeThatIs("True", "metadata: {name: b}"), nodeThatIs("True", "metadata: {name: a}")}
	plantest.Expect(t, planCIDRs(newPool(netip.MustParsePrefix("10.0.0.0/24")), waiting),
		"update Node a; event Normal CIDRNotAvailable: Node b status is now: CIDRNotAvailable")
}

func TestEvictionIsPacedByZone(t *testing.T) {
	const tainted = "spec: {taints: [{key: node.kubernetes.io/unreachable, effect: NoExecute, timeAdded: '2026-06-01T11:59:56Z'}]}"
	// Each word is a node: its zone, then R for Ready, U for Unknown, or T for Unknown and tainted.
	for _, c := range []struct {
		nodes     string
		unlimited bool
		want      string
	}{
		{"aR aU", false, "update Node n1"},
		{"aR aU aU bU", false, "update Node n1; update Node n3; wake 12:00:10"},
		{"aR aT aU", false, "wake 12:00:06"},
		{"aR aU aU aU", false, ""},
		{"aU bU", false, ""},
		{"aU bT", false, "update Node n1"},
		{"aU aU", true, "update Node n0; update Node n1"},
	} {
		var nodes []*corev1.Node
		for i, word := range strings.Fields(c.nodes) {
			node := map[byte]*corev1.Node{'R': nodeThatIs("True"), 'U': nodeThatIs("Unknown"), 'T': nodeThatIs("Unknown", tainted)}[word[1]]
			node.Name, node.Labels = fmt.Sprint("n", i), map[string]string{corev1.LabelTopologyZone: word[:1]}
			nodes = append(nodes, node)
		}
		t.Run(c.nodes, func(t *testing.T) {
			plantest.Expect(t, planEvictionTaints(plantest.Noon(), nodes, c.unlimited), c.want)
		})
	}
}
