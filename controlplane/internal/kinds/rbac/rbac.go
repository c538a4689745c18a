// Package rbac declares roles and their bindings.
package rbac

import (
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
)

// declare adds what the four kinds have in common.
func declare[T registry.Object](kind registry.Kind[T]) registry.Declaration {
	kind.GroupVersion, kind.Name, kind.CreateOnUpdate = rbacv1.SchemeGroupVersion, check.PathSegmentName, true
	return kind
}

// Roles declares Role.
func Roles() registry.Declaration {
	return declare(registry.Kind[*rbacv1.Role]{
		Plural: "roles", Namespaced: true,
		Validate: func(root *check.Field, role *rbacv1.Role) { validateRules(root, role.Rules, true) },
	})
}

// ClusterRoles declares ClusterRole.
func ClusterRoles() registry.Declaration {
	return declare(registry.Kind[*rbacv1.ClusterRole]{
		Plural: "clusterroles",
		Validate: func(root *check.Field, role *rbacv1.ClusterRole) {
			validateRules(root, role.Rules, false)
			if rule := role.AggregationRule; rule != nil {
				f := root.At("aggregationRule.clusterRoleSelectors")
				f.RequireIf(len(rule.ClusterRoleSelectors) == 0, "an aggregation rule needs a selector")
				for f, selector := range check.Each(f, rule.ClusterRoleSelectors) {
					f.Selector(selector)
					_, err := metav1.LabelSelectorAsSelector(selector)
					f.InvalidIf(err != nil, selector, "invalid label selector")
				}
			}
		},
	})
}

func validateRules(root *check.Field, rules []rbacv1.PolicyRule, namespaced bool) {
	for f, rule := range check.Each(root.At("rules"), rules) {
		f.At("verbs").RequireIf(len(rule.Verbs) == 0, "verbs must contain at least one value")
		if urls := rule.NonResourceURLs; len(urls) > 0 {
			f.At("nonResourceURLs").InvalidIf(namespaced, urls, "namespaced rules cannot apply to non-resource URLs")
			f.At("nonResourceURLs").InvalidIf(len(rule.APIGroups)+len(rule.Resources)+len(rule.ResourceNames) > 0, urls,
				"rules cannot apply to both regular resources and non-resource URLs")
			continue
		}
		f.At("apiGroups").RequireIf(len(rule.APIGroups) == 0, "resource rules must supply at least one api group")
		f.At("resources").RequireIf(len(rule.Resources) == 0, "resource rules must supply at least one resource")
	}
}

// RoleBindings declares RoleBinding.
func RoleBindings() registry.Declaration {
	return bindings("rolebindings", true, func(b *rbacv1.RoleBinding) (*rbacv1.RoleRef, []rbacv1.Subject) { return &b.RoleRef, b.Subjects })
}

// ClusterRoleBindings declares ClusterRoleBinding.
func ClusterRoleBindings() registry.Declaration {
	return bindings("clusterrolebindings", false, func(b *rbacv1.ClusterRoleBinding) (*rbacv1.RoleRef, []rbacv1.Subject) { return &b.RoleRef, b.Subjects })
}

func bindings[T registry.Object](plural string, namespaced bool, parts func(T) (*rbacv1.RoleRef, []rbacv1.Subject)) registry.Declaration {
	role := func(binding T) *rbacv1.RoleRef { ref, _ := parts(binding); return ref }
	subjectColumn := func(title, kind string) registry.Column[T] {
		return registry.Text(title, func(binding T) string {
			var names []string
			_, subjects := parts(binding)
			for _, subject := range subjects {
				if subject.Kind == kind && kind == rbacv1.ServiceAccountKind {
					names = append(names, subject.Namespace+"/"+subject.Name)
				} else if subject.Kind == kind {
					names = append(names, subject.Name)
				}
			}
			return strings.Join(names, ", ")
		}).Wide()
	}
	return declare(registry.Kind[T]{
		Plural: plural, Namespaced: namespaced,
		Default: func(binding T) {
			ref, subjects := parts(binding)
			fill.Zero(&ref.APIGroup, rbacv1.GroupName)
			for i, subject := range subjects {
				if subject.Kind == rbacv1.UserKind || subject.Kind == rbacv1.GroupKind {
					fill.Zero(&subjects[i].APIGroup, rbacv1.GroupName)
				}
			}
		},
		Validate: func(root *check.Field, binding T) {
			ref, subjects := parts(binding)
			validateBinding(root, ref, subjects, namespaced)
		},
		ValidateUpdate: func(root *check.Field, binding, old T) {
			root.At("roleRef").InvalidIf(*role(binding) != *role(old), role(binding), "cannot change roleRef")
		},
		Columns: []registry.Column[T]{
			registry.Text("Role", func(binding T) string { return role(binding).Kind + "/" + role(binding).Name }),
			registry.Age[T](),
			subjectColumn("Users", rbacv1.UserKind), subjectColumn("Groups", rbacv1.GroupKind), subjectColumn("ServiceAccounts", rbacv1.ServiceAccountKind),
		},
	})
}

func validateBinding(root *check.Field, ref *rbacv1.RoleRef, subjects []rbacv1.Subject, namespaced bool) {
	check.OneOf(root.At("roleRef.apiGroup"), ref.APIGroup, rbacv1.GroupName)
	check.OneOf(root.At("roleRef.kind"), ref.Kind, []string{"Role", "ClusterRole"}[check.Count(!namespaced):]...)
	root.At("roleRef.name").RequireFormat(ref.Name, content.IsPathSegmentName)
	for f, subject := range check.Each(root.At("subjects"), subjects) {
		f.At("name").Require(subject.Name)
		if subject.Kind == rbacv1.ServiceAccountKind {
			f.At("name").EmptyOr(subject.Name, check.DNSSubdomain)
			check.OneOf(f.At("apiGroup"), subject.APIGroup, "")
			f.At("namespace").RequireIf(!namespaced && subject.Namespace == "", "")
		} else if check.OneOf(f.At("kind"), subject.Kind, rbacv1.ServiceAccountKind, rbacv1.UserKind, rbacv1.GroupKind) {
			check.OneOf(f.At("apiGroup"), subject.APIGroup, rbacv1.GroupName)
		}
	}
}
