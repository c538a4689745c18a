package workload

import (
	"encoding/json"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/cell"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/volume"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/internal/features"
)

// StatefulSets declares StatefulSet.
func StatefulSets() registry.Declaration {
	type T = *appsv1.StatefulSet
	spec := registry.At(func(set T) *appsv1.StatefulSetSpec { return &set.Spec })
	template := func(set T) *corev1.PodTemplateSpec { return &set.Spec.Template }
	return withTemplate(registry.Kind[T]{
		GroupVersion: appsv1.SchemeGroupVersion, Plural: "statefulsets", ShortNames: []string{"sts"}, Categories: []string{"all"},
		Name: apivalidation.NameIsDNSLabel, Gated: gatedInStatefulSet,
		Default: defaultStatefulSet, Validate: validateStatefulSet, ValidateUpdate: validateStatefulSetUpdate,
		ValidateCreate: func(root *check.Field, set T) {
			root.At("spec.serviceName").EmptyOr(set.Spec.ServiceName, check.DNSLabel)
			for f, claim := range check.Each(root.At("spec.volumeClaimTemplates"), set.Spec.VolumeClaimTemplates) {
				volume.ValidateClaim(f.At("spec"), &claim.Spec)
			}
		},
		Warnings: func(set T) (warnings []string) {
			for i := range set.Spec.VolumeClaimTemplates {
				warnings = append(warnings, volume.ClaimWarnings(fmt.Sprintf("spec.volumeClaimTemplates[%d]", i), &set.Spec.VolumeClaimTemplates[i].Spec)...)
			}
			if ptr.Deref(set.Spec.RevisionHistoryLimit, 0) < 0 {
				warnings = append(warnings, "spec.revisionHistoryLimit: a negative value retains all historical revisions; a value >= 0 is recommended")
			}
			return warnings
		},
		PrepareUpdate: func(_ registry.Request, set, old T) {
			// Defaulting sets TypeMeta on claim templates, but storage drops it. That must not count as a change.
			for i := range min(len(set.Spec.VolumeClaimTemplates), len(old.Spec.VolumeClaimTemplates)) {
				set.Spec.VolumeClaimTemplates[i].TypeMeta = old.Spec.VolumeClaimTemplates[i].TypeMeta
			}
		},
		Spec: spec, NewGeneration: spec.Changed,
		Status: &registry.Status[T]{
			At: registry.At(func(set T) *appsv1.StatefulSetStatus { return &set.Status }),
			Validate: func(root *check.Field, set, old T) {
				s := &set.Status
				validateCounts(root, s.ObservedGeneration, s.Replicas, s.ReadyReplicas, s.AvailableReplicas,
					count{"currentReplicas", s.CurrentReplicas}, count{"updatedReplicas", s.UpdatedReplicas})
				validateCollisions(root, s.CollisionCount, old.Status.CollisionCount)
			},
		},
		Scale: scale(func(set T) **int32 { return &set.Spec.Replicas }, func(set T) int32 { return set.Status.Replicas },
			func(set T) string { return metav1.FormatLabelSelector(set.Spec.Selector) }),
		Columns: append([]registry.Column[T]{
			registry.Text("Ready", func(set T) string {
				return fmt.Sprintf("%d/%d", set.Status.ReadyReplicas, ptr.Deref(set.Spec.Replicas, 0))
			}),
		}, lastColumns(template, nil)...),
	}, "spec.template", template)
}

func validateStatefulSet(root *check.Field, set *appsv1.StatefulSet) {
	f, spec := root.At("spec"), &set.Spec
	check.NilOrNonNegative(f.At("replicas"), spec.Replicas)
	check.NonNegative(f.At("minReadySeconds"), spec.MinReadySeconds)
	if spec.Ordinals != nil {
		check.NonNegative(f.At("ordinals.start"), spec.Ordinals.Start)
	}
	f.At("podManagementPolicy").InvalidIf(spec.PodManagementPolicy != appsv1.OrderedReadyPodManagement &&
		spec.PodManagementPolicy != appsv1.ParallelPodManagement, spec.PodManagementPolicy, "must be 'OrderedReady' or 'Parallel'")
	validateStatefulSetStrategy(f.At("updateStrategy"), &spec.UpdateStrategy)
	if policy := spec.PersistentVolumeClaimRetentionPolicy; policy != nil {
		const retain, remove = appsv1.RetainPersistentVolumeClaimRetentionPolicyType, appsv1.DeletePersistentVolumeClaimRetentionPolicyType
		check.OneOf(f.At("persistentVolumeClaimRetentionPolicy.whenDeleted"), policy.WhenDeleted, retain, remove)
		check.OneOf(f.At("persistentVolumeClaimRetentionPolicy.whenScaled"), policy.WhenScaled, retain, remove)
	}
	if !validateSelection(f, spec.Selector, &spec.Template, "statefulset") {
		f.At("selector").Invalid(spec.Selector, "invalid label selector")
		return
	}
	validateLongRunning(f, effectiveTemplate(spec), "StatefulSet")
}

// effectiveTemplate returns the template with a volume for each claim template, and without the names that the controller sets.
func effectiveTemplate(spec *appsv1.StatefulSetSpec) *corev1.PodTemplateSpec {
	template := spec.Template
	template.Spec.Hostname, template.Spec.Subdomain, template.Spec.Volumes = "", "", nil
	var claimed check.Seen[string]
	for _, claim := range spec.VolumeClaimTemplates {
		if !claimed.Repeated(claim.Name) {
			template.Spec.Volumes = append(template.Spec.Volumes, corev1.Volume{Name: claim.Name, VolumeSource: corev1.VolumeSource{
				PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name},
			}})
		}
	}
	for _, v := range spec.Template.Spec.Volumes {
		if !claimed.Has(v.Name) {
			template.Spec.Volumes = append(template.Spec.Volumes, v)
		}
	}
	return &template
}

func validateStatefulSetStrategy(f *check.Field, strategy *appsv1.StatefulSetUpdateStrategy) {
	hasRecreate := features.Enabled(features.StatefulSetRecreateStrategy)
	switch rolling := strategy.RollingUpdate; {
	case strategy.Type == appsv1.OnDeleteStatefulSetStrategyType, strategy.Type == appsv1.RecreateStatefulSetStrategyType && hasRecreate:
		f.At("rollingUpdate").InvalidIf(rolling != nil, rolling, "only allowed for updateStrategy 'RollingUpdate'")
	case strategy.Type != appsv1.RollingUpdateStatefulSetStrategyType && hasRecreate:
		f.Invalid(strategy, "must be 'RollingUpdate', 'OnDelete', or 'Recreate'")
	case strategy.Type != appsv1.RollingUpdateStatefulSetStrategyType:
		f.Invalid(strategy, "must be 'RollingUpdate' or 'OnDelete'")
	case rolling != nil:
		check.NilOrNonNegative(f.At("rollingUpdate.partition"), rolling.Partition)
		f := f.At("rollingUpdate.maxUnavailable")
		f.InvalidIf(f.CountOrPercentUpTo100(rolling.MaxUnavailable) == 0 && rolling.MaxUnavailable != nil, rolling.MaxUnavailable, "cannot be 0")
	}
}

func validateStatefulSetUpdate(root *check.Field, set, old *appsv1.StatefulSet) {
	if features.Since(35) {
		validateImmutableInStatefulSet(root.At("spec"), set, old)
		return
	}
	changes := check.Root()
	validateImmutableInStatefulSet(changes, set, old)
	root.At("spec").ForbidIf(len(changes.Errors()) > 0, "updates to statefulset spec for fields other than 'replicas', 'ordinals', 'template', "+
		"'updateStrategy', 'revisionHistoryLimit', 'persistentVolumeClaimRetentionPolicy' and 'minReadySeconds' are forbidden")
}

func validateImmutableInStatefulSet(f *check.Field, set, old *appsv1.StatefulSet) {
	f.At("selector").Immutable(set.Spec.Selector, old.Spec.Selector)
	f.At("volumeClaimTemplates").Immutable(set.Spec.VolumeClaimTemplates, old.Spec.VolumeClaimTemplates)
	f.At("serviceName").Immutable(set.Spec.ServiceName, old.Spec.ServiceName)
	f.At("podManagementPolicy").Immutable(set.Spec.PodManagementPolicy, old.Spec.PodManagementPolicy)
}

// ControllerRevisions declares ControllerRevision.
func ControllerRevisions() registry.Declaration {
	type T = *appsv1.ControllerRevision
	// Data is compared after parsing, since a patch of anything else may reorder its keys.
	parse := func(revision T) (data map[string]any, err error) {
		err = json.Unmarshal(revision.Data.Raw, &data)
		return data, err
	}
	return registry.Kind[T]{
		GroupVersion: appsv1.SchemeGroupVersion, Plural: "controllerrevisions", Namespaced: true,
		Validate: func(root *check.Field, revision T) {
			check.NonNegative(root.At("revision"), revision.Revision)
		},
		ValidateCreate: func(root *check.Field, revision T) {
			_, err := parse(revision)
			root.At("data").RequireIf(err != nil, "data must be a valid JSON object")
		},
		ValidateUpdate: func(root *check.Field, revision, old T) {
			data, _ := parse(revision)
			before, _ := parse(old)
			root.At("data").Immutable(data, before)
		},
		Columns: []registry.Column[T]{
			registry.Text("Controller", func(revision T) string {
				owner := metav1.GetControllerOfNoCopy(revision)
				if owner == nil {
					return cell.None
				}
				return strings.ToLower(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind().String()) + "/" + owner.Name
			}),
			registry.Number("Revision", func(revision T) int64 { return revision.Revision }).Typed("string"),
			registry.Age[T](),
		},
	}
}
