package device

import (
	"cmp"

	v1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/cell"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
)

// Claims declares ResourceClaim.
func Claims() registry.Declaration {
	type T = *v1.ResourceClaim
	return registry.Kind[T]{
		GroupVersion: v1.SchemeGroupVersion, Plural: "resourceclaims", Namespaced: true, ReturnDeleted: true,
		Default: func(claim T) { defaultClaim(&claim.Spec) }, Prune: func(claim T) { pruneClaim(&claim.Spec) },
		ValidateCreate: func(root *check.Field, claim T) { validateClaim(root.At("spec"), &claim.Spec) },
		ValidateUpdate: func(root *check.Field, claim, old T) { root.At("spec").Immutable(claim.Spec, old.Spec) },
		Spec:           registry.At(func(claim T) *v1.ResourceClaimSpec { return &claim.Spec }),
		Status: &registry.Status[T]{
			At: registry.At(func(claim T) *v1.ResourceClaimStatus { return &claim.Status }), ResetMetadata: true,
			Validate: func(root *check.Field, claim, old T) {
				generated(root.At("status"), &claim.Status, v1.Validate_ResourceClaimStatus)
				root.At("status.reservedFor").ForbidIf(len(claim.Status.ReservedFor) > 0 && claim.Status.Allocation == nil, "needs an allocation")
				if claim.Status.Allocation != nil && old.Status.Allocation != nil {
					root.At("status.allocation").Immutable(claim.Status.Allocation, old.Status.Allocation)
				}
			},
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
		Default: func(t T) { defaultClaim(&t.Spec.Spec) }, Prune: func(t T) { pruneClaim(&t.Spec.Spec) },
		ValidateCreate: func(root *check.Field, t T) {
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

// pruneClaim drops what DRADerivedAttributes adds.
func pruneClaim(spec *v1.ResourceClaimSpec) {
	for _, request := range spec.Devices.Requests {
		if request.Exactly != nil {
			request.Exactly.DerivedAttributes = nil
		}
		for i := range request.FirstAvailable {
			request.FirstAvailable[i].DerivedAttributes = nil
		}
	}
}

func validateClaim(f *check.Field, spec *v1.ResourceClaimSpec) {
	generated(f, spec, v1.Validate_ResourceClaimSpec)
	for f, request := range check.Each(f.At("devices.requests"), spec.Devices.Requests) {
		const detail = "exactly one of `exactly` or `firstAvailable` is required"
		f.At("name").RequireFormat(request.Name, check.DNSLabel)
		f.RequireIf(request.Exactly == nil && len(request.FirstAvailable) == 0, detail)
		f.InvalidIf(request.Exactly != nil && len(request.FirstAvailable) > 0, field.OmitValueType{}, detail)
		if r := request.Exactly; r != nil {
			f.At("exactly.deviceClassName").RequireFormat(r.DeviceClassName, check.DNSSubdomain)
			validateAmount(f.At("exactly"), r.AllocationMode, r.Count, r.Selectors)
		}
		for f, r := range check.Each(f.At("firstAvailable"), request.FirstAvailable) {
			f.At("name").RequireFormat(r.Name, check.DNSLabel)
			validateAmount(f, r.AllocationMode, r.Count, r.Selectors)
		}
	}
}

func validateAmount(f *check.Field, mode v1.DeviceAllocationMode, count int64, selectors []v1.DeviceSelector) {
	f.At("count").InvalidIf(count < 0 || count > 0 && mode == v1.DeviceAllocationModeAll, count, "must be positive, and left out when allocationMode is All")
	validateSelectors(f.At("selectors"), selectors)
}

func validateSelectors(f *check.Field, selectors []v1.DeviceSelector) {
	for f, selector := range check.Each(f, selectors) {
		if f.At("cel").RequireIf(selector.CEL == nil, "") && f.At("cel.expression").Require(selector.CEL.Expression) {
			f.At("cel.expression").MaxLength(len(selector.CEL.Expression), v1.CELSelectorExpressionMaxLength)
		}
	}
}
