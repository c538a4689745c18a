package shell

import (
	"context"
	"regexp"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

var (
	anyEscape = regexp.MustCompile(`\\.`)
	// quotedEscape matches the escapes that count within double quotes too.
	quotedEscape = regexp.MustCompile("\\\\[$`\"\\\\}]")
)

// resolveEscapes turns \x into 'x' in the words that are neither split nor patterns, where expand.Literal would keep the backslash.
func resolveEscapes(statement *syntax.Stmt) {
	for node := range syntax.Preorder(statement) {
		switch n := node.(type) {
		case *syntax.Assign:
			quoteEscapes(n.Value, anyEscape)
		case *syntax.Redirect:
			if n.Op != syntax.Hdoc && n.Op != syntax.DashHdoc {
				quoteEscapes(n.Word, anyEscape)
			}
		case *syntax.CaseClause:
			quoteEscapes(n.Word, anyEscape)
		case *syntax.UnaryTest:
			word, _ := n.X.(*syntax.Word)
			quoteEscapes(word, anyEscape)
		case *syntax.BinaryTest:
			word, _ := n.X.(*syntax.Word)
			quoteEscapes(word, anyEscape)
		case *syntax.ParamExp:
			if n.Repl != nil {
				quoteEscapes(n.Repl.With, anyEscape)
			}
		}
	}
}

func quoteEscapes(word *syntax.Word, escape *regexp.Regexp) {
	if word == nil {
		return
	}
	var parts []syntax.WordPart
	for _, part := range word.Parts {
		if literal, ok := part.(*syntax.Lit); ok {
			done := 0
			for _, at := range escape.FindAllStringIndex(literal.Value, -1) {
				parts = append(parts, &syntax.Lit{Value: literal.Value[done:at[0]]}, &syntax.SglQuoted{Value: literal.Value[at[0]+1 : at[1]]})
				done = at[1]
			}
			literal.Value = literal.Value[done:]
		}
		parts = append(parts, part)
	}
	word.Parts = parts
}

// regexpOf expands the right side of =~, where quoted text stands for itself.
func (s *shell) regexpOf(ctx context.Context, word *syntax.Word) (expression string, _ error) {
	for _, part := range word.Parts {
		text, err := expand.Literal(s.expansion(ctx), &syntax.Word{Parts: []syntax.WordPart{part}})
		if err != nil {
			return "", err
		}
		switch part.(type) {
		case *syntax.SglQuoted, *syntax.DblQuoted:
			text = regexp.QuoteMeta(text)
		}
		expression += text
	}
	return expression, nil
}
