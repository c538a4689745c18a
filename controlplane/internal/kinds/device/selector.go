package device

import (
	"sync"

	v1 "k8s.io/api/resource/v1"
	"k8s.io/apiserver/pkg/cel/environment"
	dracel "k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/utils/lru"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/internal/devicestate"
)

// validSelectors remembers the expressions that compiled, since each claim of a template repeats the template's.
// The result depends only on the process's features.
var validSelectors = sync.OnceValue(func() *lru.Cache { return lru.New(128) })

func validateSelectors(f *check.Field, selectors []v1.DeviceSelector) {
	for f, selector := range check.Each(f, selectors) {
		at := f.At("cel.expression")
		if f.At("cel").RequireIf(selector.CEL == nil, "") && at.MaxLength(len(selector.CEL.Expression), v1.CELSelectorExpressionMaxLength) {
			validateExpression(at, selector.CEL.Expression)
		}
	}
}

func validateExpression(f *check.Field, expression string) {
	if _, valid := validSelectors().Get(expression); valid {
		return
	}
	switch result := dracel.GetCompiler(devicestate.CELFeatures()).CompileCELExpression(expression, dracel.Options{EnvType: new(environment.NewExpressions)}); {
	case result.Error != nil:
		f.Invalid(expression, result.Error.Detail)
	case result.MaxCost > v1.CELSelectorExpressionMaxCost:
		f.Forbidden("too complex, exceeds cost limit")
	default:
		validSelectors().Add(expression, nil)
	}
}
