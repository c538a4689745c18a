package quota

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/plantest"
	"github.com/minicp-dev/minicp/internal/quotausage"
)

func TestUsageFallsOnlyByWhatWasFreed(t *testing.T) {
	onePod := plantest.Object[corev1.ResourceQuota](`spec: {hard: {pods: "1"}}`).Spec.Hard
	for _, c := range []struct {
		name, charged, pods, want string
		pendingUsage              pendingUsage
	}{
		{"rises at once", "1", "a, b, c succeeded", "2", pendingUsage{charged: plantest.Noon()}},
		{"keeps a charge whose pod is on its way", "3", "a, b", "3", pendingUsage{charged: plantest.Noon()}},
		{"keeps it through a refund", "3", "a", "2", pendingUsage{charged: plantest.Noon(), freed: onePod}},
		{"never goes below the count", "2", "a, b", "2", pendingUsage{charged: plantest.Noon(), freed: onePod}},
		{"takes back a charge whose pod never came", "3", "a", "1", pendingUsage{charged: plantest.Ago(admissionGrace).Time}},
	} {
		t.Run(c.name, func(t *testing.T) {
			quota := plantest.Object[corev1.ResourceQuota](`{spec: {hard: {pods: "9"}}, status: {used: {pods: "` + c.charged + `"}}}`)
			p := plan(plantest.Noon(), quotausage.Cluster{}, quota, c.pendingUsage, func(schema.GroupResource) bool { return true }, func(schema.GroupResource) (objects []kube.Object) {
				for _, pod := range plantest.Pods(nil, schema.GroupVersionKind{}, c.pods) {
					objects = append(objects, pod)
				}
				return objects
			})
			plantest.Equal(t, plantest.Written[*corev1.ResourceQuota](p)[0].Status.Used.Pods().String(), c.want)
		})
	}
}
