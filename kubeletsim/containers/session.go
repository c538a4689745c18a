package containers

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
	"github.com/minicp-dev/minicp/kubeletsim/internal/shell"
	"github.com/minicp-dev/minicp/kubeletsim/internal/thread"
)

// Streams are a client's side of an exec or an attach. Any of them may be nil.
type Streams struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	TTY            bool
}

// outputs returns writers that are never nil. A terminal has one stream, and ends its lines with a carriage return too.
func (s Streams) outputs() (stdout, stderr io.Writer) {
	stdout, stderr = chunked{cmp.Or(s.Stdout, io.Discard)}, chunked{cmp.Or(s.Stderr, io.Discard)}
	if s.TTY {
		stdout = &terminalOutput{out: stdout}
		stderr = stdout
	}
	return stdout, stderr
}

// chunked splits long writes. A stream sends each write as one frame, and SPDY refuses a frame of 16 MiB.
type chunked struct{ out io.Writer }

func (c chunked) Write(data []byte) (written int, _ error) {
	for chunk := range slices.Chunk(data, 32<<10) {
		n, err := c.out.Write(chunk)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

// Session is a client's access to a running container.
type Session struct{ run *run }

// Open fails unless the container runs.
func (r *Runtime) Open(pod *corev1.Pod, container string) (Session, error) {
	run, err := r.ensure(kube.KeyOf(pod), container)
	return Session{run}, err
}

// OpenToAttach is Open, but also accepts a container that was started for a client and has ended before that came. A script
// can end sooner than any real container, and kubectl run would print its output twice if the attach failed.
func (r *Runtime) OpenToAttach(pod *corev1.Pod, container string) (Session, error) {
	session, err := r.Open(pod, container)
	r.mu.Lock()
	defer r.mu.Unlock()
	if box := r.sandboxes[pod.UID]; err != nil && box != nil {
		for _, run := range box.runs {
			if run.spec.Name == container && run.spec.StdinOnce && !run.attached && time.Since(run.startedAt) < attachWindow {
				return Session{run}, nil
			}
		}
	}
	return session, err
}

const attachWindow = 2 * time.Second

func feed(ctx context.Context, pipe *thread.Pipe, from io.Reader) {
	// The reader sees an error as the end of its input.
	_, _ = io.Copy(pipe.For(ctx), from)
	pipe.CloseWrite()
}

// Exec runs a command, and returns its exit code. If ctx ends first, the command is killed.
func (s Session) Exec(ctx context.Context, args []string, streams Streams) int {
	r := s.run
	stdout, stderr := streams.outputs()
	process := shell.Process{Args: args, Env: r.env, Stdout: shell.Remote{Writer: stdout}, Stderr: shell.Remote{Writer: stderr}, TTY: streams.TTY, Signals: &shell.Signals{}}
	// Jobs that the command leaves in the background outlive the request.
	running, kill := context.WithCancel(r.ctx)
	defer context.AfterFunc(ctx, kill)()
	if streams.Stdin != nil {
		process.Input = &thread.Pipe{}
		defer process.Input.CloseRead()
		go func() {
			defer process.Input.CloseWrite()
			pump(running, process.Input, streams, stdout, process.Signals)
		}()
	}
	// The pump must not share this thread: each would take the other's wake-ups.
	threaded, t := thread.New(running, r.Env.Activity)
	defer t.End()
	code := r.system.Run(threaded, process).Code

	// The command may have made or removed a file that a probe looks for.
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.state.AssumedChecks&^(behavior.PostStartHook|behavior.PreStopHook) != 0 {
		r.state.AssumedChecks &= behavior.PostStartHook | behavior.PreStopHook
		r.kubelets.Sync(kube.KeyOf(r.pod))
	}
	return code
}

// Attach connects to the container's own process, until that or ctx ends.
func (s Session) Attach(ctx context.Context, streams Streams) {
	r := s.run
	streams.TTY = streams.TTY && r.spec.TTY
	stdout, stderr := streams.outputs()
	entries, dropped, _ := r.log.read()
	sent := dropped + len(entries)
	r.mu.Lock()
	if !r.attached && r.spec.TTY && len(entries) > 0 && !strings.HasSuffix(entries[len(entries)-1].Text, "\n") {
		// The first client is shown the prompt that it has missed.
		sent--
	}
	r.attached = true
	r.mu.Unlock()
	if streams.Stdin != nil && r.spec.Stdin {
		go func() {
			if pump(ctx, &r.stdin, streams, stdout, &r.signals); r.spec.StdinOnce {
				r.stdin.CloseWrite()
			}
		}()
	}
	for over := false; ; {
		entries, dropped, changed := r.log.read()
		for _, entry := range entries[max(sent-dropped, 0):] {
			out := stdout
			if entry.Stderr {
				out = stderr
			}
			if _, err := io.WriteString(out, entry.Text); err != nil {
				return
			}
		}
		if sent = dropped + len(entries); over {
			return
		}
		select {
		case <-changed:
		case <-r.ctx.Done():
			over = true
		case <-ctx.Done():
			return
		}
	}
}
