package shell

import (
	"context"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// The operand of a parameter expansion is WORD in ${name:-WORD}, ${name#WORD} or ${name//pattern/WORD}. The library expands
// it as plain text, even if it is not used, and forgets what was quoted. So each operand is replaced by a ProcSubst node,
// for which the library calls expandOperand. These are the operators of such nodes; the parser's own have higher numbers.
const (
	// ifSet and ifUnset have a test, which expands to nothing if the parameter counts as unset, and the operand.
	ifSet syntax.ProcOperator = iota
	ifUnset
	// asReplacement has the parameter and the operand. It is metered, as the result's size can be the product of theirs.
	asReplacement
	// asPattern and asText have only the operand.
	asPattern
	asText
)

func wordOf(parts ...syntax.WordPart) *syntax.Word { return &syntax.Word{Parts: parts} }

func callback(op syntax.ProcOperator, args ...*syntax.Word) *syntax.ProcSubst {
	return &syntax.ProcSubst{Op: op, Stmts: []*syntax.Stmt{{Cmd: &syntax.CallExpr{Args: args}}}}
}

func argsOf(callback *syntax.ProcSubst) []*syntax.Word {
	return callback.Stmts[0].Cmd.(*syntax.CallExpr).Args
}

// hasOperator reports whether an expansion has an operand, and an operator with one of these characters.
func hasOperator(e *syntax.ParamExp, characters string) bool {
	return e.Exp != nil && e.Exp.Word != nil && strings.ContainsAny(e.Exp.Op.String(), characters)
}

func rewriteOperands(statement *syntax.Stmt) {
	var all []*syntax.ParamExp
	quoted := map[*syntax.ParamExp]bool{}
	markQuoted := func(parts []syntax.WordPart) {
		for _, part := range parts {
			if e, ok := part.(*syntax.ParamExp); ok && hasOperator(e, "-=+?") {
				quoted[e] = true
			}
		}
	}
	for node := range syntax.Preorder(statement) {
		switch n := node.(type) {
		case *syntax.DblQuoted:
			markQuoted(n.Parts)
		case *syntax.Redirect:
			if n.Hdoc != nil {
				markQuoted(n.Hdoc.Parts)
			}
		case *syntax.ParamExp:
			if all = append(all, n); quoted[n] {
				n.Exp.Word = inDoubleQuotes(n.Exp.Word)
			} else if hasOperator(n, "-=+?") {
				quoteEscapes(n.Exp.Word, anyEscape)
			}
		}
	}
	for _, e := range all {
		parameter := *e
		parameter.Exp, parameter.Repl = nil, nil
		switch {
		case e.Repl != nil && e.Repl.All && e.Repl.With != nil:
			e.Repl.With = wordOf(callback(asReplacement, wordOf(&parameter), e.Repl.With))
		case hasOperator(e, "#%"):
			e.Exp.Word = wordOf(callback(asPattern, e.Exp.Word))
		case hasOperator(e, "-=+?"):
			op := ifUnset
			if hasOperator(e, "+") {
				op = ifSet
			}
			parameter.Exp = &syntax.Expansion{Op: syntax.AlternateUnset, Word: wordOf(&syntax.Lit{Value: "set"})}
			if hasOperator(e, ":") {
				parameter.Exp.Op = syntax.AlternateUnsetOrNull
			}
			e.Exp.Word = wordOf(callback(op, wordOf(&parameter), e.Exp.Word))
		}
	}
}

// inDoubleQuotes returns an operand as it is read within double quotes, where a single quote is an ordinary character.
func inDoubleQuotes(operand *syntax.Word) *syntax.Word {
	if _, isQuoted := operand.Parts[0].(*syntax.DblQuoted); isQuoted && len(operand.Parts) == 1 {
		return operand
	}
	text := wordOf()
	for _, part := range operand.Parts {
		if single, ok := part.(*syntax.SglQuoted); ok && !single.Dollar {
			if parsed, err := syntax.NewParser().Document(strings.NewReader("'" + single.Value + "'")); err == nil {
				text.Parts = append(text.Parts, parsed.Parts...)
				continue
			}
		}
		text.Parts = append(text.Parts, part)
	}
	quoteEscapes(text, quotedEscape)
	return wordOf(&syntax.DblQuoted{Parts: text.Parts})
}

// isUsed runs the test of an ifSet or ifUnset.
func isUsed(config *expand.Config, p *syntax.ProcSubst) (bool, error) {
	result, err := expand.Literal(config, argsOf(p)[0])
	return err == nil && (result != "") == (p.Op == ifSet), err
}

func (m *meter) expandOperand(ctx context.Context, p *syntax.ProcSubst) (string, error) {
	if p.Op > asText {
		return "", lacks("process substitution")
	}
	config, args := m.config(ctx), argsOf(p)
	operand := args[len(args)-1]
	switch p.Op {
	case ifSet, ifUnset:
		if used, err := isUsed(config, p); !used {
			return "", err
		}
	case asPattern:
		return expand.Pattern(config, operand)
	case asReplacement:
		subject, err := expand.Literal(config, args[0])
		if err != nil {
			return "", err
		}
		with, err := expand.Literal(config, operand)
		m.charge(len(subject) * len(with))
		return with, err
	}
	return expand.Literal(config, operand)
}

// inlineOperands replaces each ${name-WORD} and ${name+WORD} whose operand is used by that operand, so that its quotes
// decide how the result is split. For example, ${x:+--name "$x"} gives two fields, whatever x has in it.
func inlineOperands(config *expand.Config, word *syntax.Word) (*syntax.Word, error) {
	inlined := wordOf()
	for _, part := range word.Parts {
		operand, err := usedOperand(config, part)
		if err == nil && operand != nil {
			operand, err = inlineOperands(config, operand)
		}
		if err != nil {
			return nil, err
		} else if operand == nil {
			inlined.Parts = append(inlined.Parts, part)
			continue
		}
		for _, part := range operand.Parts {
			if _, ok := part.(*syntax.Lit); ok {
				// The library splits the result of a callback, and not a literal.
				part = callback(asText, wordOf(part))
			}
			inlined.Parts = append(inlined.Parts, part)
		}
	}
	return inlined, nil
}

// usedOperand returns nil unless a part is a ${name-WORD} or ${name+WORD}, bare or in double quotes, whose operand is used.
func usedOperand(config *expand.Config, part syntax.WordPart) (*syntax.Word, error) {
	if quoted, ok := part.(*syntax.DblQuoted); ok && len(quoted.Parts) == 1 {
		part = quoted.Parts[0]
	}
	e, ok := part.(*syntax.ParamExp)
	if !ok || !hasOperator(e, "-+") {
		return nil, nil
	}
	p := e.Exp.Word.Parts[0].(*syntax.ProcSubst)
	if used, err := isUsed(config, p); !used {
		return nil, err
	}
	return argsOf(p)[1], nil
}
