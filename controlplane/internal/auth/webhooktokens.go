package auth

import (
	"context"
	"errors"
	"fmt"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/kube"
)

// This file has the tokens with which an API server proves itself to an admission webhook.

const (
	maxWebhookTokenSeconds = 600
	attestedGroups         = authenticationv1.AttestationAdmissionReviewAPIGroups
)

var (
	validatingWebhooks = admissionregistrationv1.Resource("validatingwebhookconfigurations")
	mutatingWebhooks   = admissionregistrationv1.Resource("mutatingwebhookconfigurations")
)

// webhookResource returns the resource of the webhook configuration that a token is to be bound to, if it is one.
func webhookResource(ref *authenticationv1.BoundObjectReference) (_ schema.GroupResource, found bool) {
	switch {
	case ref == nil || ref.APIVersion != admissionregistrationv1.SchemeGroupVersion.String():
	case ref.Kind == "ValidatingWebhookConfiguration":
		return validatingWebhooks, true
	case ref.Kind == "MutatingWebhookConfiguration":
		return mutatingWebhooks, true
	}
	return schema.GroupResource{}, false
}

func validateAttestations(spec *authenticationv1.TokenRequestSpec) (errs field.ErrorList) {
	path := field.NewPath("spec", "attestations")
	if _, forWebhook := webhookResource(spec.BoundObjectRef); !forWebhook {
		if len(spec.Attestations) > 0 {
			errs = append(errs, field.Invalid(path, spec.Attestations, "attestations may only be specified with a webhook bound object reference"))
		}
		return errs
	}
	switch groups, found := spec.Attestations[attestedGroups]; {
	case !found || len(spec.Attestations) > 1:
		errs = append(errs, field.Invalid(path, spec.Attestations, "webhook bound requests require exactly one "+attestedGroups+" attestation"))
	case len(groups) != 1:
		errs = append(errs, field.Invalid(path.Key(attestedGroups), groups, "must specify a single value"))
	case groups[0] == "":
		errs = append(errs, field.Invalid(path.Key(attestedGroups).Index(0), "", "may not be an empty string"))
	}
	if len(spec.Audiences) != 1 {
		errs = append(errs, field.Invalid(field.NewPath("spec", "audiences"), spec.Audiences, "must be length 1 when bound to a webhook config"))
	}
	return errs
}

// bindToWebhook checks that the account may attest the group, and that a webhook of the configuration has the audience and
// a rule for the group.
func (t tokenRequests) bindToWebhook(ctx context.Context, bound *boundClaims, resource schema.GroupResource, spec *authenticationv1.TokenRequestSpec) error {
	ref, group := spec.BoundObjectRef, spec.Attestations[attestedGroups][0]
	if t.Audiences().Has(spec.Audiences[0]) {
		return apierrors.NewBadRequest("api server audiences are invalid for webhook token requests")
	}
	account := serviceaccount.UserInfo(bound.Namespace, bound.Account.Name, string(bound.Account.UID))
	decision, _, _ := t.rbac().Authorize(ctx, authorizer.AttributesRecord{
		User: account, Verb: "attest", APIGroup: authenticationv1.GroupName, Resource: attestedGroups, Name: group, ResourceRequest: true,
	})
	if decision != authorizer.DecisionAllow {
		return apierrors.NewForbidden(authenticationv1.Resource(attestedGroups), group,
			fmt.Errorf("User %q cannot attest resource %q in API group %q at the cluster scope", account.GetName(), attestedGroups, authenticationv1.GroupName))
	}
	configuration, found := t.catalog.Get(resource, "", ref.Name)
	if found && ref.UID != "" && ref.UID != configuration.GetUID() {
		return uidConflict(schema.GroupResource{Group: resource.Group, Resource: ref.Kind}, ref, configuration)
	}
	if !found || configuration.GetDeletionTimestamp() != nil || !hasWebhook(configuration, spec.Audiences[0], group) {
		// The cause is withheld, since the caller may not be allowed to read the configuration.
		return apierrors.NewForbidden(corev1.Resource("serviceaccounts/token"), bound.Account.Name, errors.New("token request denied"))
	}
	if resource == validatingWebhooks {
		bound.ValidatingWebhooks = referenceTo(configuration)
	} else {
		bound.MutatingWebhooks = referenceTo(configuration)
	}
	bound.Attestations = spec.Attestations
	spec.ExpirationSeconds = new(min(*spec.ExpirationSeconds, maxWebhookTokenSeconds))
	return nil
}

func hasWebhook(configuration kube.Object, audience, group string) bool {
	matches := func(client admissionregistrationv1.WebhookClientConfig, rules []admissionregistrationv1.RuleWithOperations) bool {
		return audienceOf(client) == audience && (group == "*" || slices.ContainsFunc(rules, func(rule admissionregistrationv1.RuleWithOperations) bool {
			return slices.Contains(rule.APIGroups, group) || slices.Contains(rule.APIGroups, "*")
		}))
	}
	switch c := configuration.(type) {
	case *admissionregistrationv1.ValidatingWebhookConfiguration:
		return slices.ContainsFunc(c.Webhooks, func(w admissionregistrationv1.ValidatingWebhook) bool { return matches(w.ClientConfig, w.Rules) })
	case *admissionregistrationv1.MutatingWebhookConfiguration:
		return slices.ContainsFunc(c.Webhooks, func(w admissionregistrationv1.MutatingWebhook) bool { return matches(w.ClientConfig, w.Rules) })
	}
	return false
}

func audienceOf(client admissionregistrationv1.WebhookClientConfig) string {
	if s := client.Service; s != nil {
		return fmt.Sprintf("https://%s.%s.svc:%d%s", s.Name, s.Namespace, ptr.Deref(s.Port, 443), ptr.Deref(s.Path, "/"))
	}
	return ptr.Deref(client.URL, "")
}
