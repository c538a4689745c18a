package binder

import (
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/minicp-dev/minicp/internal/reconcile"
	"github.com/minicp-dev/minicp/internal/recorder"
)

// planUnboundVolume plans a volume whose claimRef is absent or has no UID. claim is the claim to bind it to, or
// nil.
func planUnboundVolume(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) (p reconcile.Plan) {
	if claim == nil {
		return setPhase(volume, corev1.VolumeAvailable, "", "")
	}
	next := *volume
	if volume.Spec.ClaimRef == nil {
		next.Annotations = labels.Merge(volume.Annotations, labels.Set{volumehelper.AnnBoundByController: "yes"})
	}
	next.Spec.ClaimRef = &corev1.ObjectReference{
		APIVersion: "v1", Kind: "PersistentVolumeClaim",
		Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID, ResourceVersion: claim.ResourceVersion,
	}
	p.Add(reconcile.Update(&next))
	return p
}

// planBoundVolume plans a volume whose claimRef has a UID. claim is the claim of that name, or nil.
func planBoundVolume(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) (p reconcile.Plan) {
	switch {
	case claim == nil || claim.UID != volume.Spec.ClaimRef.UID:
		return reclaim(volume)
	case claim.Spec.VolumeName == volume.Name:
		return setPhase(volume, corev1.VolumeBound, "", "")
	case claim.Spec.VolumeName == "" && volumehelper.CheckVolumeModeMismatches(&claim.Spec, &volume.Spec):
		p.Record(recorder.Warning(volume, "VolumeMismatch", "Cannot bind PersistentVolume to requested PersistentVolumeClaim %q due to incompatible volumeMode.", claim.Name))
		return p
	case claim.Spec.VolumeName == "":
		return p
	case provisioned(volume) && volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete:
		// The volume was provisioned for a claim that has since been bound to another.
		return reclaim(volume)
	}
	return unbind(volume)
}

func provisioned(volume *corev1.PersistentVolume) bool {
	return metav1.HasAnnotation(volume.ObjectMeta, volumehelper.AnnDynamicallyProvisioned)
}

// unbind removes a claimRef that the binder set. From one that a user set, it removes only the UID.
func unbind(volume *corev1.PersistentVolume) (p reconcile.Plan) {
	next := *volume
	if metav1.HasAnnotation(volume.ObjectMeta, volumehelper.AnnBoundByController) {
		next.Spec.ClaimRef, next.Annotations = nil, maps.Clone(volume.Annotations)
		delete(next.Annotations, volumehelper.AnnBoundByController)
	} else {
		next.Spec.ClaimRef = new(*volume.Spec.ClaimRef)
		next.Spec.ClaimRef.UID = ""
	}
	p.Add(reconcile.Update(&next))
	return p
}

// reclaim is for a volume whose claim was deleted. No volume holds data, so scrubbing
// or deleting one takes only a write.
func reclaim(volume *corev1.PersistentVolume) (p reconcile.Plan) {
	if volume.Status.Phase != corev1.VolumeReleased && volume.Status.Phase != corev1.VolumeFailed {
		return setPhase(volume, corev1.VolumeReleased, "", "")
	}
	const failedDelete = "VolumeFailedDelete"
	switch policy, host := volume.Spec.PersistentVolumeReclaimPolicy, volume.Spec.HostPath; {
	case policy == corev1.PersistentVolumeReclaimRetain || volume.DeletionTimestamp != nil:
	case policy == corev1.PersistentVolumeReclaimRecycle && host == nil && volume.Spec.NFS == nil:
		return setPhase(volume, corev1.VolumeFailed, "VolumeFailedRecycle", "No recycler plugin found for the volume!")
	case policy == corev1.PersistentVolumeReclaimRecycle:
		p = unbind(volume)
		p.Record(recorder.Normal(volume, "VolumeRecycled", "Volume recycled"))
	case provisioned(volume) || volume.Spec.CSI != nil:
		// Its provisioner deletes it.
	case host == nil:
		return setPhase(volume, corev1.VolumeFailed, failedDelete, fmt.Sprintf("error getting deleter volume plugin for volume %q: no deletable volume plugin matched", volume.Name))
	case !strings.HasPrefix(host.Path, "/tmp/"):
		return setPhase(volume, corev1.VolumeFailed, failedDelete, "host_path deleter only supports /tmp/.+ but received provided "+host.Path)
	default:
		p.Add(reconcile.Delete(volume))
	}
	return p
}

// setPhase moves a volume to a phase. If reason is set, it also records a warning.
func setPhase(volume *corev1.PersistentVolume, phase corev1.PersistentVolumePhase, reason, message string) (p reconcile.Plan) {
	if volume.Status.Phase == phase {
		return p
	}
	next := *volume
	next.Status.Phase, next.Status.Message = phase, message
	p.Add(reconcile.UpdateStatus(&next))
	if reason != "" {
		p.Record(recorder.Warning(volume, reason, "%s", message))
	}
	return p
}
