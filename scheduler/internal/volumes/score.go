package volumes

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	configv1 "k8s.io/kube-scheduler/config/v1"

	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/saturate"
	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/plugins"
)

// SkipsScore implements engine.ScoreSkipper. Only unbound claims are scored.
func (b Binding) SkipsScore(pod *framework.PodInfo) bool {
	claims, _ := b.claimsOf(pod.Pod)
	return !features.Enabled(features.StorageCapacityScoring) ||
		!slices.ContainsFunc(claims, func(claim *corev1.PersistentVolumeClaim) bool { return !fullyBound(claim) })
}

// Score rates how much of the storage on offer the pod's unbound claims would use, averaged over their classes.
func (b Binding) Score(pod *framework.PodInfo, _ framework.Snapshot, nodes []*framework.NodeInfo, scores []int64) {
	f, _ := b.prepare(pod.Pod)
	if f == nil {
		return
	}
	shape := b.Shape
	if len(shape) == 0 {
		shape = []configv1.UtilizationShapePoint{{Utilization: 0, Score: 10}, {Utilization: 100, Score: 0}}
	}
	for i, node := range nodes {
		byClass := f.usage(node.Node)
		if len(byClass) == 0 {
			continue
		}
		var sum int64
		for _, u := range byClass {
			percent := int64(100)
			if u.requested < u.capacity {
				percent = int64(100 * u.requested / u.capacity)
			}
			sum += plugins.Interpolate(shape, percent)
		}
		scores[i] = int64(math.Round(float64(sum) / float64(len(byClass))))
	}
}

// usage is in bytes.
type usage struct{ requested, capacity float64 }

// usage compares, by class, the claims' requests with the existing volumes that they would get on a node. If they
// get none, it compares them with the node's CSIStorageCapacity.
func (f *bindingFilter) usage(node *corev1.Node) map[string]usage {
	chosen, _ := f.findVolumes(node)
	static := slices.ContainsFunc(chosen, func(volume *corev1.PersistentVolume) bool { return volume != nil })
	byClass := map[string]usage{}
	for i, claim := range f.unbound {
		u := byClass[claim.class.Name]
		u.requested += float64(saturate.Value(*claim.Spec.Resources.Requests.Storage()))
		if volume := chosen[i]; volume != nil {
			u.capacity += float64(saturate.Value(*volume.Spec.Capacity.Storage()))
		} else if capacity := claim.capacityOn(node); capacity != nil && !static {
			u.capacity = float64(capacity.bytes)
		} else {
			continue
		}
		byClass[claim.class.Name] = u
	}
	return byClass
}
