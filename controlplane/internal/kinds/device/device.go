// Package device declares the kinds of dynamic resource allocation. Most of their
// rules are those that k8s.io/api generates from the types.
package device

import (
	"context"
	"strings"

	v1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/operation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
)

// generated runs a validator from k8s.io/api on a value as if it were new.
func generated[V any](f *check.Field, value *V, validate func(context.Context, operation.Operation, *field.Path, *V, *V) field.ErrorList) {
	f.Add(validate(context.Background(), operation.Operation{Type: operation.Create, Options: map[string]bool{"DRAPartitionableDevicesType": false}}, f.Path(), value, nil)...)
}

// Classes declares DeviceClass.
func Classes() registry.Declaration {
	type T = *v1.DeviceClass
	return registry.Kind[T]{
		GroupVersion: v1.SchemeGroupVersion, Plural: "deviceclasses", ReturnDeleted: true,
		Validate: func(root *check.Field, class T) {
			generated(root.At("spec"), &class.Spec, v1.Validate_DeviceClassSpec)
			validateSelectors(root.At("spec.selectors"), class.Spec.Selectors)
		},
		NewGeneration: func(class, old T) bool { return check.Differ(class.Spec, old.Spec) },
		Columns:       []registry.Column[T]{registry.Age[T]()},
	}
}

// Slices declares ResourceSlice.
func Slices() registry.Declaration {
	type T = *v1.ResourceSlice
	node, driver := func(s T) string { return ptr.Deref(s.Spec.NodeName, "") }, func(s T) string { return s.Spec.Driver }
	pool := func(s T) string { return s.Spec.Pool.Name }
	return registry.Kind[T]{
		GroupVersion: v1.SchemeGroupVersion, Plural: "resourceslices", ReturnDeleted: true,
		Prune: pruneSlice, Validate: validateSlice,
		PrepareCreate: setTaintTimes, PrepareUpdate: func(request registry.Request, s, _ T) { setTaintTimes(request, s) },
		ValidateUpdate: func(root *check.Field, s, old T) {
			root.At("spec.pool.name").Immutable(pool(s), pool(old))
			root.At("spec.driver").Immutable(driver(s), driver(old))
			root.At("spec.nodeName").Immutable(s.Spec.NodeName, old.Spec.NodeName)
		},
		NewGeneration: func(s, old T) bool { return check.Differ(s.Spec, old.Spec) },
		Fields:        map[string]func(T) string{"spec.nodeName": node, "spec.driver": driver, "spec.pool.name": pool},
		Columns:       []registry.Column[T]{registry.Text("Node", node), registry.Text("Driver", driver), registry.Text("Pool", pool), registry.Age[T]()},
	}
}

func setTaintTimes(request registry.Request, slice *v1.ResourceSlice) {
	for _, device := range slice.Spec.Devices {
		for i := range device.Taints {
			fill.Nil(&device.Taints[i].TimeAdded, metav1.NewTime(request.Host.Now()))
		}
	}
}

func pruneSlice(slice *v1.ResourceSlice) {
	slice.Spec.PartitionTypeAttribute = nil // DRAPartitionableDevicesType
	slice.Spec.SkipNodeOperations = nil     // DRAOptionalNodeOperations
	for i := range slice.Spec.Devices {
		device := &slice.Spec.Devices[i]
		device.NodeAllocatableResources = nil // DRANodeAllocatableResources
		for j := range device.ConsumesCounters {
			device.ConsumesCounters[j].CompatibilityGroups = nil // DRADeviceCompatibilityGroups
		}
		for name, a := range device.Attributes { // DRAListTypeAttributes
			device.Attributes[name] = v1.DeviceAttribute{IntValue: a.IntValue, BoolValue: a.BoolValue, StringValue: a.StringValue, VersionValue: a.VersionValue}
		}
	}
}

func validateSlice(root *check.Field, slice *v1.ResourceSlice) {
	f, spec := root.At("spec"), &slice.Spec
	generated(f, spec, v1.Validate_ResourceSliceSpec)
	f.At("driver").DriverName(spec.Driver)
	if f.At("pool.name").Require(spec.Pool.Name) {
		for part := range strings.SplitSeq(spec.Pool.Name, "/") {
			f.At("pool.name").Is(part, check.DNSSubdomain)
		}
	}
	check.NonNegative(f.At("pool.generation"), spec.Pool.Generation)
	check.Positive(f.At("pool.resourceSliceCount"), spec.Pool.ResourceSliceCount)
	f.At("nodeName").NilOr(spec.NodeName, check.DNSSubdomain)
	f.At("nodeSelector").NodeSelector(spec.NodeSelector)
	const detail = "exactly one of `nodeName`, `nodeSelector`, `allNodes`, `perDeviceNodeSelection` is required"
	n := check.Count(spec.NodeName != nil, spec.NodeSelector != nil, ptr.Deref(spec.AllNodes, false), ptr.Deref(spec.PerDeviceNodeSelection, false))
	f.RequireIf(n == 0, detail)
	f.InvalidIf(n > 1, field.OmitValueType{}, detail)
	f.At("devices").MaxItems(len(spec.Devices), v1.ResourceSliceMaxDevices)
	var names check.Seen[string]
	for f, device := range check.Each(f.At("devices"), spec.Devices) {
		f.At("name").RequireFormat(device.Name, check.DNSLabel)
		names.Unique(f.At("name"), device.Name)
	}
}

// TaintRules declares DeviceTaintRule.
func TaintRules() registry.Declaration {
	type T = *v1.DeviceTaintRule
	spec := registry.At(func(rule T) *v1.DeviceTaintRuleSpec { return &rule.Spec })
	stamp := func(request registry.Request, rule T) {
		fill.Nil(&rule.Spec.Taint.TimeAdded, metav1.NewTime(request.Host.Now()))
	}
	return registry.Kind[T]{
		GroupVersion: v1.SchemeGroupVersion, Plural: "devicetaintrules", ReturnDeleted: true,
		PrepareCreate: stamp, PrepareUpdate: func(request registry.Request, rule, _ T) { stamp(request, rule) },
		Validate: func(root *check.Field, rule T) {
			generated(root.At("spec"), &rule.Spec, v1.Validate_DeviceTaintRuleSpec)
			root.At("spec.taint.key").Is(rule.Spec.Taint.Key, check.LabelKey)
			root.At("spec.taint.value").Is(rule.Spec.Taint.Value, check.LabelValue)
		},
		Spec: spec, NewGeneration: spec.Changed,
		Status: &registry.Status[T]{
			At: registry.At(func(rule T) *v1.DeviceTaintRuleStatus { return &rule.Status }), ResetMetadata: true,
			Validate: func(root *check.Field, rule, _ T) { root.At("status.conditions").Conditions(rule.Status.Conditions) },
		},
		Columns: []registry.Column[T]{
			registry.Text("Key", func(rule T) string { return rule.Spec.Taint.Key }),
			registry.Text("Value", func(rule T) string { return rule.Spec.Taint.Value }),
			registry.Text("Effect", func(rule T) string { return string(rule.Spec.Taint.Effect) }),
			registry.Age[T](),
		},
	}
}
