package provisioner

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/reconcile"
	"github.com/minicp-dev/minicp/internal/recorder"
)

func attributesOf(claim *corev1.PersistentVolumeClaim) string {
	return ptr.Deref(claim.Spec.VolumeAttributesClassName, "")
}

func needsExpansion(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Status.Phase == corev1.ClaimBound && claim.Spec.Resources.Requests.Storage().Cmp(*claim.Status.Capacity.Storage()) > 0
}

func needsModification(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Status.Phase == corev1.ClaimBound && (claim.Status.ModifyVolumeStatus != nil ||
		(attributesOf(claim) != "" && attributesOf(claim) != ptr.Deref(claim.Status.CurrentVolumeAttributesClassName, "")))
}

// planResize brings a bound volume to the size and attributes that its claim asks for.
func planResize(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume, served, hasAttributes bool) (p reconcile.Plan) {
	nextClaim, nextVolume := *claim, *volume
	var done recorder.Event
	switch {
	case !served && needsExpansion(claim):
		p.Record(recorder.Normal(claim, "ExternalExpanding", "waiting for an external controller to expand this PVC"))
		return p
	case !served:
		return p
	case needsExpansion(claim):
		if wanted := claim.Spec.Resources.Requests.Storage(); wanted.Cmp(*volume.Spec.Capacity.Storage()) > 0 {
			nextVolume.Spec.Capacity = corev1.ResourceList{corev1.ResourceStorage: *wanted}
		}
		nextClaim.Status.Capacity = nextVolume.Spec.Capacity
		done = recorder.Normal(claim, "VolumeResizeSuccessful", "Resize volume succeeded")
	case !needsModification(claim):
		return p
	case !hasAttributes:
		nextClaim.Status.ModifyVolumeStatus = &corev1.ModifyVolumeStatus{TargetVolumeAttributesClassName: attributesOf(claim), Status: corev1.PersistentVolumeClaimModifyVolumePending}
	case attributesOf(claim) == "":
		nextClaim.Status.ModifyVolumeStatus = nil
	default:
		nextVolume.Spec.VolumeAttributesClassName = claim.Spec.VolumeAttributesClassName
		nextClaim.Status.CurrentVolumeAttributesClassName, nextClaim.Status.ModifyVolumeStatus = claim.Spec.VolumeAttributesClassName, nil
		done = recorder.Normal(claim, "VolumeModifySuccessful", "volume %s now has the attributes of %s", volume.Name, attributesOf(claim))
	}
	if !equality.Semantic.DeepEqual(nextVolume.Spec, volume.Spec) {
		p.Add(reconcile.Update(&nextVolume))
	}
	if !equality.Semantic.DeepEqual(nextClaim.Status, claim.Status) {
		p.Then(reconcile.UpdateStatus(&nextClaim))
	}
	if done.Reason != "" {
		p.Record(done)
	}
	return p
}
