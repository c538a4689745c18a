package workload

import (
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
)

// ReplicaSets declares ReplicaSet.
func ReplicaSets() registry.Declaration {
	type T = *appsv1.ReplicaSet
	spec := registry.At(func(rs T) *appsv1.ReplicaSetSpec { return &rs.Spec })
	template := func(rs T) *corev1.PodTemplateSpec { return &rs.Spec.Template }
	selector := func(rs T) string { return metav1.FormatLabelSelector(rs.Spec.Selector) }
	current := func(rs T) int32 { return rs.Status.Replicas }
	return withTemplate(registry.Kind[T]{
		GroupVersion: appsv1.SchemeGroupVersion, Plural: "replicasets", ShortNames: []string{"rs"}, Categories: []string{"all"},
		Gated: gatedInReplicaSet, Default: defaultReplicaSet, Warnings: nameWarnings[T],
		Validate: func(root *check.Field, rs T) {
			validateReplicas(root.At("spec"), rs.Spec.Replicas, rs.Spec.MinReadySeconds, rs.Spec.Selector, &rs.Spec.Template)
		},
		ValidateUpdate: func(root *check.Field, rs, old T) {
			root.At("spec.selector").Immutable(rs.Spec.Selector, old.Spec.Selector)
		},
		Spec: spec, NewGeneration: spec.Changed,
		Status: &registry.Status[T]{
			At: registry.At(func(rs T) *appsv1.ReplicaSetStatus { return &rs.Status }),
			Validate: func(root *check.Field, rs, _ T) {
				s := &rs.Status
				validateCounts(root, s.ObservedGeneration, s.Replicas, s.ReadyReplicas, s.AvailableReplicas, count{"fullyLabeledReplicas", s.FullyLabeledReplicas})
				check.NilOrNonNegative(root.At("status.terminatingReplicas"), s.TerminatingReplicas)
			},
		},
		Scale: scale(func(rs T) **int32 { return &rs.Spec.Replicas }, current, selector),
		Columns: append([]registry.Column[T]{
			registry.Number("Desired", func(rs T) int32 { return ptr.Deref(rs.Spec.Replicas, 0) }),
			registry.Number("Current", current),
			registry.Number("Ready", func(rs T) int32 { return rs.Status.ReadyReplicas }),
		}, lastColumns(template, selector)...),
	}, "spec.template", template)
}

// validateReplicas checks what a ReplicaSet and a Deployment have in common.
func validateReplicas(spec *check.Field, replicas *int32, minReady int32, selector *metav1.LabelSelector, template *corev1.PodTemplateSpec) {
	check.NilOrNonNegative(spec.At("replicas"), replicas)
	check.NonNegative(spec.At("minReadySeconds"), minReady)
	if validateSelection(spec, selector, template, "deployment") {
		validateLongRunning(spec, template, "ReplicaSet")
	} else {
		spec.At("selector").Invalid(selector, "invalid label selector")
	}
}

// ReplicationControllers declares ReplicationController.
func ReplicationControllers() registry.Declaration {
	type T = *corev1.ReplicationController
	spec := registry.At(func(rc T) *corev1.ReplicationControllerSpec { return &rc.Spec })
	template := func(rc T) *corev1.PodTemplateSpec { return rc.Spec.Template }
	selector := func(rc T) string { return labels.FormatLabels(rc.Spec.Selector) }
	current := func(rc T) int32 { return rc.Status.Replicas }
	return withTemplate(registry.Kind[T]{
		GroupVersion: corev1.SchemeGroupVersion, Plural: "replicationcontrollers", ShortNames: []string{"rc"}, Categories: []string{"all"},
		Default: defaultReplicationController, Warnings: nameWarnings[T],
		Validate: func(root *check.Field, rc T) {
			f := root.At("spec")
			check.NilOrNonNegative(f.At("replicas"), rc.Spec.Replicas)
			check.NonNegative(f.At("minReadySeconds"), rc.Spec.MinReadySeconds)
			f.At("selector").RequireIf(len(rc.Spec.Selector) == 0, "")
			if t := rc.Spec.Template; f.At("template").RequireIf(t == nil, "") {
				f.At("template.metadata.labels").InvalidIf(!labels.SelectorFromValidatedSet(rc.Spec.Selector).Matches(labels.Set(t.Labels)),
					t.Labels, "`selector` does not match template `labels`")
				validateLongRunning(f, t, "ReplicationController")
			}
		},
		Spec: spec, NewGeneration: spec.Changed,
		Status: &registry.Status[T]{
			At: registry.At(func(rc T) *corev1.ReplicationControllerStatus { return &rc.Status }),
			Validate: func(root *check.Field, rc, _ T) {
				s := &rc.Status
				validateCounts(root, s.ObservedGeneration, s.Replicas, s.ReadyReplicas, s.AvailableReplicas, count{"fullyLabeledReplicas", s.FullyLabeledReplicas})
			},
		},
		Scale:  scale(func(rc T) **int32 { return &rc.Spec.Replicas }, current, selector),
		Fields: map[string]func(T) string{"status.replicas": func(rc T) string { return strconv.Itoa(int(current(rc))) }},
		Columns: append([]registry.Column[T]{
			registry.Number("Desired", func(rc T) int32 { return ptr.Deref(rc.Spec.Replicas, 0) }),
			registry.Number("Current", current),
			registry.Number("Ready", func(rc T) int32 { return rc.Status.ReadyReplicas }),
		}, lastColumns(template, selector)...),
		GarbageCollectionPolicy: rest.OrphanDependents,
	}, "spec.template", template)
}
