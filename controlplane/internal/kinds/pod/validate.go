package pod

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/diff"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/podspec"
)

func validateCreate(root *check.Field, pod *corev1.Pod) {
	root.At("spec.ephemeralContainers").ForbidIf(len(pod.Spec.EphemeralContainers) > 0,
		"cannot be set on create; use the ephemeralcontainers updates instead")
	root.At("spec.nodeName").ForbidIf(pod.Spec.NodeName != "" && len(pod.Spec.SchedulingGates) > 0,
		"cannot be set until all schedulingGates have been cleared")
}

func validateUpdate(root *check.Field, pod, old *corev1.Pod) {
	podspec.ValidateAnnotationUpdate(root.At("metadata.annotations"), pod.Annotations, old.Annotations)
	if pod.Generation == old.Generation {
		return // the spec is as it was
	}
	f, spec := root.At("spec"), &pod.Spec
	// allowed is the old spec with every change that is permitted.
	allowed := old.Spec.DeepCopy()
	if !takeImages(f.At("containers"), allowed.Containers, spec.Containers) ||
		!takeImages(f.At("initContainers"), allowed.InitContainers, spec.InitContainers) {
		return
	}
	switch deadline, before := spec.ActiveDeadlineSeconds, old.Spec.ActiveDeadlineSeconds; {
	case before == nil:
	case deadline == nil:
		f.At("activeDeadlineSeconds").Invalid(deadline, "must not update from a positive integer to nil value")
	case *deadline > *before:
		f.At("activeDeadlineSeconds").Invalid(*deadline, "must be less than or equal to previous value")
	}
	f.At("tolerations").ForbidIf(slices.ContainsFunc(old.Spec.Tolerations, func(before corev1.Toleration) bool {
		return !slices.ContainsFunc(spec.Tolerations, func(t corev1.Toleration) bool { return t.MatchToleration(&before) })
	}), "existing toleration can not be modified except its tolerationSeconds")
	for f, gate := range check.Each(f.At("schedulingGates"), spec.SchedulingGates) {
		f.At("name").ForbidIf(!slices.Contains(old.Spec.SchedulingGates, *gate),
			fmt.Sprintf("only deletion is allowed, but found new scheduling gate '%s'", gate.Name))
	}
	allowed.ActiveDeadlineSeconds, allowed.Tolerations, allowed.SchedulingGates = spec.ActiveDeadlineSeconds, spec.Tolerations, spec.SchedulingGates
	if len(old.Spec.SchedulingGates) > 0 {
		validateNarrowing(f, spec, &old.Spec)
		allowed.NodeSelector = spec.NodeSelector
		takeNodeAffinity(allowed, spec)
	}
	if check.Differ(spec, allowed) {
		f.Forbidden("pod updates may not change fields other than `spec.containers[*].image`,`spec.initContainers[*].image`," +
			"`spec.activeDeadlineSeconds`,`spec.tolerations` (only additions to existing tolerations)," +
			"`spec.terminationGracePeriodSeconds` (allow it to be set to 1 if it was previously negative)\n" + diff.Diff(allowed, spec))
	}
}

func takeImages(f *check.Field, to, from []corev1.Container) bool {
	if len(to) != len(from) {
		f.Forbidden("pod updates may not add or remove containers")
		return false
	}
	for i := range to {
		to[i].Image = from[i].Image
	}
	return true
}

func takeNodeAffinity(to, from *corev1.PodSpec) {
	affinity := ptr.Deref(to.Affinity, corev1.Affinity{})
	affinity.NodeAffinity = ptr.Deref(from.Affinity, corev1.Affinity{}).NodeAffinity
	if affinity == (corev1.Affinity{}) && (from.Affinity == nil || to.Affinity == nil) {
		to.Affinity = nil
	} else {
		to.Affinity = &affinity
	}
}

func requiredNodeTerms(spec *corev1.PodSpec) []corev1.NodeSelectorTerm {
	node := ptr.Deref(ptr.Deref(spec.Affinity, corev1.Affinity{}).NodeAffinity, corev1.NodeAffinity{})
	return ptr.Deref(node.RequiredDuringSchedulingIgnoredDuringExecution, corev1.NodeSelector{}).NodeSelectorTerms
}

// validateNarrowing checks that an update of a gated pod only adds node constraints.
func validateNarrowing(f *check.Field, spec, old *corev1.PodSpec) {
	for key, value := range old.NodeSelector {
		if now, kept := spec.NodeSelector[key]; !kept || now != value {
			f.At("nodeSelector").Invalid(spec.NodeSelector, "only additions to spec.nodeSelector are allowed (no mutations or deletions)")
			break
		}
	}
	terms, before := requiredNodeTerms(spec), requiredNodeTerms(old)
	f = f.At("affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms")
	if len(before) > 0 && len(terms) != len(before) {
		f.Invalid(terms, "no additions/deletions to non-empty NodeSelectorTerms list are allowed")
		return
	}
	extends := func(list, start []corev1.NodeSelectorRequirement) bool {
		return len(list) >= len(start) && !check.Differ(list[:len(start)], start)
	}
	for i, was := range before {
		term := terms[i]
		filled := len(was.MatchExpressions)+len(was.MatchFields) == 0 && len(term.MatchExpressions)+len(term.MatchFields) > 0
		f.Index(i).InvalidIf(filled || !extends(term.MatchExpressions, was.MatchExpressions) || !extends(term.MatchFields, was.MatchFields),
			term, "only additions are allowed (no mutations or deletions)")
	}
}
