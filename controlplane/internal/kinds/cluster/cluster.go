// Package cluster declares the kinds of the small API groups that configure or coordinate a cluster.
package cluster

import (
	"context"
	"errors"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagemigrationv1 "k8s.io/api/storagemigration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/gated"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/cell"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/podspec"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/internal/features"
)

// Leases declares Lease.
func Leases() registry.Declaration {
	type T = *coordinationv1.Lease
	return registry.Kind[T]{
		GroupVersion: coordinationv1.SchemeGroupVersion, Plural: "leases", Namespaced: true, CreateOnUpdate: true, ResourceVersionRequired: true, AnyFinalizer: true,
		Gated: func() []gated.Field {
			return []gated.Field{gated.Fields[coordinationv1.LeaseSpec](features.CoordinatedLeaderElection, "strategy", "preferredHolder")}
		},
		Validate: func(root *check.Field, lease T) {
			check.NilOrPositive(root.At("spec.leaseDurationSeconds"), lease.Spec.LeaseDurationSeconds)
			check.NilOrNonNegative(root.At("spec.leaseTransitions"), lease.Spec.LeaseTransitions)
			switch strategy := lease.Spec.Strategy; {
			case strategy == nil:
				root.At("spec.preferredHolder").ForbidIf(ptr.Deref(lease.Spec.PreferredHolder, "") != "", "may only be specified if `strategy` is defined")
			case strings.Contains(string(*strategy), "/"):
				root.At("spec.strategy.strategy").Is(string(*strategy), check.LabelKey)
			default:
				check.OneOf(root.At("spec.strategy.strategy"), *strategy, coordinationv1.OldestEmulationVersion)
			}
		},
		Columns: []registry.Column[T]{registry.Text("Holder", func(lease T) string { return ptr.Deref(lease.Spec.HolderIdentity, "") }), registry.Age[T]()},
	}
}

const highestUserPriority = 1_000_000_000

// systemPriority returns the value of a built-in priority class, or zero.
func systemPriority(name string) int32 {
	return map[string]int32{"system-cluster-critical": 2 * highestUserPriority, "system-node-critical": 2*highestUserPriority + 1000}[name]
}

// PriorityClasses declares PriorityClass.
func PriorityClasses() registry.Declaration {
	type T = *schedulingv1.PriorityClass
	return registry.Kind[T]{
		GroupVersion: schedulingv1.SchemeGroupVersion, Plural: "priorityclasses", ShortNames: []string{"pc"},
		Default:       func(class T) { fill.Nil(&class.PreemptionPolicy, corev1.PreemptLowerPriority) },
		NewGeneration: func(T, T) bool { return false },
		ValidateCreate: func(root *check.Field, class T) {
			system, value := strings.HasPrefix(class.Name, "system-"), systemPriority(class.Name)
			root.At("metadata.name").ForbidIf(system && (value == 0 || class.Value != value || class.GlobalDefault),
				"priority class names with 'system-' prefix are reserved for system use only")
			root.At("value").ForbidIf(!system && class.Value > highestUserPriority, "maximum allowed value of a user defined priority is 1000000000")
			podspec.ValidatePreemptionPolicy(root.At("preemptionPolicy"), class.PreemptionPolicy)
		},
		ValidateUpdate: func(root *check.Field, class, old T) {
			root.At("value").ForbidIf(class.Value != old.Value, "may not be changed in an update.")
			root.At("preemptionPolicy").Immutable(class.PreemptionPolicy, old.PreemptionPolicy)
		},
		Columns: []registry.Column[T]{
			registry.Number("Value", func(class T) int32 { return class.Value }),
			registry.Bool("Global-Default", func(class T) bool { return class.GlobalDefault }),
			registry.Age[T](),
			registry.Text("PreemptionPolicy", func(class T) string { return cell.Optional(class.PreemptionPolicy, "") }),
		},
		Storages: func(_ *registry.Host, store *registry.Store[T]) map[string]rest.Storage {
			return map[string]rest.Storage{"": priorityClasses{store}}
		},
	}
}

// priorityClasses keeps the built-in classes from being deleted.
type priorityClasses struct {
	*registry.Store[*schedulingv1.PriorityClass]
}

func (p priorityClasses) Delete(ctx context.Context, name string, admit rest.ValidateObjectFunc, options *metav1.DeleteOptions) (runtime.Object, bool, error) {
	if systemPriority(name) != 0 {
		return nil, false, apierrors.NewForbidden(p.DefaultQualifiedResource, name, errors.New("this is a system priority class and cannot be deleted"))
	}
	return p.Store.Delete(ctx, name, admit, options)
}

// RuntimeClasses declares RuntimeClass.
func RuntimeClasses() registry.Declaration {
	type T = *nodev1.RuntimeClass
	return registry.Kind[T]{
		GroupVersion: nodev1.SchemeGroupVersion, Plural: "runtimeclasses", CreateOnUpdate: true, ResourceVersionRequired: true, AnyFinalizer: true,
		Validate: func(root *check.Field, class T) {
			root.At("handler").RequireFormat(class.Handler, check.DNSLabel)
			if class.Overhead != nil {
				podspec.ValidateOverhead(root.At("overhead"), class.Overhead.PodFixed)
			}
			if s := class.Scheduling; s != nil {
				root.At("scheduling.nodeSelector").Labels(s.NodeSelector)
				root.At("scheduling.tolerations").Tolerations(s.Tolerations)
				var seen check.Seen[corev1.Toleration]
				for f, t := range check.Each(root.At("scheduling.tolerations"), s.Tolerations) {
					seen.Unique(f, corev1.Toleration{Key: t.Key, Operator: t.Operator, Value: t.Value, Effect: t.Effect})
				}
			}
		},
		ValidateUpdate: func(root *check.Field, class, old T) { root.At("handler").Immutable(class.Handler, old.Handler) },
		Columns:        []registry.Column[T]{registry.Text("Handler", func(class T) string { return class.Handler }), registry.Age[T]()},
	}
}

// Migrations declares StorageVersionMigration.
func Migrations() registry.Declaration {
	type T = *storagemigrationv1.StorageVersionMigration
	return registry.Kind[T]{
		GroupVersion: storagemigrationv1.SchemeGroupVersion, Plural: "storageversionmigrations", ResourceVersionRequired: true,
		Needs: registry.ServedFrom(37, features.StorageVersionMigrator),
		Validate: func(root *check.Field, m T) {
			root.At("spec.resource.resource").RequireFormat(m.Spec.Resource.Resource, validation.IsDNS1035Label)
			root.At("spec.resource.group").EmptyOr(m.Spec.Resource.Group, check.DNSSubdomain)
		},
		ValidateUpdate: func(root *check.Field, m, old T) { root.At("spec").Immutable(m.Spec, old.Spec) },
		Spec:           registry.At(func(m T) *storagemigrationv1.StorageVersionMigrationSpec { return &m.Spec }),
		Status: &registry.Status[T]{
			At: registry.At(func(m T) *storagemigrationv1.StorageVersionMigrationStatus { return &m.Status }), ResetMetadata: true,
			Validate: func(root *check.Field, m, old T) {
				root.At("status.conditions").Conditions(m.Status.Conditions)
				for _, final := range []string{"Succeeded", "Failed"} {
					root.At("status.conditions").InvalidIf(meta.IsStatusConditionTrue(old.Status.Conditions, final) && !meta.IsStatusConditionTrue(m.Status.Conditions, final),
						m.Status.Conditions, "the "+final+" condition cannot be set to false once it is true")
				}
				if f, version := root.At("status.resourceVersion"), m.Status.ResourceVersion; old.Status.ResourceVersion != "" {
					f.Immutable(version, old.Status.ResourceVersion)
				} else if _, err := resourceversion.CompareResourceVersion(version, version); err != nil && version != "" {
					f.Invalid(version, err.Error())
				}
			},
		},
		Columns: []registry.Column[T]{
			registry.Text("Name", func(m T) string { return m.Name }),
			registry.Text("Resource", func(m T) string { return m.Spec.Resource.String() }),
			registry.Text("Status", func(m T) string {
				for _, state := range []string{"Failed", "Succeeded", "Running"} {
					if meta.IsStatusConditionTrue(m.Status.Conditions, state) {
						return state
					}
				}
				return "Unknown"
			}),
		},
	}
}
