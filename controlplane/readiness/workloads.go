package readiness

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/revision"
)

func owned[T object](v *view, q query, owner object, selector *metav1.LabelSelector) []T {
	if parsed, err := metav1.LabelSelectorAsSelector(selector); err == nil {
		q.labels = parsed.String()
	}
	q.namespace = owner.GetNamespace()
	return slices.DeleteFunc(list[T](v, q), func(obj T) bool { return !metav1.IsControlledBy(obj, owner) })
}

// workload is what the kinds that keep pods running have in common.
type workload struct {
	object
	selector                   *metav1.LabelSelector
	template                   *corev1.PodTemplateSpec
	observed                   int64
	wanted, current, available int32
	// unfinished says what else is left to do, if anything.
	unfinished string
	// lastFailure returns the message of the controller's latest failure to create a pod.
	lastFailure func() string
}

func (v *view) workload(w workload) Diagnosis {
	if w.observed < w.GetGeneration() {
		return unobserved(w.object)
	}
	ref, done := refOf(w.object), w.available >= w.wanted && w.unfinished == ""
	var own []*corev1.Pod
	readErr := v.attempt(func() { own = owned[*corev1.Pod](v, query{resource: pods}, w.object, w.selector) })
	var active, serving int32
	for _, pod := range own {
		if podstate.Active(pod) {
			active++
			if podstate.Ready(pod) {
				serving++
			}
		}
	}
	// Check the pods too, because the status lags behind a pod's deletion.
	if done && (len(own) == 0 || serving >= w.wanted) {
		return ready(ref, "%d of %d pods are available", w.available, w.wanted)
	}
	why := v.worstPod(own)
	if readErr != nil {
		why, active, serving = v.unreadable(ref, readErr), w.current, w.available
	} else if admitted(own) < int(w.wanted) {
		why = worse(why, v.rejection(w.object, own))
	}
	if active < w.wanted {
		why = worse(why, v.ifReadable(ref, func() Diagnosis { return v.missingPods(w.object, w.template, w.lastFailure) }))
	}
	return progressing(ref, "%d of %d pods are available%s", min(w.available, serving), w.wanted, w.unfinished).because(why)
}

// worstPod returns the worst diagnosis among the pods. It skips finished pods, which their controller replaces.
func (v *view) worstPod(own []*corev1.Pod) Diagnosis {
	why := Diagnosis{State: Ready}
	for _, pod := range own {
		if why.State != Blocked && (!podstate.Finished(pod) || pod.DeletionTimestamp != nil) {
			why = worse(why, v.pod(pod))
		}
	}
	return why
}

// missingPods diagnoses why a controller has too few pods.
func (v *view) missingPods(owner object, template *corev1.PodTemplateSpec, lastFailure func() string) Diagnosis {
	message := lastFailure()
	if name := template.Spec.ServiceAccountName; message != "" && name != "" && name != "default" &&
		get[*corev1.ServiceAccount](v, accounts, owner.GetNamespace(), name) == nil {
		return blocked(Ref{Kind: "ServiceAccount", Namespace: owner.GetNamespace(), Name: name}, MissingServiceAccount, "does not exist")
	}
	return v.createFailure(owner, message)
}

func surplus(have, wanted int32) string {
	if have > wanted {
		return fmt.Sprintf(", and %d more must still be deleted", have-wanted)
	}
	return ""
}

func outdated(updated, wanted int32) string {
	if updated < wanted {
		return fmt.Sprintf(", and %d of %d are updated", updated, wanted)
	}
	return ""
}

func (v *view) replicaSet(set *appsv1.ReplicaSet) Diagnosis {
	wanted := ptr.Deref(set.Spec.Replicas, 1)
	return v.workload(workload{
		set, set.Spec.Selector, &set.Spec.Template, set.Status.ObservedGeneration, wanted, set.Status.Replicas, set.Status.AvailableReplicas, surplus(set.Status.Replicas, wanted),
		func() string {
			for _, c := range set.Status.Conditions {
				if c.Type == appsv1.ReplicaSetReplicaFailure && c.Status == corev1.ConditionTrue {
					return c.Message
				}
			}
			return ""
		},
	})
}

func (v *view) replicationController(c *corev1.ReplicationController) Diagnosis {
	wanted := ptr.Deref(c.Spec.Replicas, 1)
	return v.workload(workload{
		c, &metav1.LabelSelector{MatchLabels: c.Spec.Selector}, c.Spec.Template, c.Status.ObservedGeneration, wanted, c.Status.Replicas, c.Status.AvailableReplicas,
		surplus(c.Status.Replicas, wanted), func() string { return v.lastCreateFailure(c, "") },
	})
}

func (v *view) daemonSet(set *appsv1.DaemonSet) Diagnosis {
	w := workload{
		set, set.Spec.Selector, &set.Spec.Template, set.Status.ObservedGeneration, set.Status.DesiredNumberScheduled,
		set.Status.CurrentNumberScheduled, set.Status.NumberAvailable, "",
		func() string { return v.lastCreateFailure(set, "") },
	}
	if set.Spec.UpdateStrategy.Type != appsv1.OnDeleteDaemonSetStrategyType {
		w.unfinished = outdated(set.Status.UpdatedNumberScheduled, w.wanted)
	}
	return v.workload(w)
}

// ordinals returns the first ordinal of a set, and the one after its last.
func ordinals(set *appsv1.StatefulSet) (first, end int) {
	first = int(ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start)
	return first, first + int(ptr.Deref(set.Spec.Replicas, 1))
}

func (v *view) statefulSet(set *appsv1.StatefulSet) Diagnosis {
	wanted := ptr.Deref(set.Spec.Replicas, 1)
	w := workload{
		set, set.Spec.Selector, &set.Spec.Template, set.Status.ObservedGeneration, wanted, set.Status.Replicas, set.Status.AvailableReplicas, surplus(set.Status.Replicas, wanted),
		func() string { return v.lastCreateFailure(set, "") },
	}
	if strategy := set.Spec.UpdateStrategy; strategy.Type != appsv1.OnDeleteStatefulSetStrategyType {
		held := ptr.Deref(ptr.Deref(strategy.RollingUpdate, appsv1.RollingUpdateStatefulSetStrategy{}).Partition, 0)
		w.unfinished += outdated(set.Status.UpdatedReplicas, wanted-held)
	}
	d := v.workload(w)
	if d.State != Progressing || len(d.Findings) > 1 {
		return d
	}
	// No pod is the cause, so look for a terminating claim that keeps a pod from being created.
	var all []*corev1.PersistentVolumeClaim
	if len(set.Spec.VolumeClaimTemplates) > 0 {
		v.optionally(func() {
			all = list[*corev1.PersistentVolumeClaim](v, query{resource: claims, namespace: set.Namespace})
		})
	}
	first, end := ordinals(set)
	for _, claim := range all {
		if ordinal, own := claimOrdinal(set, claim.Name); own && ordinal >= first && ordinal < end && claim.DeletionTimestamp != nil {
			return d.because(v.terminating(claim))
		}
	}
	return d
}

// claimOrdinal returns the ordinal of the pod that a claim belongs to, and false if the name matches none of the set's
// volumeClaimTemplates.
func claimOrdinal(set *appsv1.StatefulSet, claim string) (int, bool) {
	for _, template := range set.Spec.VolumeClaimTemplates {
		suffix, ok := strings.CutPrefix(claim, template.Name+"-"+set.Name+"-")
		if ordinal, err := strconv.ParseUint(suffix, 10, 31); ok && err == nil {
			return int(ordinal), true
		}
	}
	return 0, false
}

func (v *view) deployment(deployment *appsv1.Deployment) Diagnosis {
	ref, status, wanted := refOf(deployment), deployment.Status, ptr.Deref(deployment.Spec.Replicas, 1)
	if status.ObservedGeneration < deployment.Generation {
		return unobserved(deployment)
	}
	var newest *appsv1.ReplicaSet
	why := Diagnosis{State: Ready}
	readErr := v.attempt(func() {
		for _, set := range owned[*appsv1.ReplicaSet](v, query{resource: replicaSets}, deployment, deployment.Spec.Selector) {
			if set.Annotations[revision.DeploymentAnnotation] == deployment.Annotations[revision.DeploymentAnnotation] {
				newest = set
			}
		}
	})
	if newest != nil {
		why = v.replicaSet(newest)
	}
	if why.Root().Cause == QuotaExceeded && newest.Status.AvailableReplicas < newest.Status.Replicas && status.UpdatedReplicas < status.Replicas {
		// Old pods are deleted as new ones become available, which frees quota.
		why.State = Progressing
	}
	unfinished := outdated(status.UpdatedReplicas, wanted) + surplus(status.Replicas, wanted)
	d := progressing(ref, "%d of %d pods are available%s", status.AvailableReplicas, wanted, unfinished)
	switch {
	case unfinished == "" && status.AvailableReplicas >= wanted && why.State == Ready:
		d.State = Ready
		return d
	case deployment.Spec.Paused && why.State == Ready && status.UpdatedReplicas < wanted:
		return blocked(ref, Paused, "is paused%s", unfinished)
	case slices.ContainsFunc(status.Conditions, func(c appsv1.DeploymentCondition) bool { return c.Reason == "ProgressDeadlineExceeded" }):
		d = blocked(ref, Stalled, "has passed its progress deadline")
		if why.Root().Cause == Unreadable {
			return d
		}
	case readErr != nil:
		why = v.unreadable(ref, readErr)
	}
	return d.because(why)
}

func (v *view) job(job *batchv1.Job) Diagnosis {
	ref := refOf(job)
	own := func() []*corev1.Pod { return owned[*corev1.Pod](v, query{resource: pods}, job, job.Spec.Selector) }
	for _, c := range job.Status.Conditions {
		switch {
		case c.Status != corev1.ConditionTrue:
		case c.Type == batchv1.JobComplete:
			return ready(ref, "has completed")
		case c.Type == batchv1.JobFailed || c.Type == batchv1.JobFailureTarget:
			d := blocked(ref, JobFailed, "has failed%s", detail(c.Reason, c.Message))
			v.optionally(func() {
				if failed := slices.DeleteFunc(own(), func(pod *corev1.Pod) bool { return pod.Status.Phase != corev1.PodFailed }); len(failed) > 0 {
					d = d.because(progressing(refOf(failed[0]), "has failed%s", failureOf(failed[0])))
				}
			})
			return d
		}
	}
	if ptr.Deref(job.Spec.Suspend, false) {
		return blocked(ref, Paused, "is suspended")
	}
	all := own()
	why := v.worstPod(all)
	// Look for create failures only if no pod is active. An active pod frees its quota when it finishes.
	if !slices.ContainsFunc(all, podstate.Active) {
		why = worse(why, v.missingPods(job, &job.Spec.Template, func() string { return v.lastCreateFailure(job, "") }))
	}
	if admitted(all) == 0 {
		why = worse(why, v.rejection(job, all))
	}
	return progressing(ref, "%d pods are active, %d have succeeded and %d have failed", job.Status.Active, job.Status.Succeeded, job.Status.Failed).because(why)
}
