package device

import (
	"fmt"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	corev1 "k8s.io/api/core/v1"
	v1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/saturate"
)

// Slices declares ResourceSlice.
func Slices() registry.Declaration {
	type T = *v1.ResourceSlice
	node, driver := func(s T) string { return ptr.Deref(s.Spec.NodeName, "") }, func(s T) string { return s.Spec.Driver }
	pool := func(s T) string { return s.Spec.Pool.Name }
	return registry.Kind[T]{
		GroupVersion: v1.SchemeGroupVersion, Plural: "resourceslices", ReturnDeleted: true,
		OlderJSON: registry.OlderJSON{Before: 35, Edit: withNullDevices},
		Gated:     gatedInSlice, PruneLast: true, Validate: validateSlice,
		PrepareCreate: setTaintTimes, PrepareUpdate: func(request registry.Request, s, _ T) { setTaintTimes(request, s) },
		ValidateUpdate: func(root *check.Field, s, old T) {
			root.At("spec.pool.name").Immutable(pool(s), pool(old))
			root.At("spec.driver").Immutable(driver(s), driver(old))
			root.At("spec.nodeName").Immutable(s.Spec.NodeName, old.Spec.NodeName)
		},
		Warnings: func(s T) []string {
			if driver := s.Spec.Driver; driver != strings.ToLower(driver) && features.Since(35) {
				return []string{fmt.Sprintf("spec.driver: driver names should be lowercase; %q contains uppercase characters", driver)}
			}
			return nil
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

func validateSlice(root *check.Field, slice *v1.ResourceSlice) {
	f, spec := root.At("spec"), &slice.Spec
	generated(f, spec, v1.Validate_ResourceSliceSpec)
	f.At("driver").DriverName(spec.Driver)
	validatePoolName(f.At("pool.name"), spec.Pool.Name)
	check.NonNegative(f.At("pool.generation"), spec.Pool.Generation)
	check.Positive(f.At("pool.resourceSliceCount"), spec.Pool.ResourceSliceCount)
	validateNodeSelection(f, spec.NodeName, spec.NodeSelector, spec.AllNodes, spec.PerDeviceNodeSelection)
	if selector := spec.NodeSelector; selector != nil {
		f.At("nodeSelector.nodeSelectorTerms").InvalidIf(len(selector.NodeSelectorTerms) != 1, selector.NodeSelectorTerms, "must have exactly one node selector term")
	}
	f.InvalidIf(len(spec.Devices) > 0 && len(spec.SharedCounters) > 0, field.OmitValueType{}, "only one of `sharedCounters` or `devices` is allowed")
	maxDevices := v1.ResourceSliceMaxDevices
	if slices.ContainsFunc(spec.Devices, func(d v1.Device) bool { return len(d.Taints)+len(d.ConsumesCounters) > 0 }) {
		maxDevices = v1.ResourceSliceMaxDevicesWithAdvancedFeatures
	}
	f.At("devices").MaxItems(len(spec.Devices), maxDevices)
	for f, set := range check.Each(f.At("sharedCounters"), spec.SharedCounters) {
		f.At("counters").MaxItems(len(set.Counters), v1.ResourceSliceMaxCountersPerCounterSet)
	}
	var names check.Seen[string]
	for f, device := range check.Each(f.At("devices"), spec.Devices) {
		names.Unique(f, device.Name)
		validateDevice(f, device)
		if ptr.Deref(spec.PerDeviceNodeSelection, false) {
			validateNodeSelection(f, device.NodeName, device.NodeSelector, device.AllNodes, nil)
		} else {
			f.InvalidIf(device.NodeName != nil || device.NodeSelector != nil || device.AllNodes != nil, field.OmitValueType{},
				"`nodeName`, `nodeSelector` and `allNodes` can only be set if `perDeviceNodeSelection` is true")
		}
	}
}

func validatePoolName(f *check.Field, name string) {
	if f.Require(name) && f.MaxLength(len(name), v1.PoolNameMaxLength) {
		for segment := range strings.SplitSeq(name, "/") {
			f.Is(segment, check.DNSSubdomain)
		}
	}
}

// validateNodeSelection checks how a slice or a device says which nodes can use it.
func validateNodeSelection(f *check.Field, name *string, selector *corev1.NodeSelector, all, perDevice *bool) {
	const detail = "exactly one of `nodeName`, `nodeSelector`, `allNodes` and a slice's `perDeviceNodeSelection` is required"
	f.At("nodeName").NilOr(name, check.DNSSubdomain)
	f.At("nodeSelector").NodeSelector(selector)
	f.At("allNodes").InvalidIf(!ptr.Deref(all, true), false, "must be either unset or set to true")
	f.At("perDeviceNodeSelection").InvalidIf(!ptr.Deref(perDevice, true), false, "must be either unset or set to true")
	n := check.Count(ptr.Deref(name, "") != "", selector != nil, ptr.Deref(all, false), ptr.Deref(perDevice, false))
	f.RequireIf(n == 0, detail)
	f.InvalidIf(n > 1, field.OmitValueType{}, detail)
}

func validateDevice(f *check.Field, device *v1.Device) {
	f.At("name").Is(device.Name, check.DNSLabel)
	count := len(device.Attributes) + len(device.Capacity)
	f.InvalidIf(count > v1.ResourceSliceMaxAttributesAndCapacitiesPerDevice, count,
		fmt.Sprintf("the total number of attributes and capacities must not exceed %d", v1.ResourceSliceMaxAttributesAndCapacitiesPerDevice))
	for name, attribute := range device.Attributes {
		validateQualifiedName(f.At("attributes"), name)
		f := f.At("attributes").Key(string(name))
		f.At("string").MaxLength(len(ptr.Deref(attribute.StringValue, "")), v1.DeviceAttributeMaxValueLength)
		if text := attribute.VersionValue; text != nil {
			f.At("version").MaxLength(len(*text), v1.DeviceAttributeMaxValueLength)
			_, err := semver.Parse(*text)
			f.At("version").InvalidIf(err != nil, *text, "must be a string compatible with semver.org spec 2.0.0")
		}
	}
	for name, capacity := range device.Capacity {
		validateQualifiedName(f.At("capacity"), name)
		f := f.At("capacity").Key(string(name))
		if policy := capacity.RequestPolicy; policy != nil && ptr.Deref(device.AllowMultipleAllocations, false) {
			validateRequestPolicy(f.At("requestPolicy"), policy, capacity.Value)
		} else {
			f.At("requestPolicy").ForbidIf(policy != nil, "allowMultipleAllocations must be true")
		}
	}
	for f, consumed := range check.Each(f.At("consumesCounters"), device.ConsumesCounters) {
		f.At("counters").MaxItems(len(consumed.Counters), v1.ResourceSliceMaxCountersPerDeviceCounterConsumption)
	}
	f.At("taints").MaxItems(len(device.Taints), v1.DeviceTaintsMaxLength)
	for f, taint := range check.Each(f.At("taints"), device.Taints) {
		validateTaint(f, taint)
	}
	validateBindingConditions(f, device.BindingConditions, device.BindingFailureConditions)
}

// validateQualifiedName checks [DOMAIN/]IDENTIFIER. Kubernetes accepts any name that has more slashes.
func validateQualifiedName(f *check.Field, name v1.QualifiedName) {
	domain, id, qualified := strings.Cut(string(name), "/")
	if strings.Contains(id, "/") {
		return
	}
	if qualified {
		f.DriverName(domain)
	} else {
		id = domain
	}
	f.MaxLength(len(id), v1.DeviceMaxIDLength)
	f.RequireFormat(id, content.IsCIdentifier)
}

func validateTaint(f *check.Field, taint *v1.DeviceTaint) {
	f.At("key").Is(taint.Key, check.LabelKey)
	f.At("value").Is(taint.Value, check.LabelValue)
}

func validateBindingConditions(f *check.Field, conditions, failures []string) {
	validate := func(f *check.Field, list, other []string) {
		f.InvalidIf(len(list) == 0 && len(other) > 0, list, "bindingConditions and bindingFailureConditions must be set together")
		var seen check.Seen[string]
		for f, condition := range check.Each(f, list) {
			f.Is(*condition, check.LabelKey)
			seen.Unique(f, *condition)
		}
	}
	validate(f.At("bindingConditions"), conditions, failures)
	validate(f.At("bindingFailureConditions"), failures, conditions)
	for f, failure := range check.Each(f.At("bindingFailureConditions"), failures) {
		f.InvalidIf(slices.Contains(conditions, *failure), *failure, "bindingFailureConditions must not overlap with bindingConditions")
	}
}

func validateRequestPolicy(f *check.Field, policy *v1.CapacityRequestPolicy, capacity resource.Quantity) {
	switch values := policy.ValidValues; {
	case len(values) > 0 && policy.ValidRange != nil:
		f.Forbidden("only one of `validValues` or `validRange` is allowed")
	case len(values) == 0 && policy.ValidRange == nil:
	case !f.At("default").RequireIf(policy.Default == nil, "required when `validValues` or `validRange` is defined"):
	case policy.ValidRange != nil:
		validateRange(f.At("validRange"), policy.ValidRange, *policy.Default, capacity)
	default:
		f = f.At("validValues")
		const maxValues = 10
		if !f.MaxItems(len(values), maxValues) {
			values = nil
		}
		f.InvalidIf(!slices.ContainsFunc(values, policy.Default.Equal), policy.Default.String(), "must include the default")
		var seen check.Seen[string]
		for i, value := range values {
			seen.Unique(f.Index(i), value.String())
			f.Index(i).InvalidIf(value.Cmp(capacity) > 0 || i > 0 && value.Cmp(values[i-1]) < 0, value.String(), "must be in ascending order, and not exceed the capacity")
		}
	}
}

func validateRange(f *check.Field, r *v1.CapacityRequestPolicyRange, byDefault, capacity resource.Quantity) {
	if !f.At("min").RequireIf(r.Min == nil, "") {
		return
	}
	f.At("min").InvalidIf(r.Min.Sign() < 0 || r.Min.Cmp(capacity) > 0, r.Min.String(), "must be between 0 and the capacity")
	if r.Min.Sign() < 0 {
		return
	}
	f.At("default").InvalidIf(byDefault.Cmp(*r.Min) < 0 || r.Max != nil && byDefault.Cmp(*r.Max) > 0, byDefault.String(), "must be between min and max")
	if r.Max != nil {
		f.At("max").InvalidIf(r.Max.Cmp(*r.Min) < 0 || r.Max.Cmp(capacity) > 0, r.Max.String(), "must be between min and the capacity")
	}
	if r.Step == nil {
		return
	}
	value := saturate.Value
	if features.Enabled(features.DRAFractionalCapacityRange) && slices.ContainsFunc([]*resource.Quantity{r.Min, r.Max, r.Step}, fractional) {
		value = saturate.MilliValue
	}
	low, step := value(*r.Min), value(*r.Step)
	offStep := func(q *resource.Quantity) bool {
		return q != nil && q.Sign() >= 0 && (value(*q)-low)%step != 0
	}
	f.At("step").InvalidIf(step <= 0 || step > value(capacity)-low || offStep(&byDefault) || offStep(r.Max), r.Step.String(),
		"must be positive, fit between min and the capacity, and lead from min to both default and max")
}

func fractional(q *resource.Quantity) bool { return q != nil && saturate.MilliValue(*q)%1000 != 0 }
