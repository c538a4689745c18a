// Package aggregation fills each ClusterRole that has an aggregation rule with
// the rules of the roles that it selects.
package aggregation

import (
	"cmp"
	"slices"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

// New returns the ClusterRole aggregation controller.
func New(env component.Env) component.Runnable {
	roles := informer.CacheOf[*rbacv1.ClusterRole](env.Informers.Rbac().V1().ClusterRoles())
	aggregates := roles.Index("aggregates", func(role *rbacv1.ClusterRole) []string {
		if role.AggregationRule == nil {
			return nil
		}
		return []string{""}
	})
	r := reconcile.NewRunner(env, reconcile.Options{Workers: 1}, func(_ time.Time, name string) reconcile.Plan {
		return plan(roles.Get("", name), roles.List())
	})
	roles.OnChange(func(_, _ *rbacv1.ClusterRole) {
		for _, role := range aggregates("") {
			r.Add(role.Name)
		}
	})
	return r
}

func plan(role *rbacv1.ClusterRole, all []*rbacv1.ClusterRole) (p reconcile.Plan) {
	if role == nil || role.AggregationRule == nil {
		return p
	}
	slices.SortFunc(all, func(a, b *rbacv1.ClusterRole) int { return cmp.Compare(a.Name, b.Name) })
	var rules []rbacv1.PolicyRule
	for _, stored := range role.AggregationRule.ClusterRoleSelectors {
		selector := kube.Selector(&stored)
		for _, source := range all {
			if source.Name == role.Name || !selector.Matches(labels.Set(source.Labels)) {
				continue
			}
			for _, rule := range source.Rules {
				if !contains(rules, rule) {
					rules = append(rules, rule)
				}
			}
		}
	}
	// Ignore the order of the rules. Otherwise roles that aggregate each other would reorder them for ever.
	if len(rules) != len(role.Rules) || slices.ContainsFunc(rules, func(rule rbacv1.PolicyRule) bool { return !contains(role.Rules, rule) }) {
		next := *role
		next.Rules = rules
		p.Add(reconcile.Update(&next))
	}
	return p
}

func contains(rules []rbacv1.PolicyRule, a rbacv1.PolicyRule) bool {
	return slices.ContainsFunc(rules, func(b rbacv1.PolicyRule) bool {
		return slices.Equal(a.Resources, b.Resources) && slices.Equal(a.Verbs, b.Verbs) && slices.Equal(a.APIGroups, b.APIGroups) &&
			slices.Equal(a.ResourceNames, b.ResourceNames) && slices.Equal(a.NonResourceURLs, b.NonResourceURLs)
	})
}
