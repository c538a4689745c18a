package admission

import (
	"cmp"
	"strings"

	v1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apiserver/pkg/admission/plugin/policy/mutating/patch"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	"k8s.io/client-go/util/jsonpath"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/cell"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/internal/features"
)

// ValidatingPolicies declares ValidatingAdmissionPolicy.
func ValidatingPolicies() registry.Declaration {
	type T = *v1.ValidatingAdmissionPolicy
	return declare(func(p T) *v1.ValidatingAdmissionPolicySpec { return &p.Spec }, registry.Kind[T]{
		Plural: "validatingadmissionpolicies", Default: defaultValidatingPolicy, Validate: validateValidatingPolicy,
		Status: &registry.Status[T]{
			At: registry.At(func(p T) *v1.ValidatingAdmissionPolicyStatus { return &p.Status }), ResetMetadata: true,
			Validate: func(root *check.Field, p, _ T) {
				root.At("status.conditions").Conditions(p.Status.Conditions)
				for f, w := range check.Each(root.At("status.typeChecking.expressionWarnings"), ptr.Deref(p.Status.TypeChecking, v1.TypeChecking{}).ExpressionWarnings) {
					f.At("warning").Require(w.Warning)
					if f.At("fieldRef").Require(strings.TrimSpace(w.FieldRef)) {
						f.At("fieldRef").InvalidIf(jsonpath.New("").Parse("{"+w.FieldRef+"}") != nil, w.FieldRef, "must be a JSONPath")
					}
				}
			},
		},
		Columns: []registry.Column[T]{
			registry.Number("Validations", func(p T) int { return len(p.Spec.Validations) }),
			registry.Text("ParamKind", func(p T) string { return paramKind(p.Spec.ParamKind) }),
		},
	})
}

// MutatingPolicies declares MutatingAdmissionPolicy.
func MutatingPolicies() registry.Declaration {
	type T = *v1.MutatingAdmissionPolicy
	return declare(func(p T) *v1.MutatingAdmissionPolicySpec { return &p.Spec }, registry.Kind[T]{
		Plural: "mutatingadmissionpolicies", Default: defaultMutatingPolicy, Validate: validateMutatingPolicy,
		Needs: registry.ServedFrom(36, features.MutatingAdmissionPolicy).ServedAnyway(),
		Columns: []registry.Column[T]{
			registry.Number("Mutations", func(p T) int { return len(p.Spec.Mutations) }),
			registry.Text("ParamKind", func(p T) string { return paramKind(p.Spec.ParamKind) }),
		},
	})
}

func paramKind(kind *v1.ParamKind) string {
	if kind == nil {
		return cell.Unset
	}
	return kind.APIVersion + "/" + kind.Kind
}

// validatePolicy checks what both kinds of policy have.
func validatePolicy(f *check.Field, failure *v1.FailurePolicyType, param *v1.ParamKind, match *v1.MatchResources, conditions []v1.MatchCondition) {
	check.NilOrOneOf(f.At("failurePolicy"), failure, v1.Fail, v1.Ignore)
	if f.At("matchConstraints").RequireIf(match == nil, "") {
		f.At("matchConstraints.resourceRules").RequireIf(len(match.ResourceRules) == 0, "")
		validateMatch(f.At("matchConstraints"), match)
	}
	validateConditions(f.At("matchConditions"), conditions, param != nil)
	if param == nil {
		return
	}
	f.At("paramKind.kind").RequireFormat(strings.ToLower(param.Kind), validation.IsDNS1035Label)
	if parsed, err := schema.ParseGroupVersion(param.APIVersion); err != nil {
		f.At("paramKind.apiVersion").Invalid(param.APIVersion, err.Error())
	} else if f := f.At("paramKind.apiVersion"); f.Require(param.APIVersion) {
		f.EmptyOr(parsed.Group, check.DNSSubdomain)
		f.Is(parsed.Version, validation.IsDNS1035Label)
	}
}

func validateMatch(f *check.Field, match *v1.MatchResources) {
	if match == nil {
		return
	}
	check.NilOrOneOf(f.At("matchPolicy"), match.MatchPolicy, v1.Equivalent, v1.Exact)
	f.At("namespaceSelector").Selector(match.NamespaceSelector)
	f.At("objectSelector").Selector(match.ObjectSelector)
	rules := func(f *check.Field, rules []v1.NamedRuleWithOperations) {
		for f, rule := range check.Each(f, rules) {
			validateRule(f, &rule.RuleWithOperations)
			var names check.Seen[string]
			for f, name := range check.Each(f.At("resourceNames"), rule.ResourceNames) {
				f.Is(*name, content.IsPathSegmentName)
				names.Unique(f, *name)
			}
		}
	}
	rules(f.At("resourceRules"), match.ResourceRules)
	rules(f.At("excludeResourceRules"), match.ExcludeResourceRules)
}

// rejectDeletes rejects the DELETE operation, which cannot be mutated.
func rejectDeletes(f *check.Field, match *v1.MatchResources) {
	for _, rule := range cmp.Or(match, &v1.MatchResources{}).ResourceRules {
		for _, op := range rule.Operations {
			check.OneOf(f.At("resourceRules.operations"), op, v1.OperationAll, v1.Connect, v1.Create, v1.Update)
		}
	}
}

func validateValidatingPolicy(root *check.Field, policy *v1.ValidatingAdmissionPolicy) {
	f, spec := root.At("spec"), &policy.Spec
	validatePolicy(f, spec.FailurePolicy, spec.ParamKind, spec.MatchConstraints, spec.MatchConditions)
	for _, name := range []string{"validations", "auditAnnotations"} {
		f.At(name).RequireIf(len(spec.Validations)+len(spec.AuditAnnotations) == 0, "validations or auditAnnotations must contain at least one item")
	}
	all := declareVariables(f.At("variables"), spec.Variables, spec.ParamKind != nil)
	messages := all
	messages.declared.HasAuthorizer = false
	for f, v := range check.Each(f.At("validations"), spec.Validations) {
		all.compile(f.At("expression"), &validating.ValidationCondition{Expression: v.Expression})
		if v.MessageExpression != "" {
			messages.compile(f.At("messageExpression"), &validating.MessageExpressionCondition{MessageExpression: v.MessageExpression})
		}
		message := strings.TrimSpace(v.Message)
		f.At("message").InvalidIf(v.Message != "" && message == "" || strings.ContainsAny(message, "\n\r"), v.Message, "must be one line that is not blank")
		check.NilOrOneOf(f.At("reason"), v.Reason, metav1.StatusReasonForbidden, metav1.StatusReasonInvalid, metav1.StatusReasonRequestEntityTooLarge)
	}
	f.At("auditAnnotations").InvalidIf(len(spec.AuditAnnotations) > 20, len(spec.AuditAnnotations), "must not have more than 20")
	var keys check.Seen[string]
	for f, annotation := range check.Each(f.At("auditAnnotations"), spec.AuditAnnotations) {
		f.At("key").Is(policy.Name+"/"+annotation.Key, check.LabelKey)
		keys.Unique(f.At("key"), annotation.Key)
		f.At("valueExpression").MaxLength(len(annotation.ValueExpression), 5<<10)
		all.compile(f.At("valueExpression"), &validating.AuditAnnotationCondition{ValueExpression: annotation.ValueExpression})
	}
}

func validateMutatingPolicy(root *check.Field, policy *v1.MutatingAdmissionPolicy) {
	f, spec := root.At("spec"), &policy.Spec
	validatePolicy(f, spec.FailurePolicy, spec.ParamKind, spec.MatchConstraints, spec.MatchConditions)
	rejectDeletes(f.At("matchConstraints"), spec.MatchConstraints)
	check.RequireOneOf(f.At("reinvocationPolicy"), spec.ReinvocationPolicy, v1.IfNeededReinvocationPolicy, v1.NeverReinvocationPolicy)
	patches := declareVariables(f.At("variables"), spec.Variables, spec.ParamKind != nil)
	patches.declared.HasPatchTypes = true
	f.At("mutations").RequireIf(len(spec.Mutations) == 0, "")
	for f, m := range check.Each(f.At("mutations"), spec.Mutations) {
		if !check.RequireOneOf(f.At("patchType"), m.PatchType, v1.PatchTypeApplyConfiguration, v1.PatchTypeJSONPatch) {
			continue
		}
		applies := m.PatchType == v1.PatchTypeApplyConfiguration
		f.At("jsonPatch").InvalidIf(applies && m.JSONPatch != nil, m.JSONPatch, "belongs to the other patchType")
		f.At("applyConfiguration").InvalidIf(!applies && m.ApplyConfiguration != nil, m.ApplyConfiguration, "belongs to the other patchType")
		if applies && f.At("applyConfiguration").RequireIf(m.ApplyConfiguration == nil, "") {
			patches.compile(f.At("applyConfiguration.expression"), &patch.ApplyConfigurationCondition{Expression: m.ApplyConfiguration.Expression})
		} else if !applies && f.At("jsonPatch").RequireIf(m.JSONPatch == nil, "") {
			patches.compile(f.At("jsonPatch.expression"), &patch.JSONPatchCondition{Expression: m.JSONPatch.Expression})
		}
	}
}
