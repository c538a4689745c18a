package devicetaint

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/plantest"
)

func TestPlanPod(t *testing.T) {
	const evict = "update Pod p status; then; delete Pod p; event Normal DeviceTaintManagerEviction: Marking for deletion"
	for _, c := range []struct {
		name, tolerations string
		generation        int
		want              string
	}{
		{"no toleration", "", 0, evict},
		{"for ever", "{key: worn, operator: Exists, effect: NoExecute}", 0, ""},
		{"the shortest counts", "{operator: Exists, effect: NoExecute, tolerationSeconds: 900}, {key: worn, effect: NoExecute, tolerationSeconds: 120}", 0, "wake 12:01:00"},
		{"run out", "{key: worn, effect: NoExecute, tolerationSeconds: 30}", 0, evict},
		{"without the effect", "{operator: Exists}", 0, evict},
		{"the tainted slice is out of date", "", 1, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			pod := plantest.Pod("p")
			pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimName: new("c")}}
			claim := plantest.Object[resourcev1.ResourceClaim](`{metadata: {name: c}, status: {reservedFor: [{resource: pods, name: p, uid: p}],
  allocation: {devices: {results: [{driver: a, pool: b, device: d, tolerations: [` + c.tolerations + `]}]}}}}`)
			tainted := plantest.Object[resourcev1.ResourceSlice](`{metadata: {name: s}, spec: {driver: a, pool: {name: b},
  devices: [{name: d, taints: [{key: worn, effect: NoExecute, timeAdded: "2026-06-01T11:59:00Z"}]}]}}`)
			other := plantest.Object[resourcev1.ResourceSlice](fmt.Sprintf("{metadata: {name: t}, spec: {driver: a, pool: {name: b, generation: %d}}}", c.generation))
			controller := newController(plantest.NewStore(pod).Cache, plantest.NewStore(claim).Cache, plantest.NewStore(tainted, other).Cache)
			plantest.Expect(t, controller.planPod(plantest.Noon(), kube.KeyOf(pod)), c.want)
		})
	}
}
