package workload

import (
	"cmp"
	"fmt"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/gated"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/cell"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/podspec"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
)

// withTemplate adds to a kind what follows from its pod template, which stands at the path and may be nil.
func withTemplate[T registry.Object](kind registry.Kind[T], at string, template func(T) *corev1.PodTemplateSpec) registry.Kind[T] {
	kind.Namespaced = true
	own, warnings := kind.Gated, kind.Warnings
	kind.Gated = podspec.Gated
	if own != nil {
		kind.Gated = func() []gated.Field { return append(podspec.Gated(), own()...) }
	}
	kind.Warnings = func(obj T) (all []string) {
		if warnings != nil {
			all = warnings(obj)
		}
		if t := template(obj); t != nil {
			all = append(all, podspec.Warnings(at+".", t.Annotations, &t.Spec)...)
		}
		return all
	}
	return kind
}

// nameWarnings is for kinds whose name goes into the host names of their pods.
func nameWarnings[T registry.Object](obj T) []string {
	if problems := check.DNSLabel(obj.GetName()); len(problems) > 0 && obj.GetGeneration() == 1 {
		return []string{fmt.Sprintf("metadata.name: this is used in Pod names and hostnames, which can result in surprising behavior; "+
			"a DNS label is recommended: %v", problems)}
	}
	return nil
}

// containerColumns are the columns Containers and Images.
func containerColumns[T registry.Object](template func(T) *corev1.PodTemplateSpec) (names, images registry.Column[T]) {
	join := func(text func(corev1.Container) string) func(T) string {
		return func(obj T) string {
			return cell.Join(cell.Map(cmp.Or(template(obj), &corev1.PodTemplateSpec{}).Spec.Containers, text))
		}
	}
	return registry.Text("Containers", join(func(c corev1.Container) string { return c.Name })),
		registry.Text("Images", join(func(c corev1.Container) string { return c.Image }))
}

// lastColumns are those that end the table of a workload. The selector may be nil.
func lastColumns[T registry.Object](template func(T) *corev1.PodTemplateSpec, selector func(T) string) []registry.Column[T] {
	names, images := containerColumns(template)
	columns := []registry.Column[T]{registry.Age[T](), names.Wide(), images.Wide()}
	if selector != nil {
		columns = append(columns, registry.Text("Selector", selector).Wide())
	}
	return columns
}

// validateSelection checks a selector, and that it selects the template. It tells whether the selector parses.
func validateSelection(spec *check.Field, selector *metav1.LabelSelector, template *corev1.PodTemplateSpec, noun string) bool {
	f := spec.At("selector")
	if f.RequireIf(selector == nil, "") {
		f.Selector(selector)
		f.InvalidIf(len(selector.MatchLabels)+len(selector.MatchExpressions) == 0, selector, "empty selector is invalid for "+noun)
	}
	return validateMatch(spec, selector, template)
}

func validateMatch(spec *check.Field, selector *metav1.LabelSelector, template *corev1.PodTemplateSpec) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err == nil && !parsed.Matches(labels.Set(template.Labels)) {
		spec.At("template.metadata.labels").Invalid(template.Labels, "`selector` does not match template `labels`")
	}
	return err == nil
}

// validateLongRunning checks the template of a workload whose pods always restart.
func validateLongRunning(spec *check.Field, template *corev1.PodTemplateSpec, kind string) {
	podspec.ValidateTemplate(spec.At("template"), template)
	check.OneOf(spec.At("template.spec.restartPolicy"), template.Spec.RestartPolicy, corev1.RestartPolicyAlways)
	spec.At("template.spec.activeDeadlineSeconds").ForbidIf(template.Spec.ActiveDeadlineSeconds != nil,
		"activeDeadlineSeconds in "+kind+" is not Supported")
}

// count is a number in a status, by its field's name.
type count struct {
	name string
	n    int32
}

// validateCounts checks the counters of a status, none of which may exceed status.replicas.
func validateCounts(root *check.Field, observed int64, replicas, ready, available int32, parts ...count) {
	f := root.At("status")
	check.NonNegative(f.At("observedGeneration"), observed)
	check.NonNegative(f.At("replicas"), replicas)
	for _, part := range append(parts, count{"readyReplicas", ready}, count{"availableReplicas", available}) {
		check.NonNegative(f.At(part.name), part.n)
		if part.n > replicas {
			f.At(part.name).Invalid(part.n, "cannot be greater than status.replicas")
		}
	}
	f.At("availableReplicas").InvalidIf(available > ready, available, "cannot be greater than readyReplicas")
}

func validateCollisions(root *check.Field, collisions, old *int32) {
	f := root.At("status.collisionCount")
	check.NilOrNonNegative(f, collisions)
	f.InvalidIf(old != nil && (collisions == nil || *collisions < *old), ptr.Deref(collisions, 0), "cannot be decremented")
}

func scale[T registry.Object](wanted func(T) **int32, current func(T) int32, selector func(T) string) *registry.Scale[T] {
	return &registry.Scale[T]{Replicas: wanted, Status: func(obj T) autoscalingv1.ScaleStatus {
		return autoscalingv1.ScaleStatus{Replicas: current(obj), Selector: selector(obj)}
	}}
}

// PodTemplates declares PodTemplate.
func PodTemplates() registry.Declaration {
	type T = *corev1.PodTemplate
	template := func(t T) *corev1.PodTemplateSpec { return &t.Template }
	names, images := containerColumns(template)
	return withTemplate(registry.Kind[T]{
		GroupVersion: corev1.SchemeGroupVersion, Plural: "podtemplates",
		Default:       func(t T) { podspec.Default(&t.Template.Spec) },
		Validate:      func(root *check.Field, t T) { podspec.ValidateTemplate(root.At("template"), &t.Template) },
		NewGeneration: registry.At(template).Changed,
		Columns: []registry.Column[T]{
			names, images, registry.Text("Pod Labels", func(t T) string { return labels.FormatLabels(t.Template.Labels) }),
		},
		ReturnDeleted: true,
	}, "template", template)
}
