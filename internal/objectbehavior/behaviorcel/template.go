package behaviorcel

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// maxExpressions bounds the time that compiling one behavior takes.
const maxExpressions = 500

// template is a parsed JSON value whose strings may hold expressions. Results
// are only ever placed as values, so an object's text cannot add fields.
type template func(*evaluation) (any, error)

// compiler collects the errors of one behavior.
type compiler struct {
	errs        field.ErrorList
	expressions int
}

func (c *compiler) invalid(path *field.Path, text string, err error) {
	if len(text) > 200 {
		text = strings.ToValidUTF8(text[:200], "") + "..."
	}
	c.errs = append(c.errs, field.Invalid(path, text, err.Error()))
}

func (c *compiler) template(path *field.Path, value any) template {
	switch value := value.(type) {
	case string:
		return c.text(path, value)
	case []any:
		items := make([]template, len(value))
		for i, item := range value {
			items[i] = c.template(path.Index(i), item)
		}
		return func(e *evaluation) (_ any, err error) {
			results := make([]any, len(items))
			for i := 0; i < len(items) && err == nil; i++ {
				results[i], err = items[i](e)
			}
			return results, err
		}
	case map[string]any:
		names, fields := slices.Sorted(maps.Keys(value)), map[string]template{}
		for _, name := range names {
			if strings.Contains(name, "${") {
				c.invalid(path, name, errors.New("a key cannot hold an expression: write the whole map as one expression"))
			}
			fields[name] = c.template(path.Child(name), value[name])
		}
		return func(e *evaluation) (_ any, err error) {
			results := map[string]any{}
			for i := 0; i < len(names) && err == nil; i++ {
				results[names[i]], err = fields[names[i]](e)
			}
			return results, err
		}
	}
	return constant(value)
}

func constant(value any) template { return func(*evaluation) (any, error) { return value, nil } }

// text compiles a string. One that is a single expression keeps that expression's type.
func (c *compiler) text(path *field.Path, text string) template {
	literals, sources, err := split(text)
	if err != nil {
		c.invalid(path, text, err)
		return constant(text)
	}
	parts := make([]template, len(sources))
	for i, source := range sources {
		if c.expressions++; c.expressions > maxExpressions {
			if c.expressions == maxExpressions+1 {
				c.invalid(path, text, fmt.Errorf("a behavior may have at most %d expressions", maxExpressions))
			}
			return constant(text)
		}
		x, err := compileExpression(source)
		if err != nil {
			c.invalid(path, text, fmt.Errorf("%w (write $${ for a literal ${)", err))
		}
		parts[i] = func(e *evaluation) (any, error) {
			value, err := e.eval(x)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", path, err)
			}
			return value, nil
		}
	}
	if len(parts) == 1 && literals[0]+literals[1] == "" {
		return parts[0]
	}
	return func(e *evaluation) (any, error) {
		var result strings.Builder
		for i, part := range parts {
			value, err := part(e)
			if err != nil {
				return nil, err
			}
			result.WriteString(literals[i] + asText(value))
		}
		return result.String() + literals[len(parts)], nil
	}
}

// asText writes a string as it is, null as nothing, and any other value as JSON.
func asText(value any) string {
	if text, ok := value.(string); ok || value == nil {
		return text
	}
	// Only NaN and the infinities fail.
	text, err := json.Marshal(value)
	if err != nil {
		return fmt.Sprint(value)
	}
	return string(text)
}

// split cuts "a${x}b$${c}" into the literals "a" and "b${c}", and the expression "x" between them.
func split(text string) (literals, expressions []string, err error) {
	var literal strings.Builder
	for {
		before, after, found := strings.Cut(text, "${")
		if !found {
			return append(literals, literal.String()+text), expressions, nil
		}
		literal.WriteString(before)
		if strings.HasSuffix(before, "$") {
			literal.WriteByte('{')
			text = after
			continue
		}
		end := closingBrace(after)
		if end < 0 {
			return nil, nil, errors.New("${ has no closing }")
		}
		literals, expressions, text = append(literals, literal.String()), append(expressions, after[:end]), after[end+1:]
		literal.Reset()
	}
}

// closingBrace skips the braces of CEL's maps, and those in its strings.
func closingBrace(text string) int {
	depth, quote := 0, byte(0)
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case quote != 0 && c == '\\':
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '"' || c == '\'':
			quote = c
		case c == '{':
			depth++
		case c == '}' && depth == 0:
			return i
		case c == '}':
			depth--
		}
	}
	return -1
}
