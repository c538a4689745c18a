package device

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	v1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/cell"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/internal/features"
)

// Claims declares ResourceClaim.
func Claims() registry.Declaration {
	type T = *v1.ResourceClaim
	return registry.Kind[T]{
		GroupVersion: v1.SchemeGroupVersion, Plural: "resourceclaims", Namespaced: true, ReturnDeleted: true,
		Default: func(claim T) { defaultClaim(&claim.Spec) }, Gated: gatedInClaim,
		ValidateCreate: func(root *check.Field, claim T) { validateClaim(root.At("spec"), &claim.Spec) },
		ValidateUpdate: func(root *check.Field, claim, old T) { root.At("spec").Immutable(claim.Spec, old.Spec) },
		Spec:           registry.At(func(claim T) *v1.ResourceClaimSpec { return &claim.Spec }),
		Status: &registry.Status[T]{
			At: registry.At(func(claim T) *v1.ResourceClaimStatus { return &claim.Status }), ResetMetadata: true, NoTable: true,
			Prepare: prepareClaimStatus, Validate: validateClaimStatus,
		},
		Columns: []registry.Column[T]{registry.Text("State", claimState), registry.Age[T]()},
	}
}

func claimState(claim *v1.ResourceClaim) string {
	var states []string
	for i, holds := range []bool{claim.DeletionTimestamp != nil, claim.Status.Allocation != nil, len(claim.Status.ReservedFor) > 0} {
		if holds {
			states = append(states, []string{"deleted", "allocated", "reserved"}[i])
		}
	}
	return cmp.Or(cell.Join(states), "pending")
}

// ClaimTemplates declares ResourceClaimTemplate.
func ClaimTemplates() registry.Declaration {
	type T = *v1.ResourceClaimTemplate
	return registry.Kind[T]{
		GroupVersion: v1.SchemeGroupVersion, Plural: "resourceclaimtemplates", Namespaced: true, ReturnDeleted: true,
		Default: func(t T) { defaultClaim(&t.Spec.Spec) }, Gated: gatedInClaim,
		Validate: func(root *check.Field, t T) {
			root.At("spec.metadata").TemplateMetadata(&t.Spec.ObjectMeta)
			validateClaim(root.At("spec.spec"), &t.Spec.Spec)
		},
		ValidateUpdate: func(root *check.Field, t, old T) { root.At("spec").Immutable(t.Spec, old.Spec) },
		Columns:        []registry.Column[T]{registry.Age[T]()},
	}
}

func defaultClaim(spec *v1.ResourceClaimSpec) {
	amount := func(mode *v1.DeviceAllocationMode, count *int64, tolerations []v1.DeviceToleration) {
		if fill.Zero(mode, v1.DeviceAllocationModeExactCount); *mode == v1.DeviceAllocationModeExactCount {
			fill.Zero(count, 1)
		}
		for i := range tolerations {
			fill.Zero(&tolerations[i].Operator, v1.DeviceTolerationOpEqual)
		}
	}
	for _, request := range spec.Devices.Requests {
		if r := request.Exactly; r != nil {
			amount(&r.AllocationMode, &r.Count, r.Tolerations)
		}
		for i := range request.FirstAvailable {
			r := &request.FirstAvailable[i]
			amount(&r.AllocationMode, &r.Count, r.Tolerations)
		}
	}
}

func validateClaim(f *check.Field, spec *v1.ResourceClaimSpec) {
	if features.Since(36) && !features.Enabled(features.DeclarativeValidationBeta) {
		// Only the declarative rules look at a distinctAttribute that has a matchAttribute beside it.
		spec = spec.DeepCopy()
		for i, constraint := range spec.Devices.Constraints {
			if constraint.MatchAttribute != nil {
				spec.Devices.Constraints[i].DistinctAttribute = nil
			}
		}
	}
	generated(f, spec, v1.Validate_ResourceClaimSpec)
	for f, request := range check.Each(f.At("devices.requests"), spec.Devices.Requests) {
		const detail = "exactly one of `exactly` or `firstAvailable` is required"
		f.At("name").Is(request.Name, check.DNSLabel)
		switch r := request.Exactly; {
		case r == nil && len(request.FirstAvailable) == 0:
			f.Required(detail)
		case r != nil && len(request.FirstAvailable) > 0:
			f.Invalid(field.OmitValueType{}, detail)
		case r != nil:
			f.At("exactly.deviceClassName").RequireFormat(r.DeviceClassName, check.DNSSubdomain)
			validateRequest(f.At("exactly"), r.AllocationMode, r.Count, r.Selectors, r.Tolerations)
		default:
			for f, r := range check.Each(f.At("firstAvailable"), request.FirstAvailable) {
				f.At("name").Is(r.Name, check.DNSLabel)
				validateRequest(f, r.AllocationMode, r.Count, r.Selectors, r.Tolerations)
			}
		}
	}
	for f, constraint := range check.Each(f.At("devices.constraints"), spec.Devices.Constraints) {
		validateRequestNames(f.At("requests"), constraint.Requests, spec)
		f.RequireIf(constraint.MatchAttribute == nil && constraint.DistinctAttribute == nil, "one of `matchAttribute` or `distinctAttribute` is required")
	}
	for f, config := range check.Each(f.At("devices.config"), spec.Devices.Config) {
		validateRequestNames(f.At("requests"), config.Requests, spec)
		validateConfig(f, config.DeviceConfiguration)
	}
}

func validateRequest(f *check.Field, mode v1.DeviceAllocationMode, count int64, selectors []v1.DeviceSelector, tolerations []v1.DeviceToleration) {
	f.At("count").InvalidIf(count < 0 || count > 0 && mode == v1.DeviceAllocationModeAll, count, "must be positive, and left out when allocationMode is All")
	validateSelectors(f.At("selectors"), selectors)
	validateTolerations(f.At("tolerations"), tolerations)
}

func validateTolerations(f *check.Field, tolerations []v1.DeviceToleration) {
	for f, t := range check.Each(f, tolerations) {
		f.At("value").InvalidIf(t.Operator == v1.DeviceTolerationOpExists && t.Value != "", t.Value, "must be empty for operator `Exists`")
		f.At("value").Is(t.Value, check.LabelValue)
		if t.Effect == v1.DeviceTaintEffectNone && !features.Since(35) {
			check.OneOf(f.At("effect"), t.Effect, v1.DeviceTaintEffectNoExecute, v1.DeviceTaintEffectNoSchedule)
		}
	}
}

func validateRequestNames(f *check.Field, names []string, spec *v1.ResourceClaimSpec) {
	for f, name := range check.Each(f, names) {
		validateRequestName(f, *name, spec)
	}
}

// validateRequestName checks a reference to REQUEST or REQUEST/SUBREQUEST.
func validateRequestName(f *check.Field, name string, spec *v1.ResourceClaimSpec) {
	parent, sub, hasSub := strings.Cut(name, "/")
	f.InvalidIf(!slices.ContainsFunc(spec.Devices.Requests, func(request v1.DeviceRequest) bool {
		return request.Name == parent && (!hasSub || slices.ContainsFunc(request.FirstAvailable, func(r v1.DeviceSubRequest) bool { return r.Name == sub }))
	}), name, "must be the name of a request in the claim, or of a request and a subrequest separated by '/'")
}

func validateConfig(f *check.Field, config v1.DeviceConfiguration) {
	if f = f.At("opaque"); f.RequireIf(config.Opaque == nil, "") && f.At("parameters").RequireIf(len(config.Opaque.Parameters.Raw) == 0, "") {
		validateJSONObject(f.At("parameters"), config.Opaque.Parameters.Raw, v1.OpaqueParametersMaxLength)
	}
}

func validateJSONObject(f *check.Field, data []byte, maxLength int) {
	if f.MaxLength(len(data), maxLength) && json.Unmarshal(data, new(map[string]json.RawMessage)) != nil {
		f.Invalid("<value omitted>", "must be a valid JSON object")
	}
}
