package behaviorcel

import (
	"encoding/base64"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/ext"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/version"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/environment"
)

const (
	maxExpressionBytes = 4096
	// maxResultBytes bounds all the values of one run together.
	maxResultBytes = 3 << 20
)

// celEnv is Kubernetes' CEL environment, with its limit on the cost of one expression.
var celEnv = sync.OnceValues(func() (*cel.Env, error) {
	set, err := environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion()).Extend(environment.VersionedOptions{
		IntroducedVersion: version.MajorMinor(1, 0),
		EnvOptions:        []cel.EnvOption{cel.Variable("object", cel.DynType), cel.Variable("now", cel.TimestampType), ext.Encoders()},
	})
	if err != nil {
		return nil, err
	}
	return set.Env(environment.StoredExpressions)
})

type expression struct {
	program cel.Program
	result  *cel.Type
}

func compileExpression(source string) (*expression, error) {
	if len(source) > maxExpressionBytes {
		return nil, fmt.Errorf("an expression may have at most %d bytes", maxExpressionBytes)
	}
	env, err := celEnv()
	if err != nil {
		return nil, err
	}
	ast, issues := env.Compile(source)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, fmt.Errorf("compilation failed at column %d of the expression: %s", first.Location.Column()+1, first.Message)
	}
	program, err := env.Program(ast)
	return &expression{program, ast.OutputType()}, err
}

// evaluation is the variables and the remaining budgets of one run.
type evaluation struct {
	variables map[string]any
	cost      uint64
	bytes     int
}

func newEvaluation(object map[string]any, now time.Time) *evaluation {
	return &evaluation{variables: map[string]any{"object": object, "now": now}}
}

// eval returns the expression's result as a JSON value.
func (e *evaluation) eval(x *expression) (any, error) {
	result, details, err := x.program.Eval(e.variables)
	if err != nil {
		return nil, err
	}
	if cost := details.ActualCost(); cost != nil {
		e.cost += *cost
	}
	if e.cost > celconfig.RuntimeCELCostBudget {
		return nil, errors.New("the behavior's expressions together exceed CEL's cost budget")
	}
	return e.toJSON(result)
}

// toJSON counts the size as it goes: a cheap expression can refer to one large value many times.
func (e *evaluation) toJSON(value ref.Val) (any, error) {
	e.bytes += 8
	switch value := value.(type) {
	case types.String:
		e.bytes += len(value)
	case types.Bytes:
		e.bytes += len(value)
	}
	if e.bytes > maxResultBytes {
		return nil, fmt.Errorf("the behavior's values together exceed %d MiB", maxResultBytes>>20)
	}
	switch value := value.(type) {
	case types.String, types.Int, types.Double, types.Bool:
		return value.Value(), nil
	case types.Uint:
		return e.toJSON(value.ConvertToType(types.IntType))
	case types.Null:
		return nil, nil
	case types.Bytes:
		return base64.StdEncoding.EncodeToString(value), nil
	case types.Timestamp:
		return value.UTC().Format(time.RFC3339), nil
	case types.Duration:
		return value.Duration.String(), nil
	case *types.Optional:
		if !value.HasValue() {
			return nil, nil
		}
		return e.toJSON(value.GetValue())
	case traits.Mapper:
		return e.mapToJSON(value)
	case traits.Lister:
		items := []any{}
		for each := value.Iterator(); each.HasNext() == types.True; {
			item, err := e.toJSON(each.Next())
			if err != nil {
				return nil, err
			}
			items = append(items, item)
		}
		return items, nil
	}
	if quantity, ok := value.Value().(*resource.Quantity); ok {
		return quantity.String(), nil
	}
	return nil, fmt.Errorf("a value of type %s has no JSON form", value.Type().TypeName())
}

func (e *evaluation) mapToJSON(value traits.Mapper) (_ map[string]any, err error) {
	fields := map[string]any{}
	for each := value.Iterator(); each.HasNext() == types.True; {
		key := each.Next()
		name, ok := key.(types.String)
		if !ok {
			return nil, errors.New("a map's keys must be strings")
		}
		e.bytes += len(name)
		if fields[string(name)], err = e.toJSON(value.Get(key)); err != nil {
			return nil, err
		}
	}
	return fields, nil
}
