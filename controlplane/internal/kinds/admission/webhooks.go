package admission

import (
	"slices"
	"strings"

	v1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apiserver/pkg/util/webhook"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
)

// declare adds what the group's kinds have in common. Their generation grows when the field that section returns changes.
func declare[T registry.Object, S any](section func(T) *S, kind registry.Kind[T]) registry.Declaration {
	kind.GroupVersion, kind.Categories = v1.SchemeGroupVersion, []string{"api-extensions"}
	kind.ResourceVersionRequired, kind.AnyFinalizer = true, true
	kind.Spec = registry.At(section)
	kind.NewGeneration, kind.Columns = kind.Spec.Changed, append(kind.Columns, registry.Age[T]())
	return kind
}

// ValidatingWebhooks declares ValidatingWebhookConfiguration.
func ValidatingWebhooks() registry.Declaration {
	type T = *v1.ValidatingWebhookConfiguration
	return declare(func(config T) *[]v1.ValidatingWebhook { return &config.Webhooks }, registry.Kind[T]{
		Plural: "validatingwebhookconfigurations", Default: defaultValidatingWebhooks,
		Validate: func(root *check.Field, config T) {
			var names check.Seen[string]
			for f, hook := range check.Each(root.At("webhooks"), config.Webhooks) {
				validateWebhook(f, hook, &names)
			}
		},
		Columns: []registry.Column[T]{registry.Number("Webhooks", func(config T) int { return len(config.Webhooks) })},
	})
}

// MutatingWebhooks declares MutatingWebhookConfiguration.
func MutatingWebhooks() registry.Declaration {
	type T = *v1.MutatingWebhookConfiguration
	return declare(func(config T) *[]v1.MutatingWebhook { return &config.Webhooks }, registry.Kind[T]{
		Plural: "mutatingwebhookconfigurations", Default: defaultMutatingWebhooks,
		Validate: func(root *check.Field, config T) {
			var names check.Seen[string]
			for f, h := range check.Each(root.At("webhooks"), config.Webhooks) {
				validateWebhook(f, commonFields(h), &names)
				check.NilOrOneOf(f.At("reinvocationPolicy"), h.ReinvocationPolicy, v1.IfNeededReinvocationPolicy, v1.NeverReinvocationPolicy)
			}
		},
		Columns: []registry.Column[T]{registry.Number("Webhooks", func(config T) int { return len(config.Webhooks) })},
	})
}

// commonFields returns the fields that both kinds of webhook have. It shares the rules and the service with h.
func commonFields(h *v1.MutatingWebhook) *v1.ValidatingWebhook {
	return &v1.ValidatingWebhook{
		Name: h.Name, ClientConfig: h.ClientConfig, Rules: h.Rules, FailurePolicy: h.FailurePolicy, MatchPolicy: h.MatchPolicy,
		NamespaceSelector: h.NamespaceSelector, ObjectSelector: h.ObjectSelector, SideEffects: h.SideEffects,
		TimeoutSeconds: h.TimeoutSeconds, AdmissionReviewVersions: h.AdmissionReviewVersions, MatchConditions: h.MatchConditions,
	}
}

func validateWebhook(f *check.Field, hook *v1.ValidatingWebhook, names *check.Seen[string]) {
	f.Add(validation.IsFullyQualifiedName(f.At("name").Path(), hook.Name)...)
	if hook.Name != "" {
		names.Unique(f.At("name"), hook.Name)
	}
	for f, rule := range check.Each(f.At("rules"), hook.Rules) {
		validateRule(f, rule)
	}
	check.NilOrOneOf(f.At("failurePolicy"), hook.FailurePolicy, v1.Fail, v1.Ignore)
	check.NilOrOneOf(f.At("matchPolicy"), hook.MatchPolicy, v1.Equivalent, v1.Exact)
	f.At("sideEffects").RequireIf(hook.SideEffects == nil, "must specify one of None, NoneOnDryRun")
	check.NilOrOneOf(f.At("sideEffects"), hook.SideEffects, v1.SideEffectClassNone, v1.SideEffectClassNoneOnDryRun)
	check.NilOrBetween(f.At("timeoutSeconds"), hook.TimeoutSeconds, 1, 30)
	f.At("namespaceSelector").Selector(hook.NamespaceSelector)
	f.At("objectSelector").Selector(hook.ObjectSelector)
	validateConditions(f.At("matchConditions"), hook.MatchConditions, false)
	switch f, service, address := f.At("clientConfig"), hook.ClientConfig.Service, hook.ClientConfig.URL; {
	case (service == nil) == (address == nil):
		f.Required("exactly one of url or service is required")
	case address != nil:
		f.Add(webhook.ValidateWebhookURL(f.At("url").Path(), *address, true)...)
	default:
		// Kubernetes swaps the name and the namespace here, so each is reported under the other's field.
		f.Add(webhook.ValidateWebhookService(f.At("service").Path(), service.Name, service.Namespace, service.Path, ptr.Deref(service.Port, 443))...)
	}
	f, versions := f.At("admissionReviewVersions"), hook.AdmissionReviewVersions
	if f.RequireIf(len(versions) == 0, "must specify one of v1, v1beta1") {
		f.InvalidIf(!slices.Contains(versions, "v1") && !slices.Contains(versions, "v1beta1"), versions, "must include at least one of v1, v1beta1")
	}
	var seen check.Seen[string]
	for f, name := range check.Each(f, versions) {
		f.InvalidIf(seen.Repeated(*name), *name, "duplicate version")
		f.Is(*name, validation.IsDNS1035Label)
	}
}

func validateWildcards[S ~string](f *check.Field, list []S) {
	f.RequireIf(len(list) == 0, "")
	f.InvalidIf(len(list) > 1 && slices.Contains(list, "*"), list, "if '*' is present, must not specify other values")
}

func validateRule(f *check.Field, rule *v1.RuleWithOperations) {
	validateWildcards(f.At("operations"), rule.Operations)
	for f, op := range check.Each(f.At("operations"), rule.Operations) {
		check.OneOf(f, *op, v1.OperationAll, v1.Connect, v1.Create, v1.Delete, v1.Update)
	}
	validateWildcards(f.At("apiGroups"), rule.APIGroups)
	validateWildcards(f.At("apiVersions"), rule.APIVersions)
	for f, name := range check.Each(f.At("apiVersions"), rule.APIVersions) {
		f.Require(*name)
	}
	check.NilOrOneOf(f.At("scope"), rule.Scope, v1.AllScopes, v1.ClusterScope, v1.NamespacedScope)
	list := f.At("resources")
	list.RequireIf(len(rule.Resources) == 0, "")
	list.InvalidIf(len(rule.Resources) > 1 && slices.Contains(rule.Resources, "*/*"), rule.Resources, "if '*/*' is present, must not specify other resources")
	var earlier check.Seen[string]
	lastPlain := "*"
	for f, name := range check.Each(list, rule.Resources) {
		if parent, sub, nested := strings.Cut(*name, "/"); nested {
			f.InvalidIf(earlier.Has(parent+"/*") || earlier.Has("*/"+sub), *name, "an earlier wildcard covers it")
		} else if f.Require(*name) {
			lastPlain = *name
		}
		earlier.Repeated(*name)
	}
	list.InvalidIf(earlier.Has("*") && lastPlain != "*", rule.Resources, "if '*' is present, must not specify other resources without subresources")
}
