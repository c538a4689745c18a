package shell

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/syntax"

	"github.com/minicp-dev/minicp/kubeletsim/internal/thread"
)

// child is a subshell on a thread of its own.
type child struct {
	id     int
	cancel context.CancelFunc

	mu      sync.Mutex
	waiters thread.Waiters
	done    bool
	status  int
}

// spawn runs a subshell on a new thread. finish runs there too, at the end.
func (s *shell) spawn(ctx context.Context, sub *shell, run func(context.Context) error, finish func()) (*child, error) {
	if err := s.needContainer(); err != nil {
		return nil, err
	}
	if s.threads.Add(1) > maxThreads {
		s.threads.Add(-1)
		return nil, s.fail(ctx, fmt.Errorf("can't fork: a container may have %d processes", maxThreads))
	}
	ctx, cancel := context.WithCancel(ctx)
	ctx, t := thread.New(ctx, s.Activity)
	c := &child{cancel: cancel}
	s.Go(func() {
		defer t.End()
		defer s.threads.Add(-1)
		if sub.guard(ctx, func() error { return run(ctx) }); ctx.Err() != nil {
			sub.status = codeTerminated
		}
		finish()
		cancel()
		c.mu.Lock()
		defer c.mu.Unlock()
		c.done, c.status = true, sub.status
		c.waiters.WakeAll()
	})
	return c, nil
}

// wait returns the child's exit code. It gives up when interrupted says so.
func (c *child) wait(ctx context.Context, interrupted func() bool) (status int, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for !c.done {
		if interrupted != nil && interrupted() {
			return codeTerminated, nil
		} else if err := c.waiters.Wait(ctx, &c.mu); err != nil {
			return 0, err
		}
	}
	return c.status, nil
}

func (c *child) finished() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.done
}

func (s *shell) pipeline(ctx context.Context, c *syntax.BinaryCmd) error {
	pipe, left, right := &thread.Pipe{}, s.subshell(), s.subshell()
	end := newWriteEnd(pipe)
	left.fds[1], right.fds[0] = stream{pipe: pipe, end: end}, stream{pipe: pipe}
	if c.Op == syntax.PipeAll {
		left.fds[2] = left.fds[1]
	}
	writer, err := s.spawn(ctx, left, func(ctx context.Context) error { return left.statement(ctx, c.X) }, end.close)
	if err != nil {
		return err
	}
	right.guard(ctx, func() error { return right.statement(ctx, c.Y) })
	pipe.CloseRead()
	status, err := writer.wait(ctx, nil)
	s.pipeStatus = []int{status, right.status}
	if longer, ok := c.X.Cmd.(*syntax.BinaryCmd); ok && err == nil && left.pipeStatus != nil && (longer.Op == syntax.Pipe || longer.Op == syntax.PipeAll) {
		s.pipeStatus = slices.Concat(left.pipeStatus, []int{right.status})
	}
	if s.status = right.status; s.pipefail && s.status == 0 {
		s.status = status
	}
	return err
}

// firstChildID is $! for a shell's first background job.
const firstChildID = 10

func (s *shell) startBackground(ctx context.Context, st *syntax.Stmt) error {
	sub, plain := s.subshell(), *st
	sub.fds[0], plain.Background = stream{}, false
	sub.outputs = newJobOutputs(sub, &plain)
	if group, ok := plain.Cmd.(*syntax.Subshell); ok {
		// The job is a subshell already, and an exec in it applies to the job.
		plain.Cmd = &syntax.Block{Stmts: group.Stmts}
	}
	closeOutputs := func() { sub.outputs.keep(nil) }
	// The job outlives the command that started it.
	started, err := s.spawn(s.ctx, sub, func(ctx context.Context) error { return sub.statement(ctx, &plain) }, closeOutputs)
	if err != nil {
		closeOutputs()
		return cmp.Or(context.Cause(ctx), err)
	}
	started.id = firstChildID
	if len(s.background) > 0 {
		started.id = s.background[len(s.background)-1].id + 1
	}
	if len(s.background) >= maxThreads {
		s.background = slices.DeleteFunc(s.background, (*child).finished)
	}
	s.background, s.status = append(s.background, started), 0
	return nil
}

func (s *shell) childByID(text string) *child {
	for _, c := range s.background {
		if strconv.Itoa(c.id) == text {
			return c
		}
	}
	return nil
}

func wait(c *call) error {
	trapped := func() bool { return c.main && c.Signals.due(false) != "" }
	jobs, code := c.background, 0
	if len(c.args) > 0 && c.args[0] != "-n" {
		jobs = nil
		for _, id := range c.args {
			if c.childByID(id) == nil {
				return exitCode(codeNotFound)
			}
			jobs = append(jobs, c.childByID(id))
		}
	} else if len(c.args) > 0 {
		return lacks("wait -n")
	}
	for _, waited := range jobs {
		status, err := waited.wait(c.ctx, trapped)
		if err != nil {
			return err
		} else if len(c.args) > 0 || trapped() {
			code = status
		}
	}
	return exitCode(code)
}

func kill(c *call) error {
	probe := false
	for _, arg := range c.args {
		switch target := c.childByID(arg); {
		case strings.HasPrefix(arg, "-"):
			probe = arg == "-0"
		case target != nil && target.finished():
			return fmt.Errorf("can't kill pid %s: No such process", arg)
		case target != nil && !probe:
			target.cancel()
		case target == nil && arg == "1" && !probe && c.Assume:
			c.Signals.Terminate()
		case target == nil:
			return lacks("the process %s", arg)
		}
	}
	return nil
}
