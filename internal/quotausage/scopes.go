package quotausage

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
)

// InScope reports whether obj matches all of the quota's scopes.
func InScope(quota *corev1.ResourceQuota, obj runtime.Object) bool {
	for _, scope := range quota.Spec.Scopes {
		if !MatchesScope(corev1.ScopedResourceSelectorRequirement{ScopeName: scope, Operator: corev1.ScopeSelectorOpExists}, obj) {
			return false
		}
	}
	return quota.Spec.ScopeSelector == nil ||
		!slices.ContainsFunc(quota.Spec.ScopeSelector.MatchExpressions, func(scope corev1.ScopedResourceSelectorRequirement) bool { return !MatchesScope(scope, obj) })
}

// MatchesScope reports whether obj matches one scope. Only pods and PersistentVolumeClaims can match.
func MatchesScope(scope corev1.ScopedResourceSelectorRequirement, obj runtime.Object) bool {
	switch obj := obj.(type) {
	case *corev1.Pod:
		return podMatchesScope(scope, obj)
	case *corev1.PersistentVolumeClaim:
		if scope.ScopeName != corev1.ResourceQuotaScopeVolumeAttributesClass {
			return false
		}
		classes := []string{ptr.Deref(obj.Spec.VolumeAttributesClassName, ""), ptr.Deref(obj.Status.CurrentVolumeAttributesClassName, "")}
		if change := obj.Status.ModifyVolumeStatus; change != nil {
			classes = append(classes, change.TargetVolumeAttributesClassName)
		}
		classes = slices.DeleteFunc(classes, func(class string) bool { return class == "" })
		if len(classes) == 0 {
			return selects(scope, "")
		}
		return slices.ContainsFunc(classes, func(class string) bool { return selects(scope, class) })
	}
	return false
}

func podMatchesScope(scope corev1.ScopedResourceSelectorRequirement, pod *corev1.Pod) bool {
	switch scope.ScopeName {
	case corev1.ResourceQuotaScopeTerminating:
		return pod.Spec.ActiveDeadlineSeconds != nil
	case corev1.ResourceQuotaScopeNotTerminating:
		return pod.Spec.ActiveDeadlineSeconds == nil
	case corev1.ResourceQuotaScopeBestEffort:
		return bestEffort(pod)
	case corev1.ResourceQuotaScopeNotBestEffort:
		return !bestEffort(pod)
	case corev1.ResourceQuotaScopePriorityClass:
		return selects(scope, pod.Spec.PriorityClassName)
	case corev1.ResourceQuotaScopeCrossNamespacePodAffinity:
		return crossesNamespaces(pod.Spec.Affinity)
	}
	return false
}

// selects applies the scope's operator to a value that is empty if unset.
func selects(scope corev1.ScopedResourceSelectorRequirement, value string) bool {
	switch scope.Operator {
	case corev1.ScopeSelectorOpExists:
		return value != ""
	case corev1.ScopeSelectorOpDoesNotExist:
		return value == ""
	}
	return (value != "" && slices.Contains(scope.Values, value)) == (scope.Operator == corev1.ScopeSelectorOpIn)
}

func bestEffort(pod *corev1.Pod) bool {
	asks := func(r corev1.ResourceRequirements) bool {
		return !r.Requests.Cpu().IsZero() || !r.Requests.Memory().IsZero() || !r.Limits.Cpu().IsZero() || !r.Limits.Memory().IsZero()
	}
	containerAsks := func(c corev1.Container) bool { return asks(c.Resources) }
	return !asks(ptr.Deref(pod.Spec.Resources, corev1.ResourceRequirements{})) &&
		!slices.ContainsFunc(pod.Spec.Containers, containerAsks) && !slices.ContainsFunc(pod.Spec.InitContainers, containerAsks)
}

func crossesNamespaces(affinity *corev1.Affinity) bool {
	if affinity == nil {
		return false
	}
	with, against := ptr.Deref(affinity.PodAffinity, corev1.PodAffinity{}), ptr.Deref(affinity.PodAntiAffinity, corev1.PodAntiAffinity{})
	terms := slices.Concat(with.RequiredDuringSchedulingIgnoredDuringExecution, against.RequiredDuringSchedulingIgnoredDuringExecution)
	for _, weighted := range slices.Concat(with.PreferredDuringSchedulingIgnoredDuringExecution, against.PreferredDuringSchedulingIgnoredDuringExecution) {
		terms = append(terms, weighted.PodAffinityTerm)
	}
	return slices.ContainsFunc(terms, func(term corev1.PodAffinityTerm) bool {
		return len(term.Namespaces) > 0 || term.NamespaceSelector != nil
	})
}
