// Package claimstate has the rules about claims and volumes that the scheduler, the controllers, the kubelets and
// readiness share.
package claimstate

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

// DefaultClass returns the name of the newest default class, or nil. Ties go to the first name in order, except
// that StandardClass loses them all: a test may create its own default in the cluster's first second.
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

// DelaysBinding reports whether a class, which may be nil, is WaitForFirstConsumer.
func DelaysBinding(class *storagev1.StorageClass) bool {
	return class != nil && ptr.Deref(class.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer
}

// AllowsNode reports whether a class's allowedTopologies include a node.
func AllowsNode(class *storagev1.StorageClass, node *corev1.Node) bool {
	return len(class.AllowedTopologies) == 0 || slices.ContainsFunc(class.AllowedTopologies, func(term corev1.TopologySelectorTerm) bool {
		unmet := slices.ContainsFunc(term.MatchLabelExpressions, func(r corev1.TopologySelectorLabelRequirement) bool {
			value, ok := node.Labels[r.Key]
			return !ok || !slices.Contains(r.Values, value)
		})
		return len(term.MatchLabelExpressions) > 0 && !unmet
	})
}

// BlocksDeletion reports whether a pod keeps the protection finalizer on a deleted claim.
func BlocksDeletion(pod *corev1.Pod, claim *corev1.PersistentVolumeClaim) bool {
	if pod.Spec.NodeName == "" || !podstate.UsesClaim(pod, claim) {
		return false
	}
	// The kubelet has mounted nothing. If the pod counted, it and the claim would wait for each other for ever.
	if sandbox := podstate.Condition(&pod.Status, corev1.PodReadyToStartContainers); pod.Status.Phase == corev1.PodPending &&
		sandbox != nil && sandbox.Status == corev1.ConditionFalse {
		return false
	}
	// A pod that is deleted in the foreground stays until the claims that it owns have gone.
	shutDown := pod.DeletionTimestamp != nil && ptr.Deref(pod.DeletionGracePeriodSeconds, 1) == 0
	return !shutDown || !slices.ContainsFunc(claim.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.UID == pod.UID })
}

// ScheduledBefore reports whether a scheduler bound an active pod before its unbound claim was created, which
// happens when the claim is recreated. No scheduler will then select a node for that claim.
func ScheduledBefore(pod *corev1.Pod, claim *corev1.PersistentVolumeClaim) bool {
	// A binding adds no managedFields entry, so an entry for nodeName means that the pod's creator set it.
	setsNode := func(entry metav1.ManagedFieldsEntry) bool {
		return entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.GetRawString(), `"f:nodeName"`)
	}
	if pod.Spec.NodeName == "" || !podstate.Active(pod) || slices.ContainsFunc(pod.ManagedFields, setsNode) {
		return false
	}
	// The default scheduler binds a pod's claims before the pod. Another may have ignored them.
	scheduled := podstate.Condition(&pod.Status, corev1.PodScheduled)
	return pod.Spec.SchedulerName == corev1.DefaultSchedulerName || scheduled != nil && scheduled.LastTransitionTime.Before(&claim.CreationTimestamp)
}
