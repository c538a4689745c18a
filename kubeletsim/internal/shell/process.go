// Package shell runs a container's commands: a shell and the usual small tools, on the container's files and the pod network.
//
// mvdan.cc/sh parses scripts and expands words. This package executes the statements, in place of that library's
// interp, which makes the host's pipes and FIFOs and looks at its files where no handler can step in. A goroutine that
// waits on such a pipe would also stop a bubble's clock. TestNothingReachesTheHost checks what is called here.
package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"

	"mvdan.cc/sh/v3/expand"

	"github.com/minicp-dev/minicp/internal/activity"
	"github.com/minicp-dev/minicp/internal/clock"
	"github.com/minicp-dev/minicp/internal/podnet"
	"github.com/minicp-dev/minicp/kubeletsim/internal/thread"
	"github.com/minicp-dev/minicp/kubeletsim/internal/vfs"
)

// System is the container that processes run in.
type System struct {
	FS       vfs.FS
	Net      podnet.Host
	Listen   func(network, address string) (net.Listener, error)
	Clock    *clock.Clock
	Activity *activity.Counter
	Throttle *Throttle
	// Provided returns what a program or a PodBehavior does for a command, or nil. builtIn says that the shell has such a tool too.
	Provided func(ctx context.Context, args []string, builtIn bool) Command
	// Log is the container's own output.
	Log io.Writer
	// Go starts a goroutine that the container waits for when it is removed.
	Go func(func())

	threads atomic.Int32
}

// Command is a provided command. It returns the exit code.
type Command func(ctx context.Context, p Process) int

// Process is a command with its surroundings.
type Process struct {
	Args, Env []string
	// Stdin may be nil. Input, if set, takes its place.
	Stdin          io.Reader
	Input          *thread.Pipe
	Stdout, Stderr io.Writer
	TTY            bool
	// Assume ends the process as soon as it reaches something that minicp lacks, which is otherwise an ordinary failure.
	Assume bool
	// Endless is Prediction.Endless.
	Endless bool
	// Signals may be nil.
	Signals *Signals
}

// Result is how a process ended.
type Result struct {
	Code int
	// Lack is what ended a process with Assume.
	Lack *Lack
	// Signalled says that it had no trap for the SIGTERM that ended it.
	Signalled bool
}

// Lack is the error for a tool, option or file that a real container may have and a simulated one has not.
type Lack struct {
	// Command is set for a missing tool.
	Command string
	// What completes the sentence "minicp does not have ...".
	What string
}

func (l *Lack) Error() string { return "minicp does not have " + l.What }

func lacks(format string, args ...any) *Lack { return &Lack{What: fmt.Sprintf(format, args...)} }

// The exit codes of a shell.
const (
	codeUsage         = 2
	codeCannotExecute = 126
	codeNotFound      = 127
	codeInterrupted   = 130
	codeKilled        = 137
	codeBrokenPipe    = 141
	codeTerminated    = 143
)

var errTerminated = errors.New("terminated")

// job is the state that all threads of a process share.
type job struct {
	*System
	Process
	// ctx ends all threads, with abort.
	ctx   context.Context
	abort context.CancelCauseFunc
	// dry is set while a command is predicted. There is no System then.
	dry *dryRun

	steps, sleeps atomic.Int64
}

// Run runs a process on the calling goroutine, whose thread ctx carries. Its background jobs go on until ctx ends.
func (sys *System) Run(ctx context.Context, p Process) Result {
	j := &job{System: sys, Process: p}
	s := j.newShell(ctx, sys.FS)
	if p.Assume {
		s.fs.OnUnknown = func(name string) { j.abort(lacks("the file %s", name)) }
	}
	for _, entry := range p.Env {
		name, value, _ := strings.Cut(entry, "=")
		s.vars[name] = expand.Variable{Set: true, Exported: true, Kind: expand.String, Str: value}
	}
	j.Signals.attach(thread.From(ctx), j.abort)
	return j.run(s)
}

func (j *job) newShell(ctx context.Context, files vfs.FS) *shell {
	j.ctx, j.abort = context.WithCancelCause(ctx)
	j.Signals = cmp.Or(j.Signals, &Signals{})
	s := &shell{job: j, fs: files, main: true, vars: map[string]expand.Variable{}}
	s.fs.Umask = defaultUmask
	s.fds[0], s.fds[1], s.fds[2] = stream{reader: j.Stdin, pipe: j.Input}, stream{writer: j.Stdout}, stream{writer: j.Stderr}
	return s
}

func (j *job) run(s *shell) Result {
	s.guard(j.ctx, func() error { return s.execute(j.ctx, j.Args, true) })
	switch cause := context.Cause(j.ctx); {
	case cause == nil:
		return Result{Code: s.status}
	case errors.Is(cause, errTerminated):
		return Result{Code: codeTerminated, Signalled: true}
	default:
		lack, _ := errors.AsType[*Lack](cause)
		return Result{Code: codeKilled, Lack: lack}
	}
}

// Has reports whether a name, bare or in a standard directory, is one of the built-in tools.
func Has(name string) bool { return findTool(name) != nil }
