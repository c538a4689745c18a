// Package csi declares the kinds of storage.k8s.io.
package csi

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/cell"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/internal/claimstate"
	"github.com/minicp-dev/minicp/internal/features"
)

// StorageClasses declares StorageClass.
func StorageClasses() registry.Declaration {
	type T = *storagev1.StorageClass
	return registry.Kind[T]{
		GroupVersion: storagev1.SchemeGroupVersion, Plural: "storageclasses", ShortNames: []string{"sc"}, ReturnDeleted: true,
		Default: func(class T) {
			fill.Nil(&class.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete)
			fill.Nil(&class.VolumeBindingMode, storagev1.VolumeBindingImmediate)
		},
		Validate: func(root *check.Field, class T) {
			root.At("provisioner").RequireFormat(strings.ToLower(class.Provisioner), check.LabelKey)
			validateParameters(root.At("parameters"), class.Parameters)
			if policy := ptr.Deref(class.ReclaimPolicy, ""); policy != "" {
				check.OneOf(root.At("reclaimPolicy"), policy, corev1.PersistentVolumeReclaimDelete, corev1.PersistentVolumeReclaimRetain)
			}
			check.NilOrOneOf(root.At("volumeBindingMode"), class.VolumeBindingMode, storagev1.VolumeBindingImmediate, storagev1.VolumeBindingWaitForFirstConsumer)
			validateTopologies(root.At("allowedTopologies"), class.AllowedTopologies)
		},
		ValidateUpdate: func(root *check.Field, class, old T) {
			immutable := func(name string, value, before any) {
				if features.Since(35) {
					root.At(name).Immutable(value, before)
				} else {
					root.At(name).ForbidIf(check.Differ(value, before), "updates to "+name+" are forbidden.")
				}
			}
			immutable("parameters", class.Parameters, old.Parameters)
			immutable("provisioner", class.Provisioner, old.Provisioner)
			immutable("reclaimPolicy", class.ReclaimPolicy, old.ReclaimPolicy)
			root.At("volumeBindingMode").Immutable(class.VolumeBindingMode, old.VolumeBindingMode)
		},
		Columns: []registry.Column[T]{
			registry.Text("Provisioner", func(class T) string { return class.Provisioner }),
			registry.Text("ReclaimPolicy", func(class T) string { return cell.Optional(class.ReclaimPolicy, "") }),
			registry.Text("VolumeBindingMode", func(class T) string { return cell.Optional(class.VolumeBindingMode, "") }),
			registry.Bool("AllowVolumeExpansion", func(class T) bool { return ptr.Deref(class.AllowVolumeExpansion, false) }).Typed("string"),
			registry.Age[T](),
		},
		Storages: func(_ *registry.Host, store *registry.Store[T]) map[string]rest.Storage {
			store.TableConvertor = classTable{store.TableConvertor}
			return nil
		},
	}
}

// classTable marks in a list the one class that new claims get. 1.34 marks each class that claims to be the default.
type classTable struct{ rest.TableConvertor }

func (c classTable) ConvertToTable(ctx context.Context, obj, options runtime.Object) (*metav1.Table, error) {
	table, err := c.TableConvertor.ConvertToTable(ctx, obj, options)
	if err != nil {
		return nil, err
	}
	classes := make([]*storagev1.StorageClass, len(table.Rows))
	for i, row := range table.Rows {
		classes[i] = row.Object.Object.(*storagev1.StorageClass)
	}
	var marked *string
	if _, isList := obj.(*storagev1.StorageClassList); isList {
		marked = claimstate.DefaultClass(classes)
	}
	for i, class := range classes {
		if !features.Since(35) {
			marked = claimstate.DefaultClass(classes[i : i+1])
		}
		if ptr.Deref(marked, "") == class.Name {
			table.Rows[i].Cells[0] = class.Name + " (default)"
		}
	}
	return table, nil
}

func validateParameters(f *check.Field, parameters map[string]string) {
	size := 0
	for key, value := range parameters {
		f.InvalidIf(key == "", key, "a key may not be empty")
		size += len(key) + len(value)
	}
	f.MaxLength(len(parameters), 512)
	f.MaxLength(size, 256<<10)
}

func validateTopologies(f *check.Field, terms []corev1.TopologySelectorTerm) {
	var seen check.Seen[string]
	seen.Repeated("map[]") // Kubernetes reports an empty term as a duplicate
	for f, term := range check.Each(f, terms) {
		required := map[string][]string{}
		for f, requirement := range check.Each(f.At("matchLabelExpressions"), term.MatchLabelExpressions) {
			f.At("key").Is(requirement.Key, check.LabelKey)
			f.At("values").RequireIf(len(requirement.Values) == 0, "")
			var values check.Seen[string]
			for f, value := range check.Each(f.At("values"), requirement.Values) {
				values.Unique(f, *value)
			}
			if _, twice := required[requirement.Key]; twice {
				f.At("key").Duplicate(requirement.Key)
			}
			required[requirement.Key] = slices.Sorted(slices.Values(requirement.Values))
		}
		seen.Unique(f.At("matchLabelExpressions"), fmt.Sprintf("%q", required))
	}
}

// AttributesClasses declares VolumeAttributesClass.
func AttributesClasses() registry.Declaration {
	type T = *storagev1.VolumeAttributesClass
	return registry.Kind[T]{
		GroupVersion: storagev1.SchemeGroupVersion, Plural: "volumeattributesclasses", ShortNames: []string{"vac"}, ReturnDeleted: true,
		Validate: func(root *check.Field, class T) {
			root.At("driverName").RequireFormat(strings.ToLower(class.DriverName), check.LabelKey)
			root.At("parameters").RequireIf(len(class.Parameters) == 0, "must contain at least one key/value pair")
			validateParameters(root.At("parameters"), class.Parameters)
		},
		ValidateUpdate: func(root *check.Field, class, old T) {
			root.At("driverName").ForbidIf(class.DriverName != old.DriverName, "updates to driverName are forbidden.")
			root.At("parameters").ForbidIf(!maps.Equal(class.Parameters, old.Parameters), "updates to parameters are forbidden.")
		},
		Columns: []registry.Column[T]{registry.Text("DriverName", func(class T) string { return class.DriverName }), registry.Age[T]()},
	}
}

// Capacities declares CSIStorageCapacity.
func Capacities() registry.Declaration {
	type T = *storagev1.CSIStorageCapacity
	return registry.Kind[T]{
		GroupVersion: storagev1.SchemeGroupVersion, Plural: "csistoragecapacities", Namespaced: true, ResourceVersionRequired: true,
		Validate: func(root *check.Field, c T) {
			root.At("nodeTopology").Selector(c.NodeTopology)
			root.At("storageClassName").Is(c.StorageClassName, check.DNSSubdomain)
			root.At("capacity").NonNegativeQuantity(ptr.Deref(c.Capacity, resource.Quantity{}))
		},
		ValidateUpdate: func(root *check.Field, c, old T) {
			root.At("nodeTopology").Immutable(c.NodeTopology, old.NodeTopology)
			root.At("storageClassName").Immutable(c.StorageClassName, old.StorageClassName)
		},
	}
}
