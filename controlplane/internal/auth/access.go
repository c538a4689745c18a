package auth

import (
	"context"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"
)

func (r *RBAC) reviewAccess(ctx context.Context, kind string, meta metav1.ObjectMeta, spec authorizationv1.SubjectAccessReviewSpec) (status authorizationv1.SubjectAccessReviewStatus, err error) {
	if errs := validateAccessReview(request.NamespaceValue(ctx), meta, spec); len(errs) > 0 {
		return status, apierrors.NewInvalid(schema.GroupKind{Group: authorizationv1.GroupName, Kind: kind}, "", errs)
	}
	asked := authorizer.AttributesRecord{User: &user.DefaultInfo{Name: spec.User, Groups: spec.Groups}}
	if a := spec.ResourceAttributes; a != nil {
		asked.ResourceRequest, asked.Verb, asked.Namespace, asked.Name = true, a.Verb, a.Namespace, a.Name
		asked.APIGroup, asked.Resource, asked.Subresource = a.Group, a.Resource, a.Subresource
		asked.FieldSelectorRequirements = fieldRequirements(a.FieldSelector)
	} else {
		asked.Verb, asked.Path = spec.NonResourceAttributes.Verb, spec.NonResourceAttributes.Path
	}
	decision, reason, err := r.Authorize(ctx, asked)
	return authorizationv1.SubjectAccessReviewStatus{Allowed: decision == authorizer.DecisionAllow, Reason: reason}, err
}

// fieldRequirements keeps the equality requirements, which are all that the Node authorizer uses.
func fieldRequirements(selector *authorizationv1.FieldSelectorAttributes) (requirements fields.Requirements) {
	if selector == nil {
		return nil
	}
	if parsed, err := fields.ParseSelector(selector.RawSelector); err == nil {
		requirements = parsed.Requirements()
	}
	for _, r := range selector.Requirements {
		if r.Operator == metav1.FieldSelectorOpIn && len(r.Values) == 1 {
			requirements = append(requirements, fields.OneTermEqualSelector(r.Key, r.Values[0]).Requirements()...)
		}
	}
	return requirements
}

// validateAccessReview is given the namespace of a local review, or "".
func validateAccessReview(namespace string, meta metav1.ObjectMeta, spec authorizationv1.SubjectAccessReviewSpec) (errs field.ErrorList) {
	path := field.NewPath("spec")
	resource, other := spec.ResourceAttributes, spec.NonResourceAttributes
	switch {
	case resource != nil && other != nil:
		errs = append(errs, field.Invalid(path.Child("nonResourceAttributes"), other, "cannot be specified in combination with resourceAttributes"))
	case resource == nil && other == nil:
		errs = append(errs, field.Invalid(path.Child("resourceAttributes"), other, "exactly one of nonResourceAttributes or resourceAttributes must be specified"))
	}
	if spec.User == "" && len(spec.Groups) == 0 {
		errs = append(errs, field.Invalid(path.Child("user"), spec.User, "at least one of user or group must be specified"))
	}
	meta.ManagedFields = nil
	if !equality.Semantic.DeepEqual(meta, metav1.ObjectMeta{Namespace: namespace}) {
		errs = append(errs, field.Invalid(field.NewPath("metadata"), meta, "must be empty"))
	}
	if namespace != "" && resource != nil && resource.Namespace != namespace {
		errs = append(errs, field.Invalid(path.Child("resourceAttributes", "namespace"), resource.Namespace, "must match metadata.namespace"))
	}
	if namespace != "" && other != nil {
		errs = append(errs, field.Invalid(path.Child("nonResourceAttributes"), other, "disallowed on this kind of request"))
	}
	return errs
}

func (r *RBAC) reviewRules(who user.Info, namespace string) authorizationv1.SubjectRulesReviewStatus {
	status := authorizationv1.SubjectRulesReviewStatus{
		ResourceRules: []authorizationv1.ResourceRule{}, NonResourceRules: []authorizationv1.NonResourceRule{},
	}
	grants, missing := r.grants(who, namespace)
	for _, grant := range grants {
		for _, rule := range grant.rules {
			if len(rule.Resources) > 0 {
				status.ResourceRules = append(status.ResourceRules, authorizationv1.ResourceRule{
					Verbs: rule.Verbs, APIGroups: rule.APIGroups, Resources: rule.Resources, ResourceNames: rule.ResourceNames,
				})
			}
			if len(rule.NonResourceURLs) > 0 {
				status.NonResourceRules = append(status.NonResourceRules, authorizationv1.NonResourceRule{Verbs: rule.Verbs, NonResourceURLs: rule.NonResourceURLs})
			}
		}
	}
	if len(missing) > 0 {
		status.EvaluationError = utilerrors.NewAggregate(missing).Error()
	}
	return status
}
