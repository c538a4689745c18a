package admit

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/policy/mutating"
	"k8s.io/apiserver/pkg/admission/plugin/policy/mutating/patch"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/matchconditions"
	"k8s.io/apiserver/pkg/cel/environment"

	admissionkinds "github.com/minicp-dev/minicp/controlplane/internal/kinds/admission"
)

// policyCompiler compiles the expressions of one policy, with its variables in scope.
type policyCompiler struct {
	*plugincel.CompositedCompiler
	declared plugincel.OptionalVariableDeclarations
}

func newPolicyCompiler(param *admissionv1.ParamKind, variables []admissionv1.Variable) (c policyCompiler, err error) {
	c.declared = plugincel.OptionalVariableDeclarations{HasParams: param != nil, HasAuthorizer: true}
	if c.CompositedCompiler, err = plugincel.NewCompositedCompiler(admissionkinds.BaseEnvironment()); err != nil {
		return c, err
	}
	for _, variable := range variables {
		c.CompileAndStoreVariable(new(validating.Variable(variable)), c.declared, environment.StoredExpressions)
	}
	return c, nil
}

// compileEach compiles one expression of each item. An item without one gives nil.
func compileEach[T any](c policyCompiler, items []T, expression func(T) plugincel.ExpressionAccessor) plugincel.ConditionEvaluator {
	expressions := make([]plugincel.ExpressionAccessor, len(items))
	for i, item := range items {
		if e := expression(item); e.GetExpression() != "" {
			expressions[i] = e
		}
	}
	return c.CompileCondition(expressions, c.declared, environment.StoredExpressions)
}

func (c policyCompiler) matcher(policy string, conditions []admissionv1.MatchCondition, onFailure *admissionv1.FailurePolicyType) matchconditions.Matcher {
	if len(conditions) == 0 {
		return nil
	}
	return matchconditions.NewMatcher(compileEach(c, conditions, func(condition admissionv1.MatchCondition) plugincel.ExpressionAccessor {
		return new(matchconditions.MatchCondition(condition))
	}), onFailure, "policy", "validate", policy)
}

func compileValidating(policy *validating.Policy) validating.Validator {
	spec := &policy.Spec
	c, err := newPolicyCompiler(spec.ParamKind, spec.Variables)
	if err != nil {
		return validating.NewValidator(nil, nil, nil, nil, spec.FailurePolicy, err)
	}
	matcher := c.matcher(policy.Name, spec.MatchConditions, spec.FailurePolicy)
	validations := compileEach(c, spec.Validations, func(v admissionv1.Validation) plugincel.ExpressionAccessor {
		return &validating.ValidationCondition{Expression: v.Expression, Message: v.Message, Reason: v.Reason}
	})
	annotations := compileEach(c, spec.AuditAnnotations, func(a admissionv1.AuditAnnotation) plugincel.ExpressionAccessor {
		return new(validating.AuditAnnotationCondition(a))
	})
	c.declared.HasAuthorizer = false
	messages := compileEach(c, spec.Validations, func(v admissionv1.Validation) plugincel.ExpressionAccessor {
		return &validating.MessageExpressionCondition{MessageExpression: v.MessageExpression}
	})
	return validating.NewValidator(validations, matcher, annotations, messages, spec.FailurePolicy, nil)
}

func compileMutating(policy *mutating.Policy) mutating.PolicyEvaluator {
	spec := &policy.Spec
	c, err := newPolicyCompiler(spec.ParamKind, spec.Variables)
	if err != nil {
		return mutating.PolicyEvaluator{Error: err}
	}
	result := mutating.PolicyEvaluator{CompositedCompiler: c.CompositedCompiler, Matcher: c.matcher(policy.Name, spec.MatchConditions, spec.FailurePolicy)}
	c.declared.HasPatchTypes = true
	add := func(newPatcher func(plugincel.MutatingEvaluator) patch.Patcher, expression plugincel.ExpressionAccessor) {
		result.Mutators = append(result.Mutators, newPatcher(c.CompileMutatingEvaluator(expression, c.declared, environment.StoredExpressions)))
	}
	for _, mutation := range spec.Mutations {
		if mutation.JSONPatch != nil {
			add(patch.NewJSONPatcher, &patch.JSONPatchCondition{Expression: mutation.JSONPatch.Expression})
		} else {
			add(patch.NewApplyConfigurationPatcher, &patch.ApplyConfigurationCondition{Expression: mutation.ApplyConfiguration.Expression})
		}
	}
	return result
}
