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

// planFree is for a volume that has no claim's UID. taker is the claim that is to have it, or nil.
func planFree(volume *corev1.PersistentVolume, taker *corev1.PersistentVolumeClaim) (p reconcile.Plan) {
	if taker == nil {
		return enter(volume, corev1.VolumeAvailable, "", "")
	}
	next := *volume
	if volume.Spec.ClaimRef == nil {
		next.Annotations = labels.Merge(volume.Annotations, labels.Set{volumehelper.AnnBoundByController: "yes"})
	}
	next.Spec.ClaimRef = &corev1.ObjectReference{
		APIVersion: "v1", Kind: "PersistentVolumeClaim",
		Namespace: taker.Namespace, Name: taker.Name, UID: taker.UID, ResourceVersion: taker.ResourceVersion,
	}
	p.Add(reconcile.Update(&next))
	return p
}

// planTaken is for a volume whose claimRef has a UID. claim is the one of that name, or nil.
func planTaken(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) (p reconcile.Plan) {
	switch {
	case claim == nil || claim.UID != volume.Spec.ClaimRef.UID:
		return reclaim(volume)
	case claim.Spec.VolumeName == volume.Name:
		return enter(volume, corev1.VolumeBound, "", "")
	case claim.Spec.VolumeName == "" && volumehelper.CheckVolumeModeMismatches(&claim.Spec, &volume.Spec):
		p.Record(recorder.Warning(volume, "VolumeMismatch", "Cannot bind PersistentVolume to requested PersistentVolumeClaim %q due to incompatible volumeMode.", claim.Name))
		return p
	case claim.Spec.VolumeName == "":
		return p
	case provisioned(volume) && volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete:
		// It was made for a claim that has found another meanwhile.
		return reclaim(volume)
	}
	return unbind(volume)
}

func provisioned(volume *corev1.PersistentVolume) bool {
	return metav1.HasAnnotation(volume.ObjectMeta, volumehelper.AnnDynamicallyProvisioned)
}

// unbind leaves a claimRef that a user wrote, less its UID.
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

// reclaim is for a volume whose claim has gone. No volume holds data, so scrubbing
// or deleting one takes only a write.
func reclaim(volume *corev1.PersistentVolume) (p reconcile.Plan) {
	if volume.Status.Phase != corev1.VolumeReleased && volume.Status.Phase != corev1.VolumeFailed {
		return enter(volume, corev1.VolumeReleased, "", "")
	}
	const failedDelete = "VolumeFailedDelete"
	switch policy, host := volume.Spec.PersistentVolumeReclaimPolicy, volume.Spec.HostPath; {
	case policy == corev1.PersistentVolumeReclaimRetain || volume.DeletionTimestamp != nil:
	case policy == corev1.PersistentVolumeReclaimRecycle && host == nil && volume.Spec.NFS == nil:
		return enter(volume, corev1.VolumeFailed, "VolumeFailedRecycle", "No recycler plugin found for the volume!")
	case policy == corev1.PersistentVolumeReclaimRecycle:
		p = unbind(volume)
		p.Record(recorder.Normal(volume, "VolumeRecycled", "Volume recycled"))
	case provisioned(volume) || volume.Spec.CSI != nil:
		// Its provisioner deletes it.
	case host == nil:
		return enter(volume, corev1.VolumeFailed, failedDelete, fmt.Sprintf("error getting deleter volume plugin for volume %q: no deletable volume plugin matched", volume.Name))
	case !strings.HasPrefix(host.Path, "/tmp/"):
		return enter(volume, corev1.VolumeFailed, failedDelete, "host_path deleter only supports /tmp/.+ but received provided "+host.Path)
	default:
		p.Add(reconcile.Delete(volume))
	}
	return p
}

// enter moves a volume to a phase. With a reason it also warns.
func enter(volume *corev1.PersistentVolume, phase corev1.PersistentVolumePhase, reason, message string) (p reconcile.Plan) {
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
