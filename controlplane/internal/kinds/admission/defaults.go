// Package admission declares webhook configurations, admission policies and their bindings.
package admission

import (
	v1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
)

func defaultValidatingWebhooks(config *v1.ValidatingWebhookConfiguration) {
	for i := range config.Webhooks {
		defaultWebhook(&config.Webhooks[i])
	}
}

func defaultMutatingWebhooks(config *v1.MutatingWebhookConfiguration) {
	for i := range config.Webhooks {
		hook := &config.Webhooks[i]
		common := commonFields(hook)
		defaultWebhook(common)
		hook.FailurePolicy, hook.MatchPolicy, hook.TimeoutSeconds = common.FailurePolicy, common.MatchPolicy, common.TimeoutSeconds
		hook.NamespaceSelector, hook.ObjectSelector = common.NamespaceSelector, common.ObjectSelector
		fill.Nil(&hook.ReinvocationPolicy, v1.NeverReinvocationPolicy)
	}
}

func defaultWebhook(hook *v1.ValidatingWebhook) {
	fill.Nil(&hook.FailurePolicy, v1.Fail)
	fill.Nil(&hook.MatchPolicy, v1.Equivalent)
	fill.Nil(&hook.NamespaceSelector, metav1.LabelSelector{})
	fill.Nil(&hook.ObjectSelector, metav1.LabelSelector{})
	fill.Nil(&hook.TimeoutSeconds, 10)
	if service := hook.ClientConfig.Service; service != nil {
		fill.Nil(&service.Port, 443)
	}
	for i := range hook.Rules {
		fill.Nil(&hook.Rules[i].Scope, v1.AllScopes)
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
