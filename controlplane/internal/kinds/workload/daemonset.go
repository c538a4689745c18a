package workload

import (
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
)

// DaemonSets declares DaemonSet.
func DaemonSets() registry.Declaration {
	type T = *appsv1.DaemonSet
	spec := registry.At(func(ds T) *appsv1.DaemonSetSpec { return &ds.Spec })
	template := func(ds T) *corev1.PodTemplateSpec { return &ds.Spec.Template }
	return withTemplate(registry.Kind[T]{
		GroupVersion: appsv1.SchemeGroupVersion, Plural: "daemonsets", ShortNames: []string{"ds"}, Categories: []string{"all"},
		Default: defaultDaemonSet, Validate: validateDaemonSet,
		PrepareCreate: func(_ registry.Request, ds T) { setTemplateGeneration(ds, max(templateGeneration(ds), 1)) },
		PrepareUpdate: func(_ registry.Request, ds, old T) {
			setTemplateGeneration(ds, templateGeneration(old)+check.Count(check.Differ(template(ds), template(old))))
		},
		ValidateUpdate: func(root *check.Field, ds, old T) {
			root.At("spec.selector").Immutable(ds.Spec.Selector, old.Spec.Selector)
		},
		Spec: spec, NewGeneration: spec.Changed,
		Status: &registry.Status[T]{
			At:       registry.At(func(ds T) *appsv1.DaemonSetStatus { return &ds.Status }),
			Prepare:  func(_ registry.Request, ds, old T) { setTemplateGeneration(ds, templateGeneration(old)) },
			Validate: validateDaemonSetStatus,
		},
		Columns: append([]registry.Column[T]{
			registry.Number("Desired", func(ds T) int32 { return ds.Status.DesiredNumberScheduled }),
			registry.Number("Current", func(ds T) int32 { return ds.Status.CurrentNumberScheduled }),
			registry.Number("Ready", func(ds T) int32 { return ds.Status.NumberReady }),
			registry.Number("Up-to-date", func(ds T) int32 { return ds.Status.UpdatedNumberScheduled }),
			registry.Number("Available", func(ds T) int32 { return ds.Status.NumberAvailable }),
			registry.Text("Node Selector", func(ds T) string { return labels.FormatLabels(ds.Spec.Template.Spec.NodeSelector) }),
		}, lastColumns(template, func(ds T) string { return metav1.FormatLabelSelector(ds.Spec.Selector) })...),
	}, "spec.template", template)
}

func templateGeneration(ds *appsv1.DaemonSet) int {
	generation, _ := strconv.Atoi(ds.Annotations[appsv1.DeprecatedTemplateGeneration])
	return generation
}

func setTemplateGeneration(ds *appsv1.DaemonSet, generation int) {
	fill.Key(&ds.Annotations, appsv1.DeprecatedTemplateGeneration, strconv.Itoa(generation))
}

func validateDaemonSet(root *check.Field, ds *appsv1.DaemonSet) {
	f, spec := root.At("spec"), &ds.Spec
	f.At("selector").Selector(spec.Selector)
	f.At("selector").InvalidIf(spec.Selector != nil && len(spec.Selector.MatchLabels)+len(spec.Selector.MatchExpressions) == 0,
		spec.Selector, "empty selector is invalid for daemonset")
	validateMatch(f, spec.Selector, &spec.Template)
	validateLongRunning(f, &spec.Template, "DaemonSet")
	check.NonNegative(f.At("minReadySeconds"), spec.MinReadySeconds)
	check.NilOrNonNegative(f.At("revisionHistoryLimit"), spec.RevisionHistoryLimit)
	strategy := &spec.UpdateStrategy
	check.OneOf(f.At("updateStrategy"), strategy.Type, appsv1.RollingUpdateDaemonSetStrategyType, appsv1.OnDeleteDaemonSetStrategyType)
	if rolling := strategy.RollingUpdate; rolling != nil && strategy.Type == appsv1.RollingUpdateDaemonSetStrategyType {
		f := f.At("updateStrategy.rollingUpdate")
		unavailable, surge := f.At("maxUnavailable").CountOrPercentUpTo100(rolling.MaxUnavailable), f.At("maxSurge").CountOrPercentUpTo100(rolling.MaxSurge)
		f.At("maxSurge").InvalidIf(unavailable != 0 && surge != 0, rolling.MaxSurge, "may not be set when maxUnavailable is non-zero")
		f.At("maxUnavailable").RequireIf(unavailable == 0 && surge == 0, "cannot be 0 when maxSurge is 0")
	}
}

func validateDaemonSetStatus(root *check.Field, ds, old *appsv1.DaemonSet) {
	f, s := root.At("status"), &ds.Status
	check.NonNegative(f.At("observedGeneration"), s.ObservedGeneration)
	for _, c := range []count{
		{"currentNumberScheduled", s.CurrentNumberScheduled}, {"numberMisscheduled", s.NumberMisscheduled},
		{"desiredNumberScheduled", s.DesiredNumberScheduled}, {"updatedNumberScheduled", s.UpdatedNumberScheduled},
		{"numberReady", s.NumberReady}, {"numberAvailable", s.NumberAvailable}, {"numberUnavailable", s.NumberUnavailable},
	} {
		check.NonNegative(f.At(c.name), c.n)
	}
	validateCollisions(root, s.CollisionCount, old.Status.CollisionCount)
}
