package namespace

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/plantest"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

func holding(resource string, objects ...string) content {
	c := content{resource: kube.Resource{GroupVersionResource: corev1.SchemeGroupVersion.WithResource(resource)}}
	for _, metadata := range objects {
		c.objects = append(c.objects, plantest.Object[metav1.PartialObjectMetadata]("metadata: {"+metadata+"}"))
	}
	return c
}

func TestPlan(t *testing.T) {
	const (
		stuck   = `name: stuck, deletionTimestamp: "2026-06-01T12:00:00Z", finalizers: [example.com/hold]`
		deletes = "confirm Namespace ns; then; delete PartialObjectMetadata "
	)
	ns := plantest.Object[corev1.Namespace]("{metadata: {name: ns}, spec: {finalizers: [kubernetes]}}")
	confirm := reconcile.Do("confirm", ns, nil)
	step := func(ns *corev1.Namespace, contents ...content) reconcile.Plan {
		return plan(plantest.Noon(), ns, state{contents: contents}, confirm)
	}

	plantest.Expect(t, step(ns, holding("secrets", "name: secret"), holding("pods", "name: pod")), deletes+"pod")
	plantest.Expect(t, step(ns, holding("secrets", "name: secret", stuck)), deletes+"secret")
	plantest.Expect(t, step(ns), "update Namespace ns finalize")
	plantest.Expect(t, step(nil, holding("secrets", "name: straggler")), deletes+"straggler")

	blocked := plantest.Written[*corev1.Namespace](step(ns, holding("secrets", stuck)))[0]
	plantest.Equal(t, blocked.Status.Conditions[4].Message, "Some content in the namespace has finalizers remaining: example.com/hold in 1 resource instances")
	plantest.Expect(t, step(blocked, holding("secrets", stuck)), "")

	rejected := plantest.Written[*corev1.Namespace](step(ns, holding("secrets", "name: secret")).OnFailure(plantest.Rejection()))[0]
	plantest.Equal(t, rejected.Status.Conditions[2].Reason, "ContentDeletionFailed")
}
