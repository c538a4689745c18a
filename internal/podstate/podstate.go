// Package podstate answers questions about pods for every built-in part, with
// pure functions. It is no part of minicp's stable API.
package podstate

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Finished tells whether the pod is in a phase that it never leaves.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Active tells whether the pod counts as a replica: neither finished nor being deleted.
func Active(pod *corev1.Pod) bool { return !Finished(pod) && pod.DeletionTimestamp == nil }

// Terminating tells whether the pod is being deleted and has not yet finished.
func Terminating(pod *corev1.Pod) bool { return !Finished(pod) && pod.DeletionTimestamp != nil }

// Condition returns the status's own condition of that type, or nil.
func Condition(status *corev1.PodStatus, kind corev1.PodConditionType) *corev1.PodCondition {
	for i := range status.Conditions {
		if status.Conditions[i].Type == kind {
			return &status.Conditions[i]
		}
	}
	return nil
}

// Holds tells whether the pod's condition of that type is True.
func Holds(pod *corev1.Pod, kind corev1.PodConditionType) bool {
	condition := Condition(&pod.Status, kind)
	return condition != nil && condition.Status == corev1.ConditionTrue
}

// Ready tells whether the pod's Ready condition is True.
func Ready(pod *corev1.Pod) bool { return Holds(pod, corev1.PodReady) }

// WithCondition returns a shallow copy of pod that has the condition, and whether
// that is a change. The transition time moves to now only if the status does.
func WithCondition(pod *corev1.Pod, now time.Time, condition corev1.PodCondition) (*corev1.Pod, bool) {
	condition.LastTransitionTime = metav1.NewTime(now)
	next := *pod
	next.Status.Conditions = slices.Clone(pod.Status.Conditions)
	old := Condition(&next.Status, condition.Type)
	if old == nil {
		next.Status.Conditions = append(next.Status.Conditions, condition)
		return &next, true
	}
	if old.Status == condition.Status {
		condition.LastTransitionTime = old.LastTransitionTime
	}
	changed := *old != condition
	*old = condition
	return &next, changed
}

// AvailableAt is when a Ready pod has been so for minReadySeconds. It is zero for an unready pod.
func AvailableAt(pod *corev1.Pod, minReadySeconds int32) time.Time {
	condition := Condition(&pod.Status, corev1.PodReady)
	if condition == nil || condition.Status != corev1.ConditionTrue {
		return time.Time{}
	}
	return condition.LastTransitionTime.Add(time.Duration(minReadySeconds) * time.Second)
}

// Available tells whether the pod has been Ready for minReadySeconds.
func Available(now time.Time, pod *corev1.Pod, minReadySeconds int32) bool {
	if minReadySeconds == 0 {
		return Ready(pod)
	}
	at := AvailableAt(pod, minReadySeconds)
	return !at.IsZero() && !at.After(now)
}

// FromTemplate returns a new pod that owner controls. Its labels, annotations and
// finalizers are its own; its spec shares memory with the template.
func FromTemplate(template *corev1.PodTemplateSpec, owner metav1.Object, kind schema.GroupVersionKind) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       owner.GetNamespace(),
			GenerateName:    owner.GetName() + "-",
			Labels:          maps.Clone(template.Labels),
			Annotations:     maps.Clone(template.Annotations),
			Finalizers:      slices.Clone(template.Finalizers),
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, kind)},
		},
		Spec: template.Spec,
	}
}
