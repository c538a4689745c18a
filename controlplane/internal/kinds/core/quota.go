package core

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
)

// ResourceQuotas declares ResourceQuota.
func ResourceQuotas() registry.Declaration {
	type T = *corev1.ResourceQuota
	usage := func(limits bool) func(T) string {
		return func(quota T) string {
			var parts []string
			for _, name := range slices.Sorted(maps.Keys(quota.Status.Hard)) {
				if used, hard := quota.Status.Used[name], quota.Status.Hard[name]; strings.HasPrefix(string(name), "limits.") == limits {
					parts = append(parts, fmt.Sprintf("%s: %s/%s", name, &used, &hard))
				}
			}
			return strings.Join(parts, ", ")
		}
	}
	return registry.Kind[T]{
		GroupVersion: corev1.SchemeGroupVersion, Plural: "resourcequotas", ShortNames: []string{"quota"}, Namespaced: true,
		Default:  func(quota T) { fill.RoundUp(quota.Spec.Hard, quota.Status.Hard, quota.Status.Used) },
		Validate: validateQuota,
		ValidateUpdate: func(root *check.Field, quota, old T) {
			root.At("spec.scopes").Immutable(sets.List(sets.New(quota.Spec.Scopes...)), sets.List(sets.New(old.Spec.Scopes...)))
		},
		Spec: registry.At(func(quota T) *corev1.ResourceQuotaSpec { return &quota.Spec }),
		Status: &registry.Status[T]{
			At: registry.At(func(quota T) *corev1.ResourceQuotaStatus { return &quota.Status }),
			Validate: func(root *check.Field, quota, _ T) {
				validateQuotaList(root.At("status.hard"), quota.Status.Hard)
				validateQuotaList(root.At("status.used"), quota.Status.Used)
			},
		},
		Columns:       []registry.Column[T]{registry.Text("Request", usage(false)), registry.Text("Limit", usage(true)), registry.Age[T]()},
		ReturnDeleted: true,
	}
}

func validateQuotaList(f *check.Field, list corev1.ResourceList) {
	for name, quantity := range list {
		f := f.Key(string(name))
		f.ResourceName(name)
		f.InvalidIf(!strings.Contains(string(name), "/") && !check.QuotaResource(name), name, "must be a standard resource for quota")
		f.ResourceQuantity(name, quantity)
	}
}

func validateQuota(root *check.Field, quota *corev1.ResourceQuota) {
	f, spec := root.At("spec"), &quota.Spec
	validateQuotaList(f.At("hard"), spec.Hard)
	validateScopes(f.At("scopes"), f.At("scopes"), spec.Scopes, spec.Hard)
	if spec.ScopeSelector == nil {
		return
	}
	f = f.At("scopeSelector.matchExpressions")
	var scopes []corev1.ResourceQuotaScope
	for _, requirement := range spec.ScopeSelector.MatchExpressions {
		scopes = append(scopes, requirement.ScopeName)
		f.At("operator").InvalidIf(plainScope(requirement.ScopeName) && requirement.Operator != corev1.ScopeSelectorOpExists,
			requirement.Operator, "must be 'Exists' for the scope "+string(requirement.ScopeName))
		switch requirement.Operator {
		case corev1.ScopeSelectorOpIn, corev1.ScopeSelectorOpNotIn:
			f.At("values").RequireIf(len(requirement.Values) == 0, "In and NotIn need a value")
		case corev1.ScopeSelectorOpExists, corev1.ScopeSelectorOpDoesNotExist:
			f.At("values").InvalidIf(len(requirement.Values) > 0, requirement.Values, "Exists and DoesNotExist take no value")
		default:
			f.At("operator").Invalid(requirement.Operator, "not a valid selector operator")
		}
	}
	validateScopes(f, f.At("scopeName"), scopes, spec.Hard)
}

// plainScope tells whether a scope is one that has no values.
func plainScope(scope corev1.ResourceQuotaScope) bool {
	switch scope {
	case corev1.ResourceQuotaScopeTerminating, corev1.ResourceQuotaScopeNotTerminating, corev1.ResourceQuotaScopeBestEffort,
		corev1.ResourceQuotaScopeNotBestEffort, corev1.ResourceQuotaScopeCrossNamespacePodAffinity:
		return true
	}
	return false
}

func validateScopes(f, names *check.Field, scopes []corev1.ResourceQuotaScope, hard corev1.ResourceList) {
	for _, scope := range scopes {
		tracked := []corev1.ResourceName{
			corev1.ResourcePods, corev1.ResourceCPU, corev1.ResourceMemory,
			corev1.ResourceRequestsCPU, corev1.ResourceRequestsMemory, corev1.ResourceLimitsCPU, corev1.ResourceLimitsMemory,
		}
		switch {
		case scope == corev1.ResourceQuotaScopeBestEffort:
			tracked = tracked[:1]
		case scope == corev1.ResourceQuotaScopeVolumeAttributesClass:
			tracked = []corev1.ResourceName{corev1.ResourcePersistentVolumeClaims, corev1.ResourceRequestsStorage}
		case !plainScope(scope) && scope != corev1.ResourceQuotaScopePriorityClass:
			names.Invalid(scope, "unsupported scope")
			continue
		}
		for name := range hard {
			f.InvalidIf(check.QuotaResource(name) && !slices.Contains(tracked, name), scopes, "unsupported scope applied to resource")
		}
	}
	named := sets.New(scopes...)
	f.InvalidIf(named.HasAll(corev1.ResourceQuotaScopeBestEffort, corev1.ResourceQuotaScopeNotBestEffort) ||
		named.HasAll(corev1.ResourceQuotaScopeTerminating, corev1.ResourceQuotaScopeNotTerminating), scopes, "conflicting scopes")
}
