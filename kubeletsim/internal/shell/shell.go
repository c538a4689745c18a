package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/minicp-dev/minicp/kubeletsim/internal/vfs"
)

// shell is the state of one shell or subshell.
type shell struct {
	*job
	fs  vfs.FS
	fds [10]stream
	// main is set for the shell that gets the process's signals.
	main bool

	vars      map[string]expand.Variable
	varBytes  int
	locals    []map[string]expand.Variable // what each running function has hidden
	functions map[string]*syntax.Stmt
	name      string
	params    []string

	errexit, nounset, pipefail, xtrace, noglob, allexport, errtrace bool
	// bash is set for a shell that was started under that name. SECONDS counts from began.
	bash  bool
	began time.Time
	// testing counts the enclosing conditions, in which errexit does not apply.
	testing, depth int
	// loops counts the enclosing loops of the running function, and sourcing the files that are being sourced.
	loops, sourcing int
	// paramsSet records that set has replaced the positional parameters.
	paramsSet bool
	// status is the exit code of the last command, and substituted that of the last command substitution.
	status, substituted int
	// pipeStatus has the exit codes of the last command, if that was a pipeline.
	pipeStatus        []int
	exitTrap, errTrap string
	keepRedirects     bool
	// exiting tells an exit that was asked for from one by an error.
	exiting    bool
	background []*child
	// outputs is set in a background job and its subshells.
	outputs *jobOutputs
}

// The errors that carry control flow.
type (
	exitShell struct{}
	leaveCall struct{}
	leaveLoop struct {
		levels int
		resume bool
	}
)

func (exitShell) Error() string { return "exit" }
func (leaveCall) Error() string { return "return" }
func (leaveLoop) Error() string { return "break" }

func (s *shell) subshell() *shell {
	sub := *s
	sub.vars, sub.functions, sub.locals = maps.Clone(s.vars), maps.Clone(s.functions), nil
	sub.main, sub.exitTrap, sub.background = false, "", nil
	if !s.errtrace {
		sub.errTrap = ""
	}
	return &sub
}

func (s *shell) complain(ctx context.Context, format string, args ...any) {
	_, _ = fmt.Fprintf(s.writer(ctx, 2), "%s: %s\n", cmp.Or(s.name, "sh"), fmt.Sprintf(format, args...))
}

// guard runs the whole life of a shell, and leaves its exit code in status.
func (s *shell) guard(ctx context.Context, run func() error) {
	defer func() {
		if cause := recover(); cause != nil {
			s.status = codeUsage
			_ = s.fail(ctx, lacks("support for this script (%v)", cause))
		}
	}()
	if err := run(); err == nil && s.main {
		_ = s.runTrap(ctx)
	}
	if trap, status := s.exitTrap, s.status; trap != "" && ctx.Err() == nil {
		if s.exitTrap = ""; !errors.Is(s.script(ctx, trap), exitShell{}) {
			s.status = status
		}
	}
}

// fail handles an error that ends a shell which is not interactive.
func (s *shell) fail(ctx context.Context, err error) error {
	if unset, ok := errors.AsType[expand.UnsetParameterError](err); ok && s.Assume && unset.Node.Param != nil {
		// The image may define it.
		err = lacks("the variable %s", unset.Node.Param.Value)
	}
	if lack, ok := errors.AsType[*Lack](err); ok && s.Assume {
		s.abort(lack)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	s.complain(ctx, "%v", err)
	s.status = codeUsage
	return exitShell{}
}

func (s *shell) script(ctx context.Context, text string) error {
	if len(text) > maxScriptBytes {
		return s.fail(ctx, lacks("support for scripts of over %d KiB", maxScriptBytes>>10))
	} else if strings.Contains(text, "PWD") && s.needContainer() != nil {
		return errLive
	}
	escapes := strings.Contains(text, `\`)
	// A shell runs the commands before a syntax error.
	for statement, err := range syntax.NewParser().StmtsSeq(strings.NewReader(text)) {
		if err != nil {
			return s.fail(ctx, fmt.Errorf("syntax error: %w", err))
		} else if escapes {
			resolveEscapes(statement)
		}
		rewriteOperands(statement)
		if err := s.statement(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

func (s *shell) statements(ctx context.Context, list []*syntax.Stmt) error {
	for _, statement := range list {
		if err := s.statement(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// condition runs statements without errexit.
func (s *shell) condition(ctx context.Context, list ...*syntax.Stmt) error {
	s.testing++
	defer func() { s.testing-- }()
	return s.statements(ctx, list)
}

func (s *shell) runTrap(ctx context.Context) error {
	if !s.main {
		return nil
	}
	action, status := s.Signals.due(true), s.status
	if action == "" {
		return nil
	}
	err := s.script(ctx, action)
	if err == nil {
		s.status = status
	}
	return err
}

func (s *shell) statement(ctx context.Context, st *syntax.Stmt) error {
	if err := s.step(ctx); err != nil {
		return err
	} else if err := s.runTrap(ctx); err != nil {
		return err
	}
	s.depth++
	defer func() { s.depth-- }()
	switch {
	case s.depth > maxDepth:
		return s.fail(ctx, fmt.Errorf("commands are nested more than %d deep", maxDepth))
	case st.Background:
		return s.startBackground(ctx, st)
	case st.Negated:
		plain := *st
		plain.Negated = false
		err := s.condition(ctx, &plain)
		if err == nil {
			s.status = failureIf(s.status == 0)
		}
		return err
	}
	err := s.redirected(ctx, st.Redirs, func() error {
		if s.outputs != nil && s.outputs.last == st {
			s.outputs.keep(s.fds[:])
		}
		return s.command(ctx, st.Cmd)
	})
	if err != nil {
		return err
	}
	if s.testing == 0 && s.status != 0 && endsOnFailure(st.Cmd) {
		return s.commandFailed(ctx)
	}
	return context.Cause(ctx)
}

// commandFailed runs the ERR trap, and applies errexit.
func (s *shell) commandFailed(ctx context.Context) error {
	if trap, status := s.errTrap, s.status; trap != "" && (s.errtrace || len(s.locals) == 0) {
		s.errTrap = ""
		err := s.script(ctx, trap)
		if s.errTrap = trap; err != nil {
			return err
		}
		s.status = status
	}
	if s.errexit {
		return exitShell{}
	}
	return context.Cause(ctx)
}

// endsOnFailure tells the commands that errexit applies to. A compound command has had its parts checked.
func endsOnFailure(command syntax.Command) bool {
	switch command := command.(type) {
	case *syntax.BinaryCmd:
		return command.Op == syntax.Pipe || command.Op == syntax.PipeAll
	case *syntax.IfClause, *syntax.WhileClause, *syntax.ForClause, *syntax.CaseClause, *syntax.Block:
		return false
	}
	return true
}

func failureIf(failed bool) int {
	if failed {
		return 1
	}
	return 0
}
