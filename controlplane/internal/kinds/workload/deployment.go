package workload

import (
	"fmt"
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
)

// Deployments declares Deployment.
func Deployments() registry.Declaration {
	type T = *appsv1.Deployment
	spec := registry.At(func(d T) *appsv1.DeploymentSpec { return &d.Spec })
	template := func(d T) *corev1.PodTemplateSpec { return &d.Spec.Template }
	selector := func(d T) string { return metav1.FormatLabelSelector(d.Spec.Selector) }
	return withTemplate(registry.Kind[T]{
		GroupVersion: appsv1.SchemeGroupVersion, Plural: "deployments", ShortNames: []string{"deploy"}, Categories: []string{"all"},
		Gated: gatedInDeployment, Default: defaultDeployment, Validate: validateDeployment, Warnings: nameWarnings[T],
		ValidateUpdate: func(root *check.Field, d, old T) {
			root.At("spec.selector").Immutable(d.Spec.Selector, old.Spec.Selector)
		},
		Spec: spec,
		// Annotations count, as they are copied to the ReplicaSets.
		NewGeneration: func(d, old T) bool { return !maps.Equal(d.Annotations, old.Annotations) || spec.Changed(d, old) },
		Status: &registry.Status[T]{
			At:          registry.At(func(d T) *appsv1.DeploymentStatus { return &d.Status }),
			Prepare:     func(_ registry.Request, d, old T) { d.Labels = old.Labels },
			ResetFields: []string{"metadata.labels"},
			Validate: func(root *check.Field, d, old T) {
				s := &d.Status
				validateCounts(root, s.ObservedGeneration, s.Replicas, s.ReadyReplicas, s.AvailableReplicas, count{"updatedReplicas", s.UpdatedReplicas})
				check.NonNegative(root.At("status.unavailableReplicas"), s.UnavailableReplicas)
				check.NilOrNonNegative(root.At("status.terminatingReplicas"), s.TerminatingReplicas)
				validateCollisions(root, s.CollisionCount, old.Status.CollisionCount)
			},
		},
		Scale: scale(func(d T) **int32 { return &d.Spec.Replicas }, func(d T) int32 { return d.Status.Replicas }, selector),
		Columns: append([]registry.Column[T]{
			registry.Text("Ready", func(d T) string { return fmt.Sprintf("%d/%d", d.Status.ReadyReplicas, ptr.Deref(d.Spec.Replicas, 0)) }),
			registry.Number("Up-to-date", func(d T) int32 { return d.Status.UpdatedReplicas }).Typed("string"),
			registry.Number("Available", func(d T) int32 { return d.Status.AvailableReplicas }).Typed("string"),
		}, lastColumns(template, selector)...),
	}, "spec.template", template)
}

func validateDeployment(root *check.Field, d *appsv1.Deployment) {
	f, spec := root.At("spec"), &d.Spec
	validateReplicas(f, spec.Replicas, spec.MinReadySeconds, spec.Selector, &spec.Template)
	check.NilOrNonNegative(f.At("revisionHistoryLimit"), spec.RevisionHistoryLimit)
	if deadline := spec.ProgressDeadlineSeconds; deadline != nil {
		check.NonNegative(f.At("progressDeadlineSeconds"), *deadline)
		f.At("progressDeadlineSeconds").InvalidIf(*deadline <= spec.MinReadySeconds, *deadline, "must be greater than minReadySeconds")
	}
	switch rolling, at := spec.Strategy.RollingUpdate, f.At("strategy.rollingUpdate"); {
	case !check.OneOf(f.At("strategy"), spec.Strategy.Type, appsv1.RecreateDeploymentStrategyType, appsv1.RollingUpdateDeploymentStrategyType):
	case spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType:
		at.ForbidIf(rolling != nil, "may not be specified when strategy `type` is 'Recreate'")
	case rolling != nil:
		unavailable, surge := at.At("maxUnavailable").CountOrPercentUpTo100(rolling.MaxUnavailable), at.At("maxSurge").CountOrPercent(rolling.MaxSurge)
		at.At("maxUnavailable").InvalidIf(unavailable == 0 && surge == 0, rolling.MaxUnavailable, "may not be 0 when `maxSurge` is 0")
	}
}
