package provisioner

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/claimstate"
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

// planResize brings a bound volume to the size and attributes that its claim asks for. served is false for the
// volume of another provisioner.
func planResize(now time.Time, claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume, served, hasAttributes bool) (p reconcile.Plan) {
	switch {
	case served && needsExpansion(claim):
		return planExpansion(now, claim, volume)
	case served && needsModification(claim):
		return planModification(now, claim, volume, hasAttributes)
	case needsExpansion(claim):
		p.Record(externalExpanding(claim))
	}
	return p
}

func externalExpanding(claim *corev1.PersistentVolumeClaim) recorder.Event {
	return recorder.Normal(claim, "ExternalExpanding", "waiting for an external controller to expand this PVC")
}

// planExpansion takes two syncs: the first marks the claim as Resizing, and the second grows the volume and the
// claim. The simulated driver needs no expansion on the node, so there is no FileSystemResizePending step.
func planExpansion(now time.Time, claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) (p reconcile.Plan) {
	next, wanted := *claim, claim.Spec.Resources.Requests.Storage()
	resizing := claimstate.Condition(claim, corev1.PersistentVolumeClaimResizing) != nil
	next.Status.Conditions = claimstate.WithoutCondition(claim, corev1.PersistentVolumeClaimResizing)
	next.Status.AllocatedResources = corev1.ResourceList{corev1.ResourceStorage: *wanted}
	if !resizing {
		next.Status.Conditions = append(next.Status.Conditions, inProgress(now, corev1.PersistentVolumeClaimResizing))
		next.Status.AllocatedResourceStatuses = map[corev1.ResourceName]corev1.ClaimResourceStatus{
			corev1.ResourceStorage: corev1.PersistentVolumeClaimControllerResizeInProgress,
		}
		p.Add(reconcile.UpdateStatus(&next))
		p.Record(externalExpanding(claim))
		p.Record(recorder.Normal(claim, "Resizing", "External resizer is resizing volume %s", volume.Name))
		return p
	}
	grown := *volume
	if wanted.Cmp(*volume.Spec.Capacity.Storage()) > 0 {
		grown.Spec.Capacity = corev1.ResourceList{corev1.ResourceStorage: *wanted}
		p.Add(reconcile.Update(&grown))
	}
	next.Status.Capacity, next.Status.AllocatedResourceStatuses = grown.Spec.Capacity, nil
	p.Then(reconcile.UpdateStatus(&next))
	p.Record(recorder.Normal(claim, "VolumeResizeSuccessful", "Resize volume succeeded"))
	return p
}

// planModification applies a VolumeAttributesClass, in two syncs like planExpansion.
func planModification(now time.Time, claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume, hasAttributes bool) (p reconcile.Plan) {
	next, target := *claim, attributesOf(claim)
	next.Status.Conditions = claimstate.WithoutCondition(claim, corev1.PersistentVolumeClaimVolumeModifyingVolume)
	started := corev1.ModifyVolumeStatus{TargetVolumeAttributesClassName: target, Status: corev1.PersistentVolumeClaimModifyVolumeInProgress}
	switch {
	case !hasAttributes:
		next.Status.ModifyVolumeStatus = &corev1.ModifyVolumeStatus{TargetVolumeAttributesClassName: target, Status: corev1.PersistentVolumeClaimModifyVolumePending}
		if !equality.Semantic.DeepEqual(next.Status, claim.Status) {
			p.Add(reconcile.UpdateStatus(&next))
		}
	case target == "":
		next.Status.ModifyVolumeStatus = nil
		p.Add(reconcile.UpdateStatus(&next))
	case !ptr.Equal(claim.Status.ModifyVolumeStatus, &started):
		next.Status.ModifyVolumeStatus = &started
		next.Status.Conditions = append(next.Status.Conditions, inProgress(now, corev1.PersistentVolumeClaimVolumeModifyingVolume))
		p.Add(reconcile.UpdateStatus(&next))
		p.Record(recorder.Normal(claim, "VolumeModify", "modifying volume %s to have the attributes of %s", volume.Name, target))
	default:
		modified := *volume
		modified.Spec.VolumeAttributesClassName = &target
		next.Status.CurrentVolumeAttributesClassName, next.Status.ModifyVolumeStatus = &target, nil
		p.Add(reconcile.Update(&modified))
		p.Then(reconcile.UpdateStatus(&next))
		p.Record(recorder.Normal(claim, "VolumeModifySuccessful", "volume %s now has the attributes of %s", volume.Name, target))
	}
	return p
}

func inProgress(now time.Time, kind corev1.PersistentVolumeClaimConditionType) corev1.PersistentVolumeClaimCondition {
	return corev1.PersistentVolumeClaimCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(now)}
}
