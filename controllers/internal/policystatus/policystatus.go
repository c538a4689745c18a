// Package policystatus reports type errors in the status of ValidatingAdmissionPolicies.
package policystatus

import (
	"context"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	// TypeChecker checks a policy's expressions against the schemas of the kinds that it matches.

	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/health"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

// TypeChecker checks a policy's expressions against the schemas of the kinds that it matches.
type TypeChecker func(*admissionv1.ValidatingAdmissionPolicy) []admissionv1.ExpressionWarning

// New returns the controller, which checks each generation of a policy once.
func New(env component.Env, typeCheck TypeChecker) component.Runnable {
	policies := informer.CacheOf[*admissionv1.ValidatingAdmissionPolicy](env.Informers.Admissionregistration().V1().ValidatingAdmissionPolicies())
	r := reconcile.NewLiveRunner(env, reconcile.Options{Workers: 1}, func(ctx context.Context, key kube.Key) (p reconcile.Plan, _ error) {
		if policy := policies.Get("", key.Name); policy != nil && policy.Status.ObservedGeneration < policy.Generation {
			// The first check builds OpenAPI documents, which may take longer than the health check allows a sync.
			defer health.Pause(ctx)()
			next := *policy
			next.Status.ObservedGeneration, next.Status.TypeChecking = policy.Generation, &admissionv1.TypeChecking{ExpressionWarnings: typeCheck(policy)}
			if old := policy.Status.TypeChecking; old != nil && len(old.ExpressionWarnings) > 0 && len(next.Status.TypeChecking.ExpressionWarnings) == 0 {
				next.Status.TypeChecking = nil // Kubernetes drops the field with its last warning.
			}
			p.Add(reconcile.UpdateStatus(&next))
		}
		return p, nil
	})
	reconcile.For(r, policies)
	return r
}
