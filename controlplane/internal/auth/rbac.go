// Package auth is authentication and authorization: client certificates, service account
// tokens, RBAC, the Node authorizer, and the review APIs.
package auth

import (
	"context"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/client-go/informers"

	"github.com/minicp-dev/minicp/controlplane/internal/inmemory"
	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/informer"
)

// RBAC authorizes by the stored roles and bindings, after the Node authorizer.
type RBAC struct {
	roles           informer.Cache[*rbacv1.Role]
	clusterRoles    informer.Cache[*rbacv1.ClusterRole]
	bindings        informer.Cache[*rbacv1.RoleBinding]
	clusterBindings informer.Cache[*rbacv1.ClusterRoleBinding]
	nodes           nodeAuthorizer
	allowAll        bool
}

// NewRBAC reads from the shared informers. With allowAll, everybody who has credentials may do everything.
func NewRBAC(factory informers.SharedInformerFactory, allowAll bool) *RBAC {
	v1 := factory.Rbac().V1()
	return &RBAC{
		informer.CacheOf[*rbacv1.Role](v1.Roles()), informer.CacheOf[*rbacv1.ClusterRole](v1.ClusterRoles()),
		informer.CacheOf[*rbacv1.RoleBinding](v1.RoleBindings()), informer.CacheOf[*rbacv1.ClusterRoleBinding](v1.ClusterRoleBindings()),
		nodeAuthorizer{factory}, allowAll,
	}
}

// grant is what one binding gives a user.
type grant struct {
	binding, namespace string
	role               rbacv1.RoleRef
	subject            rbacv1.Subject
	rules              []rbacv1.PolicyRule
}

func (g grant) String() string {
	kind, binding, subject := "ClusterRoleBinding", g.binding, g.subject.Name
	if g.namespace != "" {
		kind, binding = "RoleBinding", binding+"/"+g.namespace
	}
	if g.subject.Kind == rbacv1.ServiceAccountKind {
		subject += "/" + g.subject.Namespace
	}
	return fmt.Sprintf("%s %q of %s %q to %s %q", kind, binding, g.role.Kind, g.role.Name, g.subject.Kind, subject)
}

// grants returns what a user holds cluster-wide and in a namespace, and the
// roles that are bound to them but missing.
func (r *RBAC) grants(who user.Info, namespace string) (grants []grant, missing []error) {
	consider := func(binding, namespace string, role rbacv1.RoleRef, subjects []rbacv1.Subject) {
		for _, subject := range subjects {
			if subject.Kind == rbacv1.ServiceAccountKind && subject.Namespace == "" {
				subject.Namespace = namespace
			}
			if !isSubject(who, subject) {
				continue
			}
			if rules, err := r.rulesOf(role, namespace); err != nil {
				missing = append(missing, err)
			} else {
				grants = append(grants, grant{binding, namespace, role, subject, rules})
			}
			return
		}
	}
	for _, binding := range r.clusterBindings.List() {
		consider(binding.Name, "", binding.RoleRef, binding.Subjects)
	}
	if namespace != "" {
		for _, binding := range r.bindings.InNamespace(namespace) {
			consider(binding.Name, namespace, binding.RoleRef, binding.Subjects)
		}
	}
	return grants, missing
}

func isSubject(who user.Info, subject rbacv1.Subject) bool {
	switch subject.Kind {
	case rbacv1.UserKind:
		return who.GetName() == subject.Name
	case rbacv1.GroupKind:
		return slices.Contains(who.GetGroups(), subject.Name)
	case rbacv1.ServiceAccountKind:
		return subject.Namespace != "" && serviceaccount.MatchesUsername(subject.Namespace, subject.Name, who.GetName())
	}
	return false
}

func (r *RBAC) rulesOf(ref rbacv1.RoleRef, namespace string) ([]rbacv1.PolicyRule, error) {
	if ref.Kind == "Role" {
		if role := r.roles.Get(namespace, ref.Name); role != nil {
			return role.Rules, nil
		}
	} else if role := r.clusterRoles.Get("", ref.Name); role != nil {
		return role.Rules, nil
	}
	return nil, apierrors.NewNotFound(rbacv1.Resource(strings.ToLower(ref.Kind)), ref.Name)
}

// isPrivileged tells whether a user bypasses authorization: a member of
// system:masters, or the built-in component that sent this request.
func (r *RBAC) isPrivileged(ctx context.Context, who user.Info) bool {
	if builtIn, ok := inmemory.UserFrom(ctx); ok && builtIn.GetName() == who.GetName() {
		return true
	}
	return slices.Contains(who.GetGroups(), user.SystemPrivilegedGroup) || r.allowAll && who.GetName() != user.Anonymous
}

// Authorize implements authorizer.UnconditionalAuthorizer.
func (r *RBAC) Authorize(ctx context.Context, request authorizer.Attributes) (authorizer.Decision, string, error) {
	who := request.GetUser()
	if who == nil {
		return authorizer.DecisionNoOpinion, "", nil
	}
	if r.isPrivileged(ctx, who) {
		return authorizer.DecisionAllow, "", nil
	}
	allowed, reason := r.nodes.authorize(request)
	if allowed {
		return authorizer.DecisionAllow, "", nil
	} else if reason != "" && features.Since(35) {
		reason = "node: " + reason
	}
	grants, missing := r.grants(who, request.GetNamespace())
	for _, grant := range grants {
		if slices.ContainsFunc(grant.rules, func(rule rbacv1.PolicyRule) bool { return ruleAllows(rule, request) }) {
			return authorizer.DecisionAllow, "RBAC: allowed by " + grant.String(), nil
		}
	}
	if len(missing) > 0 {
		reason = strings.TrimSpace(reason + "\nRBAC: " + utilerrors.NewAggregate(missing).Error())
	}
	return authorizer.DecisionNoOpinion, reason, nil
}

func ruleAllows(rule rbacv1.PolicyRule, request authorizer.Attributes) bool {
	names := func(list []string, value string) bool {
		return slices.Contains(list, value) || slices.Contains(list, "*")
	}
	if !names(rule.Verbs, request.GetVerb()) {
		return false
	}
	if !request.IsResourceRequest() {
		return slices.ContainsFunc(rule.NonResourceURLs, func(pattern string) bool {
			return pattern == request.GetPath() ||
				strings.HasSuffix(pattern, "*") && strings.HasPrefix(request.GetPath(), strings.TrimRight(pattern, "*"))
		})
	}
	resource, anyResources := request.GetResource(), false
	if subresource := request.GetSubresource(); subresource != "" {
		resource += "/" + subresource
		anyResources = slices.Contains(rule.Resources, "*/"+subresource)
	}
	return names(rule.APIGroups, request.GetAPIGroup()) && (anyResources || names(rule.Resources, resource)) &&
		(len(rule.ResourceNames) == 0 || slices.Contains(rule.ResourceNames, request.GetName()))
}
