package deviceclaim

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/minicp-dev/minicp/internal/plantest"
)

const generated = `metadata: {name: p-gpu-x, annotations: {resource.kubernetes.io/pod-claim-name: gpu},
  ownerReferences: [{apiVersion: v1, kind: Pod, name: p, uid: p, controller: true}]}`

func cachesOf(pods []*corev1.Pod, claims ...*resourcev1.ResourceClaim) caches {
	template := plantest.Object[resourcev1.ResourceClaimTemplate]("metadata: {name: one}")
	return newCaches(plantest.NewStore(pods...).Cache, plantest.NewStore(claims...).Cache, plantest.NewStore(template).Cache)
}

func TestPlanPod(t *testing.T) {
	const named = "{resourceClaimStatuses: [{name: gpu, resourceClaimName: p-gpu-x}]}"
	for _, c := range []struct{ name, spec, status, claim, want string }{
		{"creates the claim", "", "{}", "", "create ResourceClaim p-gpu-*"},
		{"then names it", "", "{}", generated, "update Pod p status"},
		{"then rests", "", named, generated, ""},
		{"replaces a deleted claim", "", named, "", "create ResourceClaim p-gpu-*"},
		{"does not take another pod's claim", "", named, "metadata: {name: p-gpu-x}", "create ResourceClaim p-gpu-*"},
		{"needs none if the status says so", "", "{resourceClaimStatuses: [{name: gpu}]}", "", ""},
		{"leaves a finished pod", "", "{phase: Failed}", "", ""},
		{"reserves for a bound pod", "nodeName: a", named, generated + "\nstatus: {allocation: {}}", "update ResourceClaim p-gpu-x status"},
	} {
		t.Run(c.name, func(t *testing.T) {
			pod := plantest.Object[corev1.Pod]("{metadata: {name: p}, spec: {resourceClaims: [{name: gpu, resourceClaimTemplateName: one}], " + c.spec + "}, status: " + c.status + "}")
			plantest.Expect(t, cachesOf(nil, plantest.Object[resourcev1.ResourceClaim]("metadata: {name: other}", c.claim)).planPod(pod), c.want)
		})
	}
}

func TestPlanClaim(t *testing.T) {
	const (
		scheduled = "metadata: {finalizers: [resource.kubernetes.io/delete-protection]}"
		forP      = "status: {allocation: {}, reservedFor: [{resource: pods, name: p, uid: p}]}"
		forBoth   = "status: {allocation: {}, reservedFor: [{resource: pods, name: p, uid: p}, {resource: pods, name: q, uid: q}]}"
	)
	for _, c := range []struct {
		name, pods string
		claim      []string
		want       string
	}{
		{"in use", "p", []string{scheduled, forP}, ""},
		{"still in use while the pod terminates", "p terminating", []string{scheduled, forP}, ""},
		{"its pod is gone", "", []string{scheduled, forP}, "deallocate ResourceClaim c"},
		{"its pod is deleted before the bind", "p unscheduled terminating", []string{scheduled, forP}, "deallocate ResourceClaim c"},
		{"another pod remains", "q", []string{scheduled, forBoth}, "update ResourceClaim c status"},
		{"somebody else's allocation stays", "", []string{forP}, "update ResourceClaim c status"},
		{"a consumer that is no pod stays", "", []string{scheduled, "status: {allocation: {}, reservedFor: [{resource: widgets, name: p, uid: p}]}"}, ""},
		{"the scheduler is about to allocate it", "p unscheduled", []string{scheduled}, ""},
		{"deleted while unused", "", []string{scheduled, `metadata: {deletionTimestamp: "2026-06-01T11:00:00Z"}`}, "deallocate ResourceClaim c"},
		{"generated for a finished pod", "p succeeded", []string{generated, scheduled, forP}, "deallocate ResourceClaim p-gpu-x; then; delete ResourceClaim p-gpu-x"},
	} {
		t.Run(c.name, func(t *testing.T) {
			claim := plantest.Object[resourcev1.ResourceClaim](append([]string{"metadata: {name: c}"}, c.claim...)...)
			plantest.Expect(t, cachesOf(plantest.Pods(nil, schema.GroupVersionKind{}, c.pods)).planClaim(nil, claim), c.want)
		})
	}
}
