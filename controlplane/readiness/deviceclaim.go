package readiness

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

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

// deviceClaimsOf diagnoses the ResourceClaims of a pod that has not started. Why the scheduler cannot allocate one is in
// the pod's condition.
func (v *view) deviceClaimsOf(pod *corev1.Pod) Diagnosis {
	d := Diagnosis{State: Ready}
	for i := range pod.Spec.ResourceClaims {
		wanted := &pod.Spec.ResourceClaims[i]
		name, _, notCreated := resourceclaim.Name(pod, wanted)
		if notCreated != nil && wanted.ResourceClaimTemplateName != nil {
			ref := Ref{Kind: "ResourceClaimTemplate", Namespace: pod.Namespace, Name: *wanted.ResourceClaimTemplateName}
			d = worse(d, v.ifReadable(ref, func() Diagnosis { return v.claimTemplateOf(pod, wanted.Name, ref) }))
		} else if wanted.ResourceClaimName != nil {
			ref := Ref{Kind: "ResourceClaim", Namespace: pod.Namespace, Name: *name}
			d = worse(d, v.ifReadable(ref, func() Diagnosis { return v.namedDeviceClaimOf(pod, ref) }))
		}
	}
	return d
}

func (v *view) claimTemplateOf(pod *corev1.Pod, podClaim string, ref Ref) Diagnosis {
	if get[*resourcev1.ResourceClaimTemplate](v, deviceClaimTemplates, ref.Namespace, ref.Name) == nil {
		return blocked(ref, MissingClaim, "does not exist")
	}
	return progressing(ref, "has no claim yet for %s", refOf(pod)).because(v.createFailure(pod, v.lastCreateFailure(pod, "PodResourceClaim "+podClaim+": create")))
}

func (v *view) namedDeviceClaimOf(pod *corev1.Pod, ref Ref) Diagnosis {
	switch claim := get[*resourcev1.ResourceClaim](v, deviceClaims, ref.Namespace, ref.Name); {
	case claim == nil:
		return blocked(ref, MissingClaim, "does not exist")
	case resourceclaim.IsReservedForPod(pod, claim, false):
	case claim.DeletionTimestamp != nil:
		return blocked(ref, MissingClaim, "is being deleted, and nothing will recreate it")
	case pod.Spec.NodeName != "" && claim.Status.Allocation == nil:
		return progressing(ref, "is not allocated, and the scheduler does not see a pod that came with a nodeName")
	}
	return ready(ref, "")
}
