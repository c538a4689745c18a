// Package admission declares webhook configurations, admission policies and their bindings.
package admission

import (
	v1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
)

func defaultValidatingWebhooks(config *v1.ValidatingWebhookConfiguration) {
	for i := range config.Webhooks {
		hook := &config.Webhooks[i]
		fill.Nil(&hook.FailurePolicy, v1.Fail)
		fill.Nil(&hook.MatchPolicy, v1.Equivalent)
		fill.Nil(&hook.NamespaceSelector, metav1.LabelSelector{})
		fill.Nil(&hook.ObjectSelector, metav1.LabelSelector{})
		fill.Nil(&hook.TimeoutSeconds, 10)
		defaultTarget(hook.ClientConfig.Service, hook.Rules)
	}
}

func defaultMutatingWebhooks(config *v1.MutatingWebhookConfiguration) {
	for i := range config.Webhooks {
		hook := &config.Webhooks[i]
		fill.Nil(&hook.FailurePolicy, v1.Fail)
		fill.Nil(&hook.MatchPolicy, v1.Equivalent)
		fill.Nil(&hook.NamespaceSelector, metav1.LabelSelector{})
		fill.Nil(&hook.ObjectSelector, metav1.LabelSelector{})
		fill.Nil(&hook.TimeoutSeconds, 10)
		fill.Nil(&hook.ReinvocationPolicy, v1.NeverReinvocationPolicy)
		defaultTarget(hook.ClientConfig.Service, hook.Rules)
	}
}

func defaultTarget(service *v1.ServiceReference, rules []v1.RuleWithOperations) {
	if service != nil {
		fill.Nil(&service.Port, 443)
	}
	for i := range rules {
		fill.Nil(&rules[i].Scope, v1.AllScopes)
	}
}

func defaultValidatingPolicy(policy *v1.ValidatingAdmissionPolicy) {
	fill.Nil(&policy.Spec.FailurePolicy, v1.Fail)
	defaultMatch(policy.Spec.MatchConstraints)
}

func defaultMutatingPolicy(policy *v1.MutatingAdmissionPolicy) {
	fill.Nil(&policy.Spec.FailurePolicy, v1.Fail)
	defaultMatch(policy.Spec.MatchConstraints)
}

func defaultValidatingBinding(binding *v1.ValidatingAdmissionPolicyBinding) {
	defaultMatch(binding.Spec.MatchResources)
}

func defaultMutatingBinding(binding *v1.MutatingAdmissionPolicyBinding) {
	defaultMatch(binding.Spec.MatchResources)
}

func defaultMatch(match *v1.MatchResources) {
	if match == nil {
		return
	}
	fill.Nil(&match.MatchPolicy, v1.Equivalent)
	fill.Nil(&match.NamespaceSelector, metav1.LabelSelector{})
	fill.Nil(&match.ObjectSelector, metav1.LabelSelector{})
	for _, rules := range [][]v1.NamedRuleWithOperations{match.ResourceRules, match.ExcludeResourceRules} {
		for i := range rules {
			fill.Nil(&rules[i].Scope, v1.AllScopes)
		}
	}
}
