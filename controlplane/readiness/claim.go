package readiness

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/minicp-dev/minicp/internal/claimstate"
	"github.com/minicp-dev/minicp/internal/podstate"
)

// claim diagnoses a PersistentVolumeClaim. consumer is the pod that needs it, or nil if the claim itself was asked
// about.
func (v *view) claim(claim *corev1.PersistentVolumeClaim, consumer *corev1.Pod) Diagnosis {
	ref := refOf(claim)
	switch {
	case claim.Status.Phase == corev1.ClaimBound:
		return ready(ref, "is Bound to %s", claim.Spec.VolumeName)
	case claim.Status.Phase == corev1.ClaimLost:
		return blocked(ref, LostClaim, "is Lost: its volume %s has gone, or is another claim's", claim.Spec.VolumeName)
	case claim.Spec.VolumeName != "":
		return progressing(ref, "is Pending").because(v.namedVolume(claim))
	}
	all, name := list[*corev1.PersistentVolume](v, query{resource: volumes}), volumehelper.GetPersistentVolumeClaimClass(claim)
	if i := slices.IndexFunc(all, func(volume *corev1.PersistentVolume) bool {
		return claimstate.PreBound(volume, claim)
	}); i >= 0 {
		return progressing(ref, "is being bound to %s", all[i].Name)
	}
	class := lookup[*storagev1.StorageClass](v, query{resource: classes}, name)
	binding := progressing(ref, "is not bound yet")
	if !slices.ContainsFunc(all, claimstate.Matcher(claim)) {
		binding = v.provisioning(claim, class, all)
		if binding.State == Blocked && (class == nil || class.Provisioner == volumehelper.NotSupportedProvisioner) {
			binding = nearMiss(claim, all, binding)
		}
	}
	if binding.State == Blocked || !claimstate.DelaysBinding(class) || volumehelper.IsDelayBindingProvisioning(claim) {
		return binding
	}
	return v.delayed(claim, consumer)
}

// delayed diagnoses a WaitForFirstConsumer claim, which is bound only once a scheduler has placed its pod.
func (v *view) delayed(claim *corev1.PersistentVolumeClaim, consumer *corev1.Pod) Diagnosis {
	ref, consumers := refOf(claim), claimstate.Consumers(list[*corev1.Pod](v, query{resource: pods, namespace: claim.Namespace}), claim)
	i := slices.IndexFunc(consumers, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" || claimstate.ScheduledBefore(pod, claim) })
	switch {
	case i < 0 && len(consumers) > 0:
		return blocked(ref, NoConsumer, "is bound only while the scheduler places a pod, but %s has a node already", consumers[0].Name)
	case consumer != nil:
		return progressing(ref, "is bound when its pod is placed")
	case i < 0:
		return blocked(ref, NoConsumer, "is bound when a pod uses it, and none does")
	}
	return progressing(ref, "is bound when its pod is placed").because(v.pod(consumers[i]))
}

// nearMiss reports why an unbound volume of the claim's class does not match, since it was probably meant for the
// claim.
func nearMiss(claim *corev1.PersistentVolumeClaim, all []*corev1.PersistentVolume, otherwise Diagnosis) Diagnosis {
	for _, volume := range all {
		if volume.Spec.ClaimRef == nil && volumehelper.GetPersistentVolumeClass(volume) == volumehelper.GetPersistentVolumeClaimClass(claim) {
			return progressing(refOf(claim), "has no matching volume, and none will be provisioned").because(blocked(refOf(volume), NoVolume,
				"is free and of the claim's class, but does not match it: %s", cmp.Or(claimstate.Mismatch(volume, claim), "the selector does not match its labels")))
		}
	}
	return otherwise
}

func (v *view) namedVolume(claim *corev1.PersistentVolumeClaim) Diagnosis {
	ref := Ref{Kind: "PersistentVolume", Name: claim.Spec.VolumeName}
	switch volume := lookup[*corev1.PersistentVolume](v, query{resource: volumes}, ref.Name); {
	case volume == nil:
		return blocked(ref, NoVolume, "does not exist")
	case volume.Spec.ClaimRef == nil && claimstate.NamedMismatch(volume, claim) != "":
		return blocked(ref, NoVolume, "does not match the claim: %s", claimstate.NamedMismatch(volume, claim))
	case volume.Spec.ClaimRef != nil && !volumehelper.IsVolumeBoundToClaim(volume, claim):
		return blocked(ref, NoVolume, "is %s, and its claimRef is for another claim, %s/%s", volume.Status.Phase, volume.Spec.ClaimRef.Namespace, volume.Spec.ClaimRef.Name)
	}
	return progressing(ref, "is being bound")
}

// provisioning diagnoses a claim that no existing volume matches. class is nil if it does not exist.
func (v *view) provisioning(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass, all []*corev1.PersistentVolume) Diagnosis {
	ref, name := refOf(claim), volumehelper.GetPersistentVolumeClaimClass(claim)
	classRef, d := Ref{Kind: "StorageClass", Name: name}, progressing(ref, "has no matching volume")
	switch {
	case !volumehelper.PersistentVolumeClaimHasClass(claim) && claimstate.DefaultClass(list[*storagev1.StorageClass](v, query{resource: classes})) != nil:
		return progressing(ref, "has not been given the default class yet")
	case name == "":
		return blocked(ref, NoVolume, "has no matching volume, and no class to provision one")
	case class == nil:
		return d.because(blocked(classRef, MissingStorageClass, "does not exist"))
	case class.Provisioner == volumehelper.NotSupportedProvisioner:
		return d.because(blocked(classRef, NoProvisioner, "provisions no volumes"))
	}
	// Provisioners do not register anywhere, so look for evidence of one: its events, its volumes or a CSIDriver.
	claimEvents := query{resource: events, namespace: claim.Namespace, fields: "involvedObject.kind=PersistentVolumeClaim"}
	last := v.lastEvent(claimEvents, func(event *corev1.Event) bool {
		return event.InvolvedObject.UID == claim.UID && event.Source.Component != "persistentvolume-controller" &&
			slices.Contains([]string{"Provisioning", "ProvisioningFailed", "ProvisioningSucceeded"}, event.Reason)
	})
	switch {
	case last != nil && strings.Contains(last.Message, "Selector is not supported"):
		// A claim's selector cannot be changed.
		return blocked(ref, ProvisioningFailed, "%s", last.Message)
	case last != nil && last.Type == corev1.EventTypeWarning:
		return newDiagnosis(Progressing, ref, ProvisioningFailed, "%s", last.Message)
	case last != nil || class.Provisioner == claimstate.Provisioner:
	case slices.ContainsFunc(all, func(volume *corev1.PersistentVolume) bool {
		return volume.Annotations[volumehelper.AnnDynamicallyProvisioned] == class.Provisioner
	}):
	case lookup[*storagev1.CSIDriver](v, query{resource: drivers}, class.Provisioner) != nil:
	case claimstate.DelaysBinding(class) && !volumehelper.IsDelayBindingProvisioning(claim):
		// The provisioner has not been asked yet.
	default:
		if err := v.source(claimEvents).err; err != nil {
			return v.unreadable(ref, err)
		}
		return d.because(blocked(classRef, NoProvisioner, "no controller serves its provisioner %s", class.Provisioner))
	}
	return progressing(ref, "waits for the provisioner %s", class.Provisioner)
}

// attachFailure returns the latest FailedAttachVolume event of a pod that has yet to mount its volumes, or nil.
func (v *view) attachFailure(pod *corev1.Pod) *corev1.Event {
	if !claimstate.UsesClaims(pod) || pod.Status.Phase != corev1.PodPending || podstate.ConditionTrue(pod, corev1.PodReadyToStartContainers) {
		return nil
	}
	return v.lastEvent(query{resource: events, namespace: pod.Namespace, fields: "involvedObject.kind=Pod,type=Warning"}, func(event *corev1.Event) bool {
		return event.InvolvedObject.UID == pod.UID && event.Reason == "FailedAttachVolume"
	})
}
