package claimstate

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	volumehelper "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/kube"
)

// Matcher returns the test for whether an unreserved volume can be bound to a claim. Node affinity is left to the caller.
//
// The volume's phase is ignored. It only trails the claimRef: a Pending or Released volume without one is about to
// become Available.
func Matcher(claim *corev1.PersistentVolumeClaim) func(*corev1.PersistentVolume) bool {
	selector := labels.Everything()
	if claim.Spec.Selector != nil {
		selector = kube.Selector(claim.Spec.Selector)
	}
	return func(volume *corev1.PersistentVolume) bool {
		return volume.Spec.ClaimRef == nil && selector.Matches(labels.Set(volume.Labels)) && NamedMismatch(volume, claim) == ""
	}
}

// PreBound reports whether a volume's claimRef names a claim that the volume can satisfy. The claim's class and
// selector do not matter then.
func PreBound(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) bool {
	return volumehelper.IsVolumeBoundToClaim(volume, claim) && Mismatch(volume, claim) == ""
}

// Mismatch says why a volume cannot satisfy a claim, ignoring their storage classes. It is empty if it can.
func Mismatch(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) string {
	switch {
	case volume.DeletionTimestamp != nil:
		return "the volume is marked for deletion"
	case volume.Spec.Capacity.Storage().Cmp(*claim.Spec.Resources.Requests.Storage()) < 0:
		return "requested PV is too small"
	case ptr.Deref(volume.Spec.VolumeAttributesClassName, "") != ptr.Deref(claim.Spec.VolumeAttributesClassName, ""):
		return "volumeAttributesClassName does not match"
	case volumehelper.CheckVolumeModeMismatches(&claim.Spec, &volume.Spec):
		return "incompatible volumeMode"
	case !volumehelper.CheckAccessModes(claim, volume):
		return "incompatible accessMode"
	}
	return ""
}

// NamedMismatch is Mismatch for an unbound volume that the claim names. It compares the storage classes too.
func NamedMismatch(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) string {
	if volumehelper.GetPersistentVolumeClass(volume) != volumehelper.GetPersistentVolumeClaimClass(claim) {
		return "storageClassName does not match"
	}
	return Mismatch(volume, claim)
}
