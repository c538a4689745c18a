package auth

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/component-helpers/auth/rbac/validation"
)

// CheckEscalation rejects a write of a role or a binding that would grant what
// its author does not hold, unless they have the escalate or bind verb for that role.
func (r *RBAC) CheckEscalation(ctx context.Context, write admission.Attributes) error {
	who, namespace := write.GetUserInfo(), write.GetNamespace()
	if write.GetResource().Group != rbacv1.GroupName || write.GetObject() == nil || r.isPrivileged(ctx, who) ||
		onlyOwnershipChanged(write.GetObject(), write.GetOldObject()) {
		return nil
	}
	may := func(verb, resource, name string) bool {
		decision, _, _ := r.Authorize(ctx, authorizer.AttributesRecord{
			User: who, Verb: verb, ResourceRequest: true, APIGroup: rbacv1.GroupName, Resource: resource, Namespace: namespace, Name: name,
		})
		return decision == authorizer.DecisionAllow
	}
	// As in authorization, a create request has no name to match against resourceNames.
	name := write.GetName()
	if write.GetOperation() == admission.Create {
		name = ""
	}
	var (
		granted []rbacv1.PolicyRule
		bound   *rbacv1.RoleRef
	)
	switch obj := write.GetObject().(type) {
	case *rbacv1.Role:
		granted = obj.Rules
	case *rbacv1.ClusterRole:
		granted = obj.Rules
	case *rbacv1.RoleBinding:
		bound = &obj.RoleRef
	case *rbacv1.ClusterRoleBinding:
		bound = &obj.RoleRef
	}
	if bound == nil && may("escalate", write.GetResource().Resource, name) ||
		bound != nil && may("bind", strings.ToLower(bound.Kind)+"s", bound.Name) {
		return nil
	}
	if bound != nil {
		var err error
		if granted, err = r.rulesOf(*bound, namespace); err != nil {
			return err
		}
	}
	err := r.checkCovers(who, namespace, granted)
	if err == nil && (aggregates(write.GetObject()) || aggregates(write.GetOldObject())) && r.checkCovers(who, "", []rbacv1.PolicyRule{
		{Verbs: []string{"*"}, APIGroups: []string{"*"}, Resources: []string{"*"}}, {Verbs: []string{"*"}, NonResourceURLs: []string{"*"}},
	}) != nil {
		err = errors.New("must have cluster-admin privileges to use the aggregationRule")
	}
	if err != nil {
		return apierrors.NewForbidden(write.GetResource().GroupResource(), write.GetName(), err)
	}
	return nil
}

func aggregates(obj runtime.Object) bool {
	role, ok := obj.(*rbacv1.ClusterRole)
	return ok && role.AggregationRule != nil && len(role.AggregationRule.ClusterRoleSelectors) > 0
}

// onlyOwnershipChanged lets garbage collectors update roles that they could not have created.
func onlyOwnershipChanged(obj, old runtime.Object) bool {
	if old == nil {
		return false
	}
	obj, old = obj.DeepCopyObject(), old.DeepCopyObject()
	for _, side := range []runtime.Object{obj, old} {
		meta := side.(metav1.Object)
		meta.SetOwnerReferences(nil)
		meta.SetFinalizers(nil)
		meta.SetManagedFields(nil)
		side.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	}
	return equality.Semantic.DeepEqual(obj, old)
}

func (r *RBAC) checkCovers(who user.Info, namespace string, wanted []rbacv1.PolicyRule) error {
	var held []rbacv1.PolicyRule
	grants, _ := r.grants(who, namespace)
	for _, grant := range grants {
		held = append(held, grant.rules...)
	}
	covered, lacking := validation.Covers(held, wanted)
	if covered {
		return nil
	}
	// Covers returns one rule for each verb. Group them by resource for the message.
	verbs := map[string][]string{}
	for _, rule := range lacking {
		var target string
		for _, part := range []struct {
			name   string
			values []string
		}{{"APIGroups", rule.APIGroups}, {"Resources", rule.Resources}, {"NonResourceURLs", rule.NonResourceURLs}, {"ResourceNames", rule.ResourceNames}} {
			if len(part.values) > 0 {
				target += fmt.Sprintf("%s:%q, ", part.name, part.values)
			}
		}
		verbs[target] = append(verbs[target], rule.Verbs...)
	}
	var lines []string
	for target, list := range verbs {
		lines = append(lines, fmt.Sprintf("{%sVerbs:%q}", target, list))
	}
	slices.Sort(lines)
	return fmt.Errorf("user %q (groups=%q) is attempting to grant RBAC permissions not currently held:\n%s",
		who.GetName(), who.GetGroups(), strings.Join(lines, "\n"))
}
