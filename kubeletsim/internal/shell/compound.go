package shell

import (
	"context"
	"errors"
	"regexp"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/pattern"
	"mvdan.cc/sh/v3/syntax"
)

func (s *shell) command(ctx context.Context, command syntax.Command) error {
	switch c := command.(type) {
	case nil:
		s.status = 0
	case *syntax.CallExpr:
		return s.simpleCommand(ctx, c)
	case *syntax.Block:
		return s.statements(ctx, c.Stmts)
	case *syntax.Subshell:
		sub := s.subshell()
		if s.bash {
			sub.loops = 0
		}
		sub.guard(ctx, func() error { return sub.statements(ctx, c.Stmts) })
		s.status = sub.status
	case *syntax.BinaryCmd:
		if c.Op == syntax.Pipe || c.Op == syntax.PipeAll {
			return s.pipeline(ctx, c)
		}
		if err := s.condition(ctx, c.X); err != nil || (s.status == 0) != (c.Op == syntax.AndStmt) {
			return err
		}
		return s.statement(ctx, c.Y)
	case *syntax.IfClause:
		return s.ifClause(ctx, c)
	case *syntax.WhileClause:
		return s.loop(ctx, c.Do, func(int) (bool, error) {
			err := s.condition(ctx, c.Cond...)
			return (s.status == 0) != c.Until, err
		})
	case *syntax.ForClause:
		return s.forClause(ctx, c)
	case *syntax.CaseClause:
		return s.caseClause(ctx, c)
	case *syntax.FuncDecl:
		if s.functions == nil {
			s.functions = map[string]*syntax.Stmt{}
		}
		s.functions[c.Name.Value], s.status = c.Body, 0
		s.dry.changed()
	case *syntax.DeclClause:
		return s.declare(ctx, c)
	case *syntax.ArithmCmd:
		return s.arithmeticCommand(ctx, c.X)
	case *syntax.LetClause:
		return s.arithmeticCommand(ctx, c.Exprs...)
	case *syntax.TestClause:
		holds, err := s.extendedTest(ctx, c.X)
		if s.status = failureIf(!holds); err != nil {
			return s.fail(ctx, err)
		}
	case *syntax.TimeClause:
		if c.Stmt != nil {
			return s.statement(ctx, c.Stmt)
		}
	default:
		return s.fail(ctx, lacks("support for the statement in line %d", command.Pos().Line()))
	}
	return nil
}

func (s *shell) arithmeticCommand(ctx context.Context, expressions ...syntax.ArithmExpr) error {
	for _, expression := range expressions {
		value, err := expand.Arithm(s.expansion(ctx), expression)
		if s.status = failureIf(value == 0); err != nil {
			return s.fail(ctx, err)
		}
	}
	return nil
}

func (s *shell) ifClause(ctx context.Context, clause *syntax.IfClause) error {
	for ; clause != nil; clause = clause.Else {
		if err := s.condition(ctx, clause.Cond...); err != nil {
			return err
		} else if len(clause.Cond) == 0 || s.status == 0 {
			return s.statements(ctx, clause.Then)
		}
	}
	s.status = 0
	return nil
}

// loop runs body for as long as next, which is given the number of the iteration, says so.
func (s *shell) loop(ctx context.Context, body []*syntax.Stmt, next func(iteration int) (bool, error)) error {
	s.loops++
	defer func() { s.loops-- }()
	var mark loopMark
	for iteration, status := 0, 0; ; iteration++ {
		s.dry.iterate(&mark, iteration)
		more, err := next(iteration)
		if err == nil && !more {
			s.status = status
			return nil
		} else if err == nil {
			err = s.statements(ctx, body)
		}
		status = s.status
		switch leave, leaves := errors.AsType[leaveLoop](err); {
		case leaves && leave.levels > 1:
			return leaveLoop{leave.levels - 1, leave.resume}
		case leaves && !leave.resume:
			return nil
		case !leaves && err != nil:
			return err
		}
	}
}

func (s *shell) forClause(ctx context.Context, clause *syntax.ForClause) (err error) {
	if counted, ok := clause.Loop.(*syntax.CStyleLoop); ok {
		return s.loop(ctx, clause.Do, func(iteration int) (bool, error) {
			advance := counted.Post
			if iteration == 0 {
				advance = counted.Init
			}
			for _, expression := range []syntax.ArithmExpr{advance, counted.Cond} {
				if s.status = 0; expression != nil {
					if err := s.arithmeticCommand(ctx, expression); err != nil {
						return false, err
					}
				}
			}
			return s.status == 0, nil
		})
	}
	words, items := clause.Loop.(*syntax.WordIter), s.params
	if clause.Select {
		return s.fail(ctx, lacks("select"))
	} else if words.InPos.IsValid() {
		if items, err = s.fields(ctx, words.Items); err != nil {
			return s.fail(ctx, err)
		}
	}
	return s.loop(ctx, clause.Do, func(iteration int) (bool, error) {
		if iteration == len(items) {
			return false, nil
		} else if err := s.setText(words.Name.Value, items[iteration]); err != nil {
			return false, s.fail(ctx, err)
		}
		return true, nil
	})
}

func (s *shell) caseClause(ctx context.Context, clause *syntax.CaseClause) error {
	word, err := expand.Literal(s.expansion(ctx), clause.Word)
	if err != nil {
		return s.fail(ctx, err)
	}
	matched, before := false, s.status
	for _, item := range clause.Items {
		for _, candidate := range item.Patterns {
			if !matched {
				if matched, err = s.matches(ctx, candidate, word); err != nil {
					return s.fail(ctx, err)
				}
			}
		}
		if s.status = 0; !matched {
			continue
		} else if len(item.Stmts) > 0 {
			s.status = before
		}
		if err := s.statements(ctx, item.Stmts); err != nil || item.Op == syntax.Break {
			return err
		}
		matched = item.Op == syntax.Fallthrough
	}
	return nil
}

func (s *shell) matches(ctx context.Context, word *syntax.Word, text string) (bool, error) {
	glob, err := expand.Pattern(s.expansion(ctx), word)
	if err != nil {
		return false, err
	}
	return Match(glob, text), nil
}

// Match reports whether a text matches a shell pattern, in which * stands for any text.
func Match(glob, text string) bool {
	expression, err := pattern.Regexp(glob, pattern.EntireString)
	if err != nil {
		return glob == text
	}
	matched, _ := regexp.MatchString(expression, text)
	return matched
}
