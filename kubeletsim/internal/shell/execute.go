package shell

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/minicp-dev/minicp/kubeletsim/internal/thread"
)

// call is one run of a builtin or a tool. args are without its name.
type call struct {
	*shell
	ctx context.Context
	// tool is the last part of the name that it was called by.
	tool, calledAs string
	args           []string
	in             io.Reader
	out, err       io.Writer
	// replaces is set if the tool takes its shell's place, as with exec.
	replaces bool
	// failed is set by report.
	failed bool
}

// tool returns nil, an exitCode, a *Lack, or an error to print.
type tool func(c *call) error

type exitCode int

func (e exitCode) Error() string { return "exit code " + strconv.Itoa(int(e)) }

func (s *shell) simpleCommand(ctx context.Context, command *syntax.CallExpr) error {
	s.substituted = 0
	args, err := s.fields(ctx, command.Args)
	if err != nil {
		return s.fail(ctx, err)
	}
	saved := map[string]expand.Variable{}
	defer func() { s.pipeStatus = nil }()
	defer s.unhide(saved)
	for _, a := range command.Assigns {
		if len(args) > 0 {
			s.hide(saved, a.Name.Value)
		}
		if err := s.assign(ctx, a); err != nil {
			return s.fail(ctx, err)
		}
		if v := s.vars[a.Name.Value]; len(args) > 0 {
			v.Exported = true
			s.vars[a.Name.Value] = v
		}
	}
	if len(args) == 0 {
		s.status = s.substituted
		return nil
	} else if s.xtrace {
		_, _ = fmt.Fprintln(s.writer(ctx, 2), "+", strings.Join(args, " "))
	}
	if body := s.functions[args[0]]; body != nil {
		return s.callFunction(ctx, body, args[1:])
	}
	return s.builtinOrTool(ctx, args)
}

func (s *shell) builtinOrTool(ctx context.Context, args []string) error {
	if builtin := builtins()[args[0]]; builtin != nil {
		return s.invoke(ctx, builtin, args, false)
	}
	return s.execute(ctx, args, false)
}

func (s *shell) callFunction(ctx context.Context, body *syntax.Stmt, params []string) error {
	outer, wereSet, loops, hidden := s.params, s.paramsSet, s.loops, map[string]expand.Variable{}
	s.params, s.loops, s.locals = params, 0, append(s.locals, hidden)
	defer func() {
		s.params, s.paramsSet, s.loops, s.locals = outer, wereSet, loops, s.locals[:len(s.locals)-1]
		s.unhide(hidden)
	}()
	return stopReturn(s.statement(ctx, body))
}

// stopReturn takes the result of a function or a sourced file, which is where a return ends.
func stopReturn(err error) error {
	if errors.Is(err, leaveCall{}) {
		return nil
	}
	return err
}

var binDirs = []string{"", "/bin/", "/usr/bin/", "/sbin/", "/usr/sbin/", "/usr/local/bin/", "/busybox/"}

func findTool(name string) tool {
	if dir, base := path.Split(name); slices.Contains(binDirs, dir) {
		return tools()[base]
	}
	return nil
}

func missingTool(name string) *Lack { return &Lack{Command: name, What: "the command " + name} }

// findFile looks a command up in the container's files, by PATH if it has no slash.
func (s *shell) findFile(name string) string {
	candidates := []string{name}
	if !strings.Contains(name, "/") {
		candidates = nil
		for dir := range strings.SplitSeq(s.vars["PATH"].Str, ":") {
			candidates = append(candidates, path.Join(dir, name))
		}
	}
	for _, candidate := range candidates {
		if info, err := s.fs.Quiet().Stat(candidate); err == nil && !info.IsDir() {
			return candidate
		}
	}
	return ""
}

// execute runs what is not part of the shell itself: a script, a provided command, or a built-in tool.
func (s *shell) execute(ctx context.Context, args []string, replaces bool) error {
	s.depth++
	defer func() { s.depth-- }()
	if s.depth > maxDepth {
		return s.fail(ctx, fmt.Errorf("commands are nested more than %d deep", maxDepth))
	}
	run := findTool(args[0])
	if s.dry != nil {
		if run != nil && !predictable(args) {
			return s.needContainer()
		}
	} else if file := s.findFile(args[0]); file != "" {
		run = func(c *call) error { return c.runFile(file) }
	} else if provided := s.Provided(ctx, args, run != nil); provided != nil {
		run = func(c *call) error {
			var code int
			thread.From(ctx).Await(networkSettleTimeout, func() {
				free := thread.Detach(ctx)
				code = provided(free, Process{Args: args, Env: s.environment(), Stdin: s.reader(free, 0), Stdout: s.writer(free, 1), Stderr: s.writer(free, 2)})
			})
			return exitCode(code)
		}
	}
	if run == nil {
		run = func(*call) error { return missingTool(args[0]) }
	}
	return s.invoke(ctx, run, args, replaces)
}

// predictable tells the tools that need no container.
func predictable(args []string) bool {
	name := path.Base(args[0])
	return slices.Contains([]string{"sh", "bash", "ash", "dash", "sleep", "true", "false", "echo", "printf", "date", "test", "[", "exit"}, name) ||
		name == "tail" && slices.Equal(args[1:], []string{"-f", "/dev/null"})
}

// HowToSupply ends the message for a missing tool.
const HowToSupply = "supply it with a program's HandleExec, or with an exec reply in a PodBehavior"

func (s *shell) invoke(ctx context.Context, run tool, args []string, replaces bool) error {
	c := &call{shell: s, ctx: ctx, tool: path.Base(args[0]), calledAs: args[0], args: args[1:], replaces: replaces, in: s.reader(ctx, 0), out: s.writer(ctx, 1), err: s.writer(ctx, 2)}
	err := run(c)
	code, hasCode := errors.AsType[exitCode](err)
	lack, isLack := errors.AsType[*Lack](err)
	_, leavesLoop := errors.AsType[leaveLoop](err)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case leavesLoop || errors.Is(err, exitShell{}) || errors.Is(err, leaveCall{}):
		return err
	case hasCode || err == nil:
		s.status = cmp.Or(int(code), failureIf(c.failed))
	case isLack && s.Assume:
		return s.fail(ctx, lack)
	case isLack && lack.Command != "":
		s.complain(ctx, "%s: not found: this container is simulated, and has only minicp's small tools; %s", lack.Command, HowToSupply)
		s.status = codeNotFound
	case isLack:
		s.complain(ctx, "%s: %v; %s", c.tool, lack, HowToSupply)
		s.status = codeUsage
	case errors.Is(err, syscall.EPIPE):
		// SIGPIPE ends the shell itself if the writer was a builtin.
		if s.status = codeBrokenPipe; c.tool == "echo" || c.tool == "printf" {
			return exitShell{}
		}
	default:
		c.report(err)
		s.status = 1
	}
	return nil
}

// report prints an error, and lets the tool go on. It then exits with 1.
func (c *call) report(err error) {
	if err != nil && c.ctx.Err() == nil && !errors.Is(err, syscall.EPIPE) {
		_, _ = fmt.Fprintf(c.err, "%s: %s\n", c.tool, describe(err))
	}
	c.failed = c.failed || err != nil
}

// describe words a file's error as C programs do, since scripts match on that.
func describe(err error) string {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Sprintf("can't %s '%s': %s", failure.Op, failure.Path, strerror(failure.Err))
	}
	return err.Error()
}

func strerror(err error) string { return strings.ToUpper(err.Error()[:1]) + err.Error()[1:] }

func (c *call) printf(format string, args ...any) error {
	_, err := fmt.Fprintf(c.out, format, args...)
	return err
}

// run runs another command in a subshell, and returns its exit code.
func (c *call) run(ctx context.Context, sub *shell, args []string) error {
	sub.main = c.main && c.replaces
	sub.guard(ctx, func() error { return sub.execute(ctx, args, true) })
	return exitCode(sub.status)
}

// runFile runs a script by its first line.
func (c *call) runFile(name string) error {
	info, err := c.fs.Stat(name)
	if err != nil || info.Mode()&0o111 == 0 || info.NoExec {
		c.complain(c.ctx, "%s: Permission denied", name)
		return exitCode(codeCannotExecute)
	}
	content, err := c.fs.ReadFile(name)
	if err != nil {
		return err
	}
	interpreter := []string{"sh"}
	if first, _, _ := strings.Cut(string(content), "\n"); strings.HasPrefix(first, "#!") && len(strings.Fields(first[2:])) > 0 {
		interpreter = strings.Fields(first[2:])
	} else if bytes.IndexByte(content, 0) >= 0 {
		return lacks("a way to run the binary %s", name)
	}
	return c.run(c.ctx, c.subshell(), slices.Concat(interpreter, []string{name}, c.args))
}
