// Package device declares the kinds of dynamic resource allocation. Most of their
// rules are those that k8s.io/api generates from the types.
package device

import (
	"context"
	"time"

	v1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/operation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/internal/features"
)

// generated runs a validator from k8s.io/api on a value as if it were new.
func generated[V any](f *check.Field, value *V, validate func(context.Context, operation.Operation, *field.Path, *V, *V) field.ErrorList) {
	f.Add(validate(context.Background(), operation.Operation{Type: operation.Create, Options: map[string]bool{"DRAPartitionableDevicesType": features.Enabled(features.DRAPartitionableDevicesType)}}, f.Path(), value, nil)...)
}

// Classes declares DeviceClass.
func Classes() registry.Declaration {
	type T = *v1.DeviceClass
	return registry.Kind[T]{
		GroupVersion: v1.SchemeGroupVersion, Plural: "deviceclasses", ReturnDeleted: true, Gated: gatedInClass,
		Validate: func(root *check.Field, class T) {
			generated(root.At("spec"), &class.Spec, v1.Validate_DeviceClassSpec)
			validateSelectors(root.At("spec.selectors"), class.Spec.Selectors)
			for f, config := range check.Each(root.At("spec.config"), class.Spec.Config) {
				validateConfig(f, config.DeviceConfiguration)
			}
		},
		NewGeneration: func(class, old T) bool { return check.Differ(class.Spec, old.Spec) },
		Columns:       []registry.Column[T]{registry.Age[T]()},
	}
}

// TaintRules declares DeviceTaintRule.
func TaintRules() registry.Declaration {
	type T = *v1.DeviceTaintRule
	spec := registry.At(func(rule T) *v1.DeviceTaintRuleSpec { return &rule.Spec })
	return registry.Kind[T]{
		GroupVersion: v1.SchemeGroupVersion, Plural: "devicetaintrules", ReturnDeleted: true,
		Needs: registry.ServedFrom(37, features.DRADeviceTaintRules).ServedAnyway(),
		Default: func(rule T) {
			fill.Nil(&rule.Spec.Taint.TimeAdded, metav1.NewTime(time.Now().Truncate(time.Second).Add(defaulted)))
		},
		PrepareCreate: func(request registry.Request, rule T) { setTimeAdded(request, &rule.Spec.Taint, nil) },
		PrepareUpdate: func(request registry.Request, rule, old T) { setTimeAdded(request, &rule.Spec.Taint, &old.Spec.Taint) },
		Validate: func(root *check.Field, rule T) {
			generated(root.At("spec"), &rule.Spec, v1.Validate_DeviceTaintRuleSpec)
			validateTaint(root.At("spec.taint"), &rule.Spec.Taint)
			f, selector := root.At("spec.deviceSelector"), ptr.Deref(rule.Spec.DeviceSelector, v1.DeviceTaintSelector{})
			if selector.Driver != nil {
				f.At("driver").DriverName(*selector.Driver)
			}
			if selector.Pool != nil {
				validatePoolName(f.At("pool"), *selector.Pool)
			}
			f.At("device").NilOr(selector.Device, check.DNSLabel)
		},
		Spec: spec, NewGeneration: spec.Changed,
		Status: &registry.Status[T]{
			At: registry.At(func(rule T) *v1.DeviceTaintRuleStatus { return &rule.Status }), ResetMetadata: true, NoTable: true,
			Validate: func(root *check.Field, rule, _ T) {
				root.At("status.conditions").MaxItems(len(rule.Status.Conditions), v1.DeviceTaintRuleStatusMaxConditions)
				root.At("status.conditions").Conditions(rule.Status.Conditions)
			},
		},
		Columns: []registry.Column[T]{
			registry.Text("Key", func(rule T) string { return rule.Spec.Taint.Key }),
			registry.Text("Value", func(rule T) string { return rule.Spec.Taint.Value }),
			registry.Text("Effect", func(rule T) string { return string(rule.Spec.Taint.Effect) }),
			registry.Timed("TimeAdded", func(now time.Time, rule T) string {
				return registry.Since(now, ptr.Deref(rule.Spec.Taint.TimeAdded, metav1.Time{}).Time)
			}),
			registry.Age[T](),
		},
	}
}

// defaulted is the fraction of a second that marks a timeAdded as a default. Defaulting does not know the cluster's clock.
const defaulted = time.Nanosecond

// setTimeAdded dates a rule's taint by the cluster's clock, if it has no time of its own or its effect has changed.
func setTimeAdded(request registry.Request, taint, old *v1.DeviceTaint) {
	if taint.TimeAdded == nil || taint.TimeAdded.Nanosecond() == int(defaulted) || old != nil && old.Effect != taint.Effect && taint.TimeAdded.Equal(old.TimeAdded) {
		taint.TimeAdded = new(metav1.NewTime(request.Host.Now()).Rfc3339Copy())
	}
}
