package admission

import (
	"slices"
	"strings"
	"sync"

	v1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation/field"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/matchconditions"
	"k8s.io/apiserver/pkg/cel/environment"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
)

// The CEL environments take long to build, so they wait for the first expression.
var (
	// BaseEnvironment is the environment that policies are compiled in.
	BaseEnvironment = sync.OnceValue(func() *environment.EnvSet {
		return environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion())
	})
	plainCompiler = sync.OnceValue(func() plugincel.Compiler { return plugincel.NewCompiler(BaseEnvironment()) })
)

// scope is what an expression may refer to.
type scope struct {
	compiler plugincel.Compiler
	declared plugincel.OptionalVariableDeclarations
}

func (s scope) compile(f *check.Field, expression plugincel.ExpressionAccessor) {
	if f.RequireIf(strings.TrimSpace(expression.GetExpression()) == "", "expression is not specified") {
		report(f, s.compiler.CompileCELExpression(expression, s.declared, environment.NewExpressions))
	}
}

func report(f *check.Field, result plugincel.CompilationResult) {
	if result.Error != nil {
		f.Invalid(result.ExpressionAccessor.GetExpression(), result.Error.Detail)
	}
}

// declareVariables checks a policy's variables, and returns the scope of its other expressions.
func declareVariables(f *check.Field, variables []v1.Variable, hasParams bool) scope {
	s := scope{plainCompiler(), plugincel.OptionalVariableDeclarations{HasParams: hasParams, HasAuthorizer: true}}
	if len(variables) == 0 {
		return s
	}
	compiler, err := plugincel.NewCompositedCompiler(BaseEnvironment())
	if err != nil {
		f.Add(field.InternalError(f.Path(), err))
		return s
	}
	s.compiler = compiler
	for f, variable := range check.Each(f, variables) {
		f.At("name").RequireFormat(variable.Name, identifier)
		if f.At("expression").Require(strings.TrimSpace(variable.Expression)) {
			report(f.At("expression"), compiler.CompileAndStoreVariable(
				&validating.Variable{Name: variable.Name, Expression: variable.Expression}, s.declared, environment.NewExpressions))
		}
	}
	return s
}

func identifier(name string) []string {
	if slices.Contains(strings.Fields("true false null in as break const continue else for function if import let loop package namespace return var void while"), name) {
		return []string{"is a reserved word of CEL"}
	}
	return content.IsCIdentifier(name)
}

func validateConditions(f *check.Field, conditions []v1.MatchCondition, hasParams bool) {
	f.MaxItems(len(conditions), 64)
	var names check.Seen[string]
	for f, condition := range check.Each(f, conditions) {
		if f.At("name").RequireFormat(condition.Name, check.LabelKey) {
			names.Unique(f.At("name"), condition.Name)
		}
		declareVariables(f, nil, hasParams).compile(f.At("expression"), &matchconditions.MatchCondition{Expression: condition.Expression})
	}
}
