package disruption

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/minicp-dev/minicp/internal/plantest"
)

func TestAllowance(t *testing.T) {
	const evicted = `status: {disruptedPods: {a: "2026-06-01T11:59:00Z"}}`
	for _, c := range []struct {
		name, budget, pods string
		granted            map[string]types.UID
		want               int32
	}{
		{"a number", "spec: {minAvailable: 1}", "a, b, c unready, d terminating", nil, 1},
		{"a share of the workload, rounded up", "spec: {minAvailable: 30%}", "a, b, c", nil, 1},
		{"missing pods are unavailable", "spec: {maxUnavailable: 2}", "a, b, c", nil, 1},
		{"a granted eviction is spent", "{spec: {minAvailable: 1}, " + evicted + "}", "a, b", map[string]types.UID{"a": "a"}, 0},
		{"but not by the next pod of that name", "{spec: {minAvailable: 1}, " + evicted + "}", "a, b", map[string]types.UID{"a": "earlier"}, 1},
		{"nor for ever", `{spec: {minAvailable: 1}, status: {disruptedPods: {a: "2026-06-01T11:58:00Z"}}}`, "a, b", nil, 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			pods := plantest.Pods(&metav1.ObjectMeta{UID: "owner"}, schema.GroupVersionKind{}, c.pods)
			p := plan(plantest.Noon(), plantest.Object[budget](c.budget), pods, evictions{pods: c.granted},
				func(string, metav1.OwnerReference) (types.UID, int32, bool) { return "owner", 4, true })
			plantest.Equal(t, plantest.Written[*budget](p)[0].Status.DisruptionsAllowed, c.want)
		})
	}
}

func TestUnknownSizeAllowsNothing(t *testing.T) {
	pods := plantest.Pods(&metav1.ObjectMeta{UID: "owner"}, schema.GroupVersionKind{}, "a, b")
	p := plan(plantest.Noon(), plantest.Object[budget]("spec: {maxUnavailable: 1}"), pods, evictions{},
		func(string, metav1.OwnerReference) (types.UID, int32, bool) { return "", 0, false })
	status := plantest.Written[*budget](p)[0].Status
	plantest.Equal(t, fmt.Sprint(status.DisruptionsAllowed, " ", status.Conditions[0].Reason), "0 SyncFailed")
}
