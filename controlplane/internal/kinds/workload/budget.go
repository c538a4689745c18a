package workload

import (
	"cmp"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
)

// DisruptionBudgets declares PodDisruptionBudget.
func DisruptionBudgets() registry.Declaration {
	type T = *policyv1.PodDisruptionBudget
	spec := registry.At(func(pdb T) *policyv1.PodDisruptionBudgetSpec { return &pdb.Spec })
	bound := func(value *intstr.IntOrString) string { return cmp.Or(value, new(intstr.FromString("N/A"))).String() }
	return registry.Kind[T]{
		GroupVersion: policyv1.SchemeGroupVersion, Plural: "poddisruptionbudgets", ShortNames: []string{"pdb"}, Namespaced: true,
		Name: check.PathSegmentName, AnyFinalizer: true, ResourceVersionRequired: true,
		Validate: func(root *check.Field, pdb T) {
			f := root.At("spec")
			f.InvalidIf(pdb.Spec.MinAvailable != nil && pdb.Spec.MaxUnavailable != nil, pdb.Spec, "minAvailable and maxUnavailable cannot be both set")
			f.At("minAvailable").CountOrPercentUpTo100(pdb.Spec.MinAvailable)
			f.At("maxUnavailable").CountOrPercentUpTo100(pdb.Spec.MaxUnavailable)
			f.At("selector").Selector(pdb.Spec.Selector)
			check.NilOrOneOf(f.At("unhealthyPodEvictionPolicy"), pdb.Spec.UnhealthyPodEvictionPolicy, policyv1.AlwaysAllow, policyv1.IfHealthyBudget)
		},
		Spec: spec, NewGeneration: spec.Changed,
		Status: &registry.Status[T]{
			At: registry.At(func(pdb T) *policyv1.PodDisruptionBudgetStatus { return &pdb.Status }),
			Validate: func(root *check.Field, pdb, _ T) {
				f, s := root.At("status"), &pdb.Status
				f.At("conditions").Conditions(s.Conditions)
				for _, c := range []count{
					{"disruptionsAllowed", s.DisruptionsAllowed}, {"currentHealthy", s.CurrentHealthy},
					{"desiredHealthy", s.DesiredHealthy}, {"expectedPods", s.ExpectedPods},
				} {
					check.NonNegative(f.At(c.name), c.n)
				}
			},
		},
		Columns: []registry.Column[T]{
			registry.Text("Min Available", func(pdb T) string { return bound(pdb.Spec.MinAvailable) }),
			registry.Text("Max Unavailable", func(pdb T) string { return bound(pdb.Spec.MaxUnavailable) }),
			registry.Number("Allowed Disruptions", func(pdb T) int32 { return pdb.Status.DisruptionsAllowed }),
			registry.Age[T](),
		},
	}
}
