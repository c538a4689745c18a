package binder

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/minicp-dev/minicp/internal/claimstate"
	"github.com/minicp-dev/minicp/internal/reconcile"
	"github.com/minicp-dev/minicp/internal/recorder"
)

func bindCompleted(claim *corev1.PersistentVolumeClaim) bool {
	return metav1.HasAnnotation(claim.ObjectMeta, volumehelper.AnnBindCompleted)
}

// planClaimWithVolume plans a claim that names a volume, or that a volume's claimRef names. volume is nil if it
// does not exist.
func planClaimWithVolume(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) (p reconcile.Plan) {
	switch {
	case bindCompleted(claim) && claim.Spec.VolumeName == "":
		return markLost(claim, "ClaimLost", "Bound claim has lost reference to PersistentVolume. Data on the volume is lost!")
	case bindCompleted(claim) && volume == nil:
		return markLost(claim, "ClaimLost", "Bound claim has lost its PersistentVolume. Data on the volume is lost!")
	case volume == nil:
	case volume.Spec.ClaimRef == nil:
		if why := claimstate.NamedMismatch(volume, claim); why != "" && !bindCompleted(claim) {
			p.Record(recorder.Warning(claim, "VolumeMismatch", "Cannot bind to requested volume %q: %s", volume.Name, why))
		}
	case !volumehelper.IsVolumeBoundToClaim(volume, claim) && bindCompleted(claim):
		return markLost(claim, "ClaimMisbound", "Two claims are bound to the same volume, this one is bound incorrectly")
	case !volumehelper.IsVolumeBoundToClaim(volume, claim):
		p.Record(recorder.Warning(claim, "FailedBinding", "volume %q already bound to a different claim.", volume.Name))
	case volume.Spec.ClaimRef.UID == "":
	case !bindCompleted(claim):
		next := *claim
		next.Spec.VolumeName, next.Annotations = volume.Name, labels.Merge(claim.Annotations, labels.Set{volumehelper.AnnBindCompleted: "yes"})
		if claim.Spec.VolumeName == "" {
			next.Annotations[volumehelper.AnnBoundByController] = "yes"
		}
		p.Add(reconcile.Update(&next))
	case volume.Status.Phase != corev1.VolumeBound:
	case claim.Status.Phase != corev1.ClaimBound:
		// From here on, capacity and attributes are the resizer's to change.
		next := *claim
		next.Status.Phase, next.Status.AccessModes, next.Status.Capacity = corev1.ClaimBound, volume.Spec.AccessModes, volume.Spec.Capacity
		next.Status.CurrentVolumeAttributesClassName = volume.Spec.VolumeAttributesClassName
		p.Add(reconcile.UpdateStatus(&next))
	case !slices.Equal(claim.Status.AccessModes, volume.Spec.AccessModes):
		next := *claim
		next.Status.AccessModes = volume.Spec.AccessModes
		p.Add(reconcile.UpdateStatus(&next))
	}
	return p
}

func markLost(claim *corev1.PersistentVolumeClaim, reason, message string) (p reconcile.Plan) {
	if claim.Status.Phase != corev1.ClaimLost {
		next := *claim
		next.Status.Phase, next.Status.AccessModes, next.Status.Capacity = corev1.ClaimLost, nil, nil
		p.Add(reconcile.UpdateStatus(&next))
		p.Record(recorder.Warning(claim, reason, "%s", message))
	}
	return p
}

// unboundClaim is a claim that no volume matches.
type unboundClaim struct {
	claim *corev1.PersistentVolumeClaim
	class *storagev1.StorageClass
	// defaultClass is set if the claim has no class and there is one to give it.
	defaultClass *string
	consumers    []*corev1.Pod
	consumerNode *corev1.Node
}

func (w unboundClaim) plan() (p reconcile.Plan) {
	claim, next := w.claim, *w.claim
	annotate := func(annotations labels.Set) {
		next.Annotations = labels.Merge(claim.Annotations, annotations)
		p.Add(reconcile.Update(&next))
	}
	needsNode := claimstate.DelaysBinding(w.class) && !volumehelper.IsDelayBindingProvisioning(claim)
	switch class := volumehelper.GetPersistentVolumeClaimClass(claim); {
	case claim.DeletionTimestamp != nil:
	case w.defaultClass != nil:
		next.Spec.StorageClassName = w.defaultClass
		p.Add(reconcile.Update(&next))
	case class == "":
		p.Record(recorder.Normal(claim, "FailedBinding", "no persistent volumes available for this claim and no storage class is set"))
	case w.class == nil:
		p.Record(recorder.Warning(claim, "ProvisioningFailed", "storageclass.storage.k8s.io %q not found", class))
	case needsNode && w.consumerNode != nil && w.class.Provisioner != volumehelper.NotSupportedProvisioner:
		annotate(labels.Set{volumehelper.AnnSelectedNode: w.consumerNode.Name})
	case needsNode && len(w.consumers) > 0:
		p.Record(recorder.Normal(claim, "WaitForPodScheduled", "waiting for pod %s to be scheduled", w.consumers[0].Name))
	case needsNode:
		p.Record(recorder.Normal(claim, "WaitForFirstConsumer", "waiting for first consumer to be created before binding"))
	case w.class.Provisioner == volumehelper.NotSupportedProvisioner:
		p.Record(recorder.Warning(claim, "ProvisioningFailed", "no volume plugin matched name: %s", w.class.Provisioner))
	case claim.Annotations[volumehelper.AnnStorageProvisioner] != w.class.Provisioner:
		annotate(labels.Set{volumehelper.AnnStorageProvisioner: w.class.Provisioner, volumehelper.AnnBetaStorageProvisioner: w.class.Provisioner})
	default:
		p.Record(recorder.Normal(claim, "ExternalProvisioning",
			"Waiting for a volume to be created either by the external provisioner '%s' or manually by the system administrator. "+
				"If volume creation is delayed, please verify that the provisioner is running and correctly registered.", w.class.Provisioner))
	}
	return p
}
