package containers

import (
	"cmp"
	"context"
	"io"
	"path"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podnet"
	"github.com/minicp-dev/minicp/internal/stopsignal"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
	"github.com/minicp-dev/minicp/kubeletsim/internal/life"
	"github.com/minicp-dev/minicp/kubeletsim/internal/shell"
	"github.com/minicp-dev/minicp/kubeletsim/internal/thread"
	"github.com/minicp-dev/minicp/kubeletsim/internal/vfs"
	"github.com/minicp-dev/minicp/kubeletsim/program"
)

const (
	// settleTimeout is how long Settle waits for a process that has just been started or signalled, if it does not block in a
	// call that minicp can see.
	settleTimeout = 100 * time.Millisecond
	// startWindow is how long after its start a connection or an exec waits for a process to listen or to supply its commands.
	startWindow = 500 * time.Millisecond
	// maxMessageBytes is a kubelet's limit for one container's termination message.
	maxMessageBytes = 4096
)

// run is one run of a container, from its start to its exit.
type run struct {
	*Runtime
	container
	// ctx ends when the run is killed.
	ctx       context.Context
	cancel    context.CancelFunc
	host      podnet.Host
	variables map[string]string
	env       []string
	layers    []*vfs.Volume
	system    *shell.System
	log       output
	stdin     thread.Pipe
	signals   shell.Signals
	resources resources
	// stopping ends at SIGTERM.
	stopping context.Context
	signal   context.CancelCauseFunc

	// The runtime's lock guards these.
	state     life.Process
	script    behavior.Script // as of the start of the process
	startedAt time.Time       // in wall time
	settled   func()
	checking  map[behavior.Check]time.Time
	commands  map[string]program.ExecFunc
	listened  sets.Set[podnet.Port]
	// offered is closed and replaced when a listener or a command is added.
	offered  chan struct{}
	attached bool
}

func (r *Runtime) newRun(box *sandbox, c container) *run {
	n := &run{
		Runtime: r, container: c, host: r.Network.In(c.pod), settled: func() {}, offered: make(chan struct{}),
		checking: map[behavior.Check]time.Time{}, commands: map[string]program.ExecFunc{}, listened: sets.New[podnet.Port](),
	}
	n.ctx, n.cancel = context.WithCancel(r.ctx)
	n.stopping, n.signal = context.WithCancelCause(n.ctx)
	began := r.startOf(c)
	n.log.now, n.variables = r.Env.Clock.Now, r.environment(box, c, began)
	n.system = &shell.System{
		FS: n.fileSystem(box, began), Net: n.host, Listen: n.Listen, Clock: r.Env.Clock, Activity: r.Env.Activity,
		Throttle: &r.throttle, Provided: n.provided, Log: n.log.writer(false), Go: r.spawn,
	}
	n.env = withDefaults(n.variables, n.host.Hostname(), n.system.FS.User, c.spec.TTY)
	if !c.spec.Stdin {
		n.stdin.CloseWrite()
	}
	return n
}

// start starts the container's own process, if it has one. The lock is held.
func (r *run) start(box *sandbox, latest container) {
	r.script = r.scriptOf(latest)
	process := r.runCommand
	if waiting := box.replacements[r.spec.Name]; waiting != nil && waiting.replaces != r.status.ContainerID {
		delete(box.replacements, r.spec.Name)
		r.script.OnHost()
		r.state.OnHost, process = true, waiting.process(r)
	} else if r.script.Program {
		process = r.runProgram
	} else if !r.script.Live {
		return
	}
	r.state.Started, r.startedAt = true, time.Now()
	for _, line := range behaviorLines(r.script) {
		r.log.add(line, false)
	}
	ctx, t := thread.New(r.ctx, r.Env.Activity)
	r.spawn(func() {
		defer t.End()
		process(ctx)
	})
}

// end records how the process ended. The first call counts.
func (r *run) end(how life.Process) {
	message, _ := r.system.FS.ReadFile(r.spec.TerminationMessagePath)
	r.mu.Lock()
	if r.state.Ended.IsZero() && r.ctx.Err() == nil {
		r.state.Ended, r.state.ExitCode, r.state.Signalled, r.state.Assumed = r.Env.Clock.Now(), how.ExitCode, how.Signalled, how.Assumed
		r.state.Message, r.state.Output = strings.ToValidUTF8(string(message[max(len(message)-maxMessageBytes, 0):]), ""), r.log.tail(maxMessageBytes)
		if !how.Assumed {
			r.kill()
		}
		r.announce()
		r.kubelets.Sync(kube.KeyOf(r.pod))
	}
	settled := r.settled
	r.mu.Unlock()
	settled()
}

// kill ends all that runs in the container, and frees what it holds but its log.
func (r *run) kill() {
	r.cancel()
	r.resources.closeAll()
	r.stdin.CloseRead()
	for _, layer := range r.layers {
		layer.Free()
	}
}

// terminate sends the stop signal, once.
func (r *run) terminate() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopping.Err() == nil {
		if r.script.Command == nil {
			r.hold()
		}
		r.signal(program.ErrTerminated)
		r.signals.Send(stopsignal.Of(r.spec))
	}
}

// hold makes Settle wait a little for a process that is not a script. The lock is held.
func (r *run) hold() {
	before := r.settled
	r.settled = thread.Hold(r.Env.Activity, settleTimeout)
	before()
}

func (r *run) runCommand(ctx context.Context) {
	result := shell.Result{Lack: &shell.Lack{What: "the image's program"}}
	if args := r.script.Command; args != nil {
		if r.script.Shell == "" {
			args = r.expand(args...)
		}
		result = r.system.Run(ctx, shell.Process{
			Args: args, Env: r.env, Input: &r.stdin, Stdout: r.log.writer(false), Stderr: r.log.writer(true), TTY: r.spec.TTY,
			// Somebody who types commands is told of a missing tool, as in exec.
			Assume: !r.spec.Stdin || len(args) > 1 || !shell.Has(args[0]), Endless: r.script.Endless, Signals: &r.signals,
		})
	}
	if result.Lack != nil {
		r.note(assumptionNote(behavior.Assumption{Missing: result.Lack.What}))
		if !r.spec.StdinOnce || r.role == behavior.Init || metav1.GetControllerOfNoCopy(r.pod) != nil {
			r.end(life.Process{Assumed: true})
			return
		}
		// The container was started for one client, so it ends when that has no more to say.
		reading, stop := context.WithCancel(ctx)
		defer stop()
		defer context.AfterFunc(r.stopping, stop)()
		_, err := io.Copy(io.Discard, r.stdin.For(reading))
		result = shell.Result{Signalled: err != nil}
	}
	r.end(life.Process{ExitCode: int32(result.Code), Signalled: result.Signalled})
}

// announce wakes those in awaitOffer. The lock is held.
func (r *run) announce() {
	close(r.offered)
	r.offered = make(chan struct{})
}

// awaitOffer waits until a process that has just started has something new to offer. It returns false if that is over.
func (r *run) awaitOffer(ctx context.Context, offered <-chan struct{}) bool {
	r.mu.Lock()
	left, ended := startWindow-time.Since(r.startedAt), !r.state.Ended.IsZero()
	r.mu.Unlock()
	if left <= 0 || ended {
		return false
	}
	select {
	case <-offered:
		return true
	case <-time.After(left):
	case <-ctx.Done():
	}
	return false
}

// provided implements shell.System.Provided.
func (r *run) provided(ctx context.Context, args []string, builtIn bool) shell.Command {
	if script := r.currentScript(); script.ExecReply(args) != nil {
		reply := script.ExecReply(args)
		return func(_ context.Context, p shell.Process) int {
			_, _ = io.WriteString(p.Stdout, reply.Stdout)
			_, _ = io.WriteString(p.Stderr, reply.Stderr)
			return int(reply.ExitCode)
		}
	}
	for {
		r.mu.Lock()
		command, offered, isProgram := r.commands[path.Base(args[0])], r.offered, r.script.Program
		r.mu.Unlock()
		if command != nil {
			return commandOf(command)
		} else if builtIn || !isProgram || !r.awaitOffer(ctx, offered) {
			return nil
		}
	}
}

// currentScript follows changes of the PodBehaviors and of the pod's labels.
func (r *run) currentScript() behavior.Script {
	return r.scriptOf(container{pod: cmp.Or(r.pods.Get(r.pod.Namespace, r.pod.Name), r.pod), spec: r.spec, role: r.role})
}
