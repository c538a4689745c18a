// Package podstate answers questions about pods with pure functions, for all built-in components.
package podstate

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Finished reports whether the pod is in a terminal phase: Succeeded or Failed.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Active reports whether the pod counts as a replica: neither finished nor being deleted.
func Active(pod *corev1.Pod) bool { return !Finished(pod) && pod.DeletionTimestamp == nil }

// Terminating reports whether the pod is being deleted and has not yet finished.
func Terminating(pod *corev1.Pod) bool { return !Finished(pod) && pod.DeletionTimestamp != nil }

// Condition returns a pointer to the condition of that type in status, or nil.
func Condition(status *corev1.PodStatus, kind corev1.PodConditionType) *corev1.PodCondition {
	for i := range status.Conditions {
		if status.Conditions[i].Type == kind {
			return &status.Conditions[i]
		}
	}
	return nil
}

// ConditionTrue reports whether the pod's condition of that type is True.
func ConditionTrue(pod *corev1.Pod, kind corev1.PodConditionType) bool {
	condition := Condition(&pod.Status, kind)
	return condition != nil && condition.Status == corev1.ConditionTrue
}

// Ready reports whether the pod's Ready condition is True.
func Ready(pod *corev1.Pod) bool { return ConditionTrue(pod, corev1.PodReady) }

// SetCondition adds or replaces a condition in status, and reports whether that changed anything. LastTransitionTime
// becomes now only if the condition's status changes.
func SetCondition(status *corev1.PodStatus, now time.Time, condition corev1.PodCondition) (changed bool) {
	condition.LastTransitionTime = metav1.NewTime(now)
	old := Condition(status, condition.Type)
	if old == nil {
		status.Conditions = append(status.Conditions, condition)
		return true
	}
	if old.Status == condition.Status {
		condition.LastTransitionTime = old.LastTransitionTime
	}
	changed = *old != condition
	*old = condition
	return changed
}

// WithCondition is SetCondition for a cached pod. It returns a shallow copy, and leaves pod unchanged.
func WithCondition(pod *corev1.Pod, now time.Time, condition corev1.PodCondition) (_ *corev1.Pod, changed bool) {
	next := *pod
	next.Status.Conditions = slices.Clone(pod.Status.Conditions)
	changed = SetCondition(&next.Status, now, condition)
	return &next, changed
}

// AvailableAt returns when the pod will have been Ready for minReadySeconds, or zero if it is not Ready.
func AvailableAt(pod *corev1.Pod, minReadySeconds int32) time.Time {
	condition := Condition(&pod.Status, corev1.PodReady)
	if condition == nil || condition.Status != corev1.ConditionTrue {
		return time.Time{}
	}
	return condition.LastTransitionTime.Add(time.Duration(minReadySeconds) * time.Second)
}

// Available reports whether the pod has been Ready for minReadySeconds.
func Available(now time.Time, pod *corev1.Pod, minReadySeconds int32) bool {
	if minReadySeconds == 0 {
		return Ready(pod)
	}
	at := AvailableAt(pod, minReadySeconds)
	return !at.IsZero() && !at.After(now)
}

// FromTemplate returns a new pod that owner controls. Labels, annotations and finalizers are copied, but the spec
// shares memory with the template.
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
