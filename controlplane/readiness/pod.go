package readiness

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/podconfig"
	"github.com/minicp-dev/minicp/internal/podstate"
)

func (v *view) pod(pod *corev1.Pod) Diagnosis {
	ref := refOf(pod)
	switch {
	case pod.DeletionTimestamp != nil:
		return v.terminating(pod)
	case podstate.Ready(pod):
		return ready(ref, "is Ready")
	case pod.Status.Phase == corev1.PodSucceeded:
		return ready(ref, "has completed")
	case pod.Status.Phase == corev1.PodFailed:
		return blocked(ref, PodFailed, "has failed%s", failureOf(pod))
	}
	needs := ready(ref, "")
	if pod.Status.Phase == corev1.PodPending && !podstate.ConditionTrue(pod, corev1.PodReadyToStartContainers) {
		needs = worse(needs, v.deviceClaimsOf(pod))
		for i := range pod.Spec.Volumes {
			volume := &pod.Spec.Volumes[i]
			used := podconfig.UsesVolume(pod, volume.Name)
			// The scheduler needs every claim, but a kubelet sets up only the volumes that a container uses.
			if used || pod.Spec.NodeName == "" {
				claim := Ref{Kind: "PersistentVolumeClaim", Namespace: pod.Namespace, Name: podstate.ClaimName(pod, volume)}
				needs = worse(needs, v.ifReadable(claim, func() Diagnosis { return v.claimOf(pod, volume) }))
			}
			if used {
				needs = worse(needs, v.config(pod.Namespace, podconfig.OfVolume(volume)))
			}
		}
	}
	needs = worse(needs, v.environment(pod))
	if needs.State == Ready {
		return v.progress(pod)
	}
	return worse(progressing(ref, "cannot start").because(needs), v.progress(pod))
}

func statuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

func failureOf(pod *corev1.Pod) string {
	for _, status := range statuses(pod) {
		if end := status.State.Terminated; end != nil && end.ExitCode != 0 && pod.Status.Reason == "" {
			return detail(end.Reason, "container "+status.Name+" exited with code "+strconv.Itoa(int(end.ExitCode)))
		}
	}
	return detail(pod.Status.Reason, pod.Status.Message)
}

// progress diagnoses how far the scheduler and the kubelet have got with a pod.
func (v *view) progress(pod *corev1.Pod) Diagnosis {
	ref := refOf(pod)
	if pod.Spec.NodeName == "" {
		if c := podstate.Condition(&pod.Status, corev1.PodScheduled); c != nil && c.Status == corev1.ConditionFalse {
			return newDiagnosis(Progressing, ref, Unschedulable, "has no node%s", detail("", c.Message))
		}
		return progressing(ref, "waits for the scheduler %s", pod.Spec.SchedulerName)
	}
	for _, status := range statuses(pod) {
		// A container that has crashed shows as terminated for up to a minute of its backoff.
		if end := status.State.Terminated; end != nil && status.RestartCount > 0 && !status.Ready && (end.ExitCode != 0 || pod.Spec.RestartPolicy == corev1.RestartPolicyAlways) {
			return newDiagnosis(Progressing, ref, ContainerFailing, "container %s keeps exiting%s", status.Name, detail(end.Reason, "exit code "+strconv.Itoa(int(end.ExitCode))))
		}
		if last := status.LastTerminationState.Terminated; status.State.Waiting != nil && last != nil && last.Reason == "OOMKilled" {
			return newDiagnosis(Progressing, ref, ContainerFailing, "container %s runs out of memory: OOMKilled, then %s", status.Name, status.State.Waiting.Reason)
		}
		switch wait := ptr.Deref(status.State.Waiting, corev1.ContainerStateWaiting{}); wait.Reason {
		case "", "ContainerCreating", "PodInitializing":
		case "InvalidImageName", "ErrImageNeverPull":
			return blocked(ref, ContainerFailing, "container %s cannot start%s", status.Name, detail(wait.Reason, wait.Message))
		default:
			return newDiagnosis(Progressing, ref, ContainerFailing, "container %s waits%s", status.Name, detail(wait.Reason, wait.Message))
		}
	}
	if event := v.attachFailure(pod); event != nil {
		return newDiagnosis(Progressing, ref, AttachFailed, "waits for a volume%s", detail("", event.Message))
	}
	c := podstate.Condition(&pod.Status, corev1.PodReady)
	if c == nil {
		return progressing(ref, "waits for the kubelet of %s", pod.Spec.NodeName).because(v.nodeOf(pod))
	}
	if podstate.ConditionTrue(pod, corev1.ContainersReady) && len(pod.Spec.ReadinessGates) == 0 {
		return progressing(ref, "is not Ready").because(v.nodeOf(pod))
	}
	return progressing(ref, "is not Ready%s", detail("", c.Message))
}

// nodeOf diagnoses the pod's node. The result is Ready if the node cannot be read.
func (v *view) nodeOf(pod *corev1.Pod) (d Diagnosis) {
	d.State = Ready
	v.optionally(func() {
		if host := lookup[*corev1.Node](v, query{resource: nodes}, pod.Spec.NodeName); host != nil {
			d = node(host)
		}
	})
	return d
}

// statefulSetOf returns the StatefulSet that would recreate this pod, or nil.
func (v *view) statefulSetOf(pod *corev1.Pod) *appsv1.StatefulSet {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || owner.Kind != "StatefulSet" {
		return nil
	}
	set := get[*appsv1.StatefulSet](v, statefulSets, pod.Namespace, owner.Name)
	if set == nil || set.UID != owner.UID || set.DeletionTimestamp != nil {
		return nil
	}
	first, end := ordinals(set)
	if ordinal, err := strconv.Atoi(strings.TrimPrefix(pod.Name, set.Name+"-")); err != nil || ordinal < first || ordinal >= end {
		return nil
	}
	return set
}

func (v *view) claimNamed(namespace, name string) *corev1.PersistentVolumeClaim {
	return lookup[*corev1.PersistentVolumeClaim](v, query{resource: claims, namespace: namespace}, name)
}

func (v *view) claimOf(pod *corev1.Pod, volume *corev1.Volume) Diagnosis {
	ref := Ref{Kind: "PersistentVolumeClaim", Namespace: pod.Namespace, Name: podstate.ClaimName(pod, volume)}
	claim, err := podstate.Claim(pod, volume, v.claimNamed)
	claimErr, isClaimErr := errors.AsType[*podstate.ClaimError](err)
	switch {
	case claim != nil && claim.DeletionTimestamp == nil:
		return v.claim(claim, pod)
	case claim == nil && !isClaimErr:
		return ready(ref, "")
	case isClaimErr && claimErr.Foreign != nil:
		return v.foreign(pod, v.claimNamed(pod.Namespace, claimErr.Name))
	}
	// creator is the object that the claim is created for. Failures to create it are recorded as events on that object.
	var creator object
	if volume.Ephemeral != nil {
		creator = pod
	} else if set := v.statefulSetOf(pod); set != nil && slices.ContainsFunc(set.Spec.VolumeClaimTemplates,
		func(template corev1.PersistentVolumeClaim) bool { return template.Name+"-"+pod.Name == ref.Name }) {
		creator = set
	}
	switch {
	case claim != nil && creator == nil:
		return blocked(ref, MissingClaim, "is being deleted, and nothing will recreate it")
	case claim != nil:
		return v.terminating(claim)
	case creator == nil:
		return blocked(ref, MissingClaim, "does not exist")
	}
	return progressing(ref, "has not been created yet for %s", refOf(creator)).because(v.createFailure(creator, v.lastCreateFailure(creator, `"`+ref.Name+`"`)))
}

func (v *view) foreign(pod *corev1.Pod, claim *corev1.PersistentVolumeClaim) Diagnosis {
	if claim == nil {
		return progressing(refOf(pod), "waits for a claim of its own")
	}
	owner := metav1.GetControllerOfNoCopy(claim)
	switch {
	case claim.DeletionTimestamp != nil:
		return v.terminating(claim)
	case owner != nil && owner.Kind == "Pod" && owner.Name == pod.Name:
		return progressing(refOf(claim), "belongs to an earlier pod, and has not been garbage collected yet")
	}
	return blocked(refOf(claim), ForeignClaim, "has the name of an ephemeral volume of pod %s, which does not own it", pod.Name)
}
