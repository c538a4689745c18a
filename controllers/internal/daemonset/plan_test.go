package daemonset

import (
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/controllers/internal/history"
	"github.com/minicp-dev/minicp/controllers/internal/workload"
	"github.com/minicp-dev/minicp/internal/plantest"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

func planFor(limits, pods string, delays map[string]workload.Delay, nodes ...string) reconcile.Plan {
	ds := plantest.Object[appsv1.DaemonSet](`{metadata: {name: agent}, spec: {selector: {matchLabels: {app: web}}}}`,
		"spec: {updateStrategy: {type: RollingUpdate, rollingUpdate: {"+limits+"}}}")
	var all []*corev1.Node
	for i, taint := range nodes {
		all = append(all, plantest.Object[corev1.Node](fmt.Sprintf("{metadata: {name: n%d}, spec: {taints: [%s]}}", i, taint)))
	}
	latest := plantest.Object[appsv1.ControllerRevision]("metadata: {labels: {controller-revision-hash: v2}}")
	x := newNodeIndex(ds, history.History{Latest: latest}, nil, plantest.NewStore(all...).Cache)
	for _, pod := range plantest.Pods(ds, kind, strings.ReplaceAll(pods, " new", " controller-revision-hash=v2")) {
		x.Replace(nil, pod)
	}
	return x.plan(plantest.Noon(), ds, delays)
}

// moves lists "+NODE" for each pod created and "-POD" for each deleted.
func moves(p reconcile.Plan) string {
	var list []string
	for _, pod := range plantest.Written[*corev1.Pod](p) {
		if pod.Name == "" {
			list = append(list, "+"+nodeOf(pod))
		} else {
			list = append(list, "-"+pod.Name)
		}
	}
	return strings.Join(list, " ")
}

func TestUpdates(t *testing.T) {
	for _, c := range []struct{ name, limits, pods, want string }{
		{"fills empty nodes", "maxUnavailable: 1", "a @n1 new", "+n0 +n2"},
		{"waits for a terminating pod", "maxUnavailable: 1", "a @n0 terminating, b @n1, c @n2", ""},
		{"removes a double", "maxUnavailable: 1", "a @n0 new, b @n0 new, c @n1 new, d @n2 new", "-b"},
		{"rolls within maxUnavailable", "maxUnavailable: 50%", "a @n0, b @n1, c @n2", "-a -b"},
		{"counts an unready new pod", "maxUnavailable: 1", "a @n0 new unready, b @n1, c @n2", ""},
		{"replaces unready old pods at once", "maxUnavailable: 1", "a @n0, b @n1 unready, c @n2 unready", "-b -c"},
		{"surges", "maxSurge: 1", "a @n0, b @n1, c @n2", "+n0"},
		{"holds the surge", "maxSurge: 1", "a @n0, a2 @n0 new unready, b @n1, c @n2", ""},
		{"abandons a surge before the next", "maxSurge: 1", "a @n0, b @n1 pending, b2 @n1, c @n2", "-b"},
		{"ends a surge before the next", "maxSurge: 1", "a @n0, a2 @n0 new, b @n1, c @n2", "-a"},
	} {
		t.Run(c.name, func(t *testing.T) { plantest.Equal(t, moves(planFor(c.limits, c.pods, nil, "", "", "")), c.want) })
	}
}

func TestTaints(t *testing.T) {
	nodes := []string{"{key: x, effect: NoSchedule}", "{key: x, effect: NoExecute}", "{key: node.kubernetes.io/unschedulable, effect: NoSchedule}"}
	plantest.Equal(t, moves(planFor("", "", nil, nodes...)), "+n2")
	p := planFor("", "a @n0 new, b @n1 new, c @n2 new", nil, nodes...)
	plantest.Equal(t, moves(p), "-b")
	plantest.Equal(t, plantest.Written[*appsv1.DaemonSet](p)[0].Status.NumberMisscheduled, 2)
}

func TestRepeatedFailuresBackOff(t *testing.T) {
	delays := map[string]workload.Delay{"n0": {Until: plantest.Noon().Add(time.Second)}}
	plantest.Equal(t, moves(planFor("", "a @n0 new failed, b @n1 new failed", delays, "", "")), "-b")
	plantest.Expect(t, planFor("", "a @n0 new failed", delays, ""), "update DaemonSet agent status; wake 12:00:01")
}
