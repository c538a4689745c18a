package replicaset

import (
	"errors"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/plantest"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

func web(spec string) *appsv1.ReplicaSet {
	return plantest.Object[appsv1.ReplicaSet](`{metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}}}`, "spec: "+spec)
}

func planFor(rs *appsv1.ReplicaSet, pods []*corev1.Pod) reconcile.Plan {
	c := newReplicaSetController(plantest.NewStore(rs).Cache, plantest.NewStore(pods...).Cache, func(kube.Key) {})
	return c.plan(plantest.Noon(), fromReplicaSet(rs))
}

func TestPlan(t *testing.T) {
	const status = "update ReplicaSet web status"
	for _, c := range []struct{ name, spec, pods, want string }{
		{"creates what is missing", "{replicas: 3}", "a, b failed, c terminating", "create Pod web-*; create Pod web-*; then; " + status},
		{"releases before it counts", "{replicas: 1}", "a app=other", "update Pod a"},
		{"wakes when a pod becomes available", "{replicas: 1, minReadySeconds: 8}", "a fresh", status + "; wake 12:00:03"},
		{
			"deletes the least advanced first", "{replicas: 1}", "a, b unready, c pending, d unscheduled",
			"delete Pod d; delete Pod c; delete Pod b; then; " + status,
		},
		{
			"then by cost, crowding and youth", "{replicas: 1}", "a @x, b @y fresh, c @z, d @z, e @w controller.kubernetes.io/pod-deletion-cost:-1",
			"delete Pod e; delete Pod c; delete Pod d; delete Pod b; then; " + status,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			rs := web(c.spec)
			plantest.Expect(t, planFor(rs, plantest.Pods(rs, kind, c.pods)), c.want)
		})
	}
}

func TestAdoptsOnlyWhileAlive(t *testing.T) {
	rs := web("{replicas: 1}")
	p := planFor(rs, plantest.Pods(nil, kind, "a, b app=other"))
	plantest.Expect(t, p, "update Pod a")
	plantest.Equal(t, p.Steps[0].Writes[0].IfLive.GetName(), "web")

	rs.DeletionTimestamp = new(plantest.Ago(0))
	plantest.Expect(t, planFor(rs, plantest.Pods(nil, kind, "a")), "update ReplicaSet web status")
}

func TestFailureIsWrittenOnceAndCleared(t *testing.T) {
	failed := planFor(web("{replicas: 1}"), nil).OnFailure(plantest.Rejection())
	rs := plantest.Written[*appsv1.ReplicaSet](failed)[0]
	plantest.Equal(t, rs.Status.Conditions[0].Reason, "FailedCreate")

	retry := planFor(rs, nil)
	plantest.Expect(t, retry.OnFailure(errors.New("rejected in other words")), "")
	plantest.Equal(t, len(plantest.Written[*appsv1.ReplicaSet](retry)[0].Status.Conditions), 0)
}
