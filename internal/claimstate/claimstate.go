// Package claimstate answers questions about claims and volumes with pure
// functions, so that the controllers and the diagnosis agree. It is no part of
// minicp's stable API.
package claimstate

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/podstate"
)

const (
	// Provisioner is the simulated provisioner's own name.
	Provisioner = "csi.minicp.dev"
	// StandardClass is the default class that a new cluster has.
	StandardClass = "standard"

	// ClaimFinalizer keeps a claim that pods use.
	ClaimFinalizer = "kubernetes.io/pvc-protection"
	// VolumeFinalizer keeps a volume that is bound.
	VolumeFinalizer = "kubernetes.io/pv-protection"
	// AttributesFinalizer keeps a VolumeAttributesClass that is referred to.
	AttributesFinalizer = "kubernetes.io/vac-protection"

	defaultAnnotation     = "storageclass.kubernetes.io/is-default-class"
	betaDefaultAnnotation = "storageclass.beta.kubernetes.io/is-default-class"
)

// Standard returns the class that a new cluster has.
func Standard() *storagev1.StorageClass {
	return &storagev1.StorageClass{
		ObjectMeta:  metav1.ObjectMeta{Name: StandardClass, Annotations: map[string]string{defaultAnnotation: "true"}},
		Provisioner: Provisioner, VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer), AllowVolumeExpansion: new(true),
	}
}

// DefaultClass names the newest default class, or is nil. A test may make its own
// within the cluster's first second, so StandardClass loses every tie.
func DefaultClass(classes []*storagev1.StorageClass) *string {
	rank := func(class *storagev1.StorageClass) string {
		if class.Name == StandardClass && class.Provisioner == Provisioner {
			return "~"
		}
		return class.Name
	}
	var best *storagev1.StorageClass
	for _, class := range classes {
		if class.Annotations[defaultAnnotation] != "true" && class.Annotations[betaDefaultAnnotation] != "true" {
			continue
		}
		if best == nil || cmp.Or(best.CreationTimestamp.Compare(class.CreationTimestamp.Time), cmp.Compare(rank(class), rank(best))) < 0 {
			best = class
		}
	}
	if best == nil {
		return nil
	}
	return new(best.Name)
}

// Delays tells whether a class, which may be nil, binds claims only once a pod needs them.
func Delays(class *storagev1.StorageClass) bool {
	return class != nil && ptr.Deref(class.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer
}

// Mismatch says why a volume is no good for a claim whatever their classes, or is empty.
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

// NamedMismatch is Mismatch for a free volume that the claim asks for by name.
func NamedMismatch(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) string {
	if volumehelper.GetPersistentVolumeClass(volume) != volumehelper.GetPersistentVolumeClaimClass(claim) {
		return "storageClassName does not match"
	}
	return Mismatch(volume, claim)
}

// Holds tells whether a pod keeps a deleted claim from going.
func Holds(pod *corev1.Pod, claim *corev1.PersistentVolumeClaim) bool {
	if pod.Spec.NodeName == "" || !podstate.UsesClaim(pod, claim) {
		return false
	}
	// Its kubelet says that it has mounted nothing. It would wait for the claim, and the claim for it.
	if sandbox := podstate.Condition(&pod.Status, corev1.PodReadyToStartContainers); pod.Status.Phase == corev1.PodPending &&
		sandbox != nil && sandbox.Status == corev1.ConditionFalse {
		return false
	}
	// A pod that is deleted in the foreground stays until the claims that it owns have gone.
	shutDown := pod.DeletionTimestamp != nil && ptr.Deref(pod.DeletionGracePeriodSeconds, 1) == 0
	return !shutDown || !slices.ContainsFunc(claim.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.UID == pod.UID })
}

// Stranded tells whether a pod is on the node that a scheduler gave it. If one of
// its claims has been made anew since, no scheduler will come back to place that.
func Stranded(pod *corev1.Pod) bool {
	namesNode := func(entry metav1.ManagedFieldsEntry) bool {
		return entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.GetRawString(), `"f:nodeName"`)
	}
	return pod.Spec.NodeName != "" && podstate.Active(pod) && !slices.ContainsFunc(pod.ManagedFields, namesNode)
}
