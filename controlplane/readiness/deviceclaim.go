package readiness

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/minicp-dev/minicp/internal/podrefs"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/prose"
)

// deviceClaim diagnoses a ResourceClaim, which is allocated only while the scheduler places a pod that uses it.
func (v *view) deviceClaim(claim *resourcev1.ResourceClaim) Diagnosis {
	ref := refOf(claim)
	if allocation := claim.Status.Allocation; allocation != nil {
		return ready(ref, "is allocated %s", prose.Count(len(allocation.Devices.Results), "device"))
	}
	for _, pod := range list[*corev1.Pod](v, query{resource: pods, namespace: claim.Namespace}) {
		if podstate.Active(pod) && slices.Contains(podrefs.ResourceClaims(pod), claim.Name) {
			return progressing(ref, "is not allocated until its pod is placed").because(v.pod(pod))
		}
	}
	return blocked(ref, NoConsumer, "is not allocated until a pod uses it, and none does")
}
