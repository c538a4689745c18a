package containers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"path"
	"regexp"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/clock"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/upgrade"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
	"github.com/minicp-dev/minicp/kubeletsim/internal/life"
	"github.com/minicp-dev/minicp/kubeletsim/internal/shell"
	"github.com/minicp-dev/minicp/kubeletsim/internal/thread"
	"github.com/minicp-dev/minicp/kubeletsim/program"
)

// Programs are the functions that stand in for images. They outlive a Runtime, as they do a restart. The zero value has none.
type Programs struct {
	mu  sync.Mutex
	all atomic.Pointer[[]imageProgram]
}

type imageProgram struct {
	images *regexp.Regexp
	run    program.Func
}

// Add makes a function stand in for the images that match a pattern. A later one wins over an earlier one.
func (p *Programs) Add(pattern string, run program.Func) error {
	if pattern == "" || run == nil {
		return errors.New(`a program needs a function and an image pattern, such as "example.com/db*"`)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.all.Store(new(append([]imageProgram{{behavior.ImagePattern(pattern), run}}, ptr.Deref(p.all.Load(), nil)...)))
	return nil
}

func (p *Programs) find(image string) program.Func {
	for _, candidate := range ptr.Deref(p.all.Load(), nil) {
		if candidate.images.MatchString(image) {
			return candidate.run
		}
	}
	return nil
}

// StartPrograms gives their programs to the containers that ran without one until now.
func (r *Runtime) StartPrograms() {
	for _, pod := range r.pods.List() {
		if pod.Status.StartTime != nil && !podstate.Finished(pod) {
			r.kubelets.Sync(kube.KeyOf(pod))
		}
	}
}

// The exit codes of a function.
const exitError, exitPanic, exitTerminated = 1, 2, 143

// guard calls a function of the user's, and gives its exit code to report, also if it panics or ends its goroutine.
func guard(ctx context.Context, stderr io.Writer, run func() error, report func(code int)) {
	code := exitPanic
	defer func() {
		if cause := recover(); cause != nil {
			_, _ = fmt.Fprintf(stderr, "panic: %v\n\n%s", cause, debug.Stack())
		}
		report(code)
	}()
	err := run()
	switch exit, isExit := errors.AsType[program.Exit](err); {
	case err == nil || isExit:
		code = int(exit) & 0xff
	case ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx))):
		code = exitTerminated
	default:
		_, _ = fmt.Fprintln(stderr, err)
		code = exitError
	}
}

func (r *run) runProgram(ctx context.Context) {
	r.mu.Lock()
	r.hold()
	r.mu.Unlock()
	thread.From(ctx).End()
	c := &program.Container{
		Pod: r.pod.DeepCopy(), Name: r.spec.Name, Image: r.spec.Image, Command: r.expand(r.spec.Command...), System: programSystem{r},
		Process: program.Process{Args: r.expand(r.spec.Args...), Env: slices.Clone(r.env), Stdin: r.stdin.For(r.ctx), Stdout: r.log.writer(false), Stderr: r.log.writer(true)},
	}
	guard(r.stopping, c.Stderr, func() error { return r.Programs.find(c.Image)(r.stopping, c) }, func(code int) { r.end(life.Process{ExitCode: int32(code)}) })
}

func commandOf(run program.ExecFunc) shell.Command {
	return func(ctx context.Context, p shell.Process) (code int) {
		process := &program.Process{Args: p.Args, Env: p.Env, Stdin: p.Stdin, Stdout: p.Stdout, Stderr: p.Stderr}
		guard(ctx, p.Stderr, func() error { return run(ctx, process) }, func(result int) { code = result })
		return code
	}
}

// programSystem implements program.System, without showing the rest of a run.
type programSystem struct{ run *run }

func (p programSystem) FS() program.FS {
	files := p.run.system.FS
	files.Dir = "/"
	return programFS{files}
}

func (p programSystem) Listen(network, address string) (net.Listener, error) {
	return p.run.Listen(network, address)
}

func (p programSystem) ListenPacket(network, address string) (net.PacketConn, error) {
	return p.run.listenPacket(network, address)
}

func (p programSystem) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := p.run.host.Dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return p.run.own(conn), nil
}

func (p programSystem) Now() time.Time { return p.run.Env.Clock.Now() }

func (p programSystem) Killed() <-chan struct{} { return p.run.ctx.Done() }

func (p programSystem) HandleExec(name string, command program.ExecFunc) {
	p.run.mu.Lock()
	defer p.run.mu.Unlock()
	p.run.commands[path.Base(name)] = command
	p.run.announce()
}

func (p programSystem) Go(do func()) {
	p.run.spawn(func() {
		guard(p.run.ctx, p.run.log.writer(true), func() error { do(); return nil }, func(code int) {
			if code != 0 {
				p.run.end(life.Process{ExitCode: int32(code)})
			}
		})
	})
}

func (p programSystem) Sleep(ctx context.Context, d time.Duration) error {
	r, fired := p.run, make(chan struct{})
	timer := r.Env.Clock.NewTimer(clock.Exact, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.hold()
		close(fired)
	})
	timer.Set(r.Env.Clock.Now().Add(d))
	defer timer.Stop()
	r.release()
	select {
	case <-fired:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-r.ctx.Done():
		return r.ctx.Err()
	}
}

// release ends a hold, because the process now waits.
func (r *run) release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.settled()
}

func (p programSystem) Exec(ctx context.Context, process program.Process) error {
	r := p.run
	if len(process.Args) == 0 {
		return errors.New("there is no command to run")
	} else if process.Env == nil {
		process.Env = r.env
	}
	signals := &shell.Signals{}
	defer context.AfterFunc(ctx, signals.Terminate)()
	running, t := thread.New(r.ctx, r.Env.Activity)
	defer t.End()
	r.release()
	command := shell.Process{Args: process.Args, Env: process.Env, Stdout: process.Stdout, Stderr: process.Stderr, Signals: signals}
	if process.Stdin != nil {
		command.Input = &thread.Pipe{}
		defer command.Input.CloseRead()
		go feed(thread.Detach(r.ctx), command.Input, process.Stdin)
	}
	code := r.system.Run(running, command).Code
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.hold(); code != 0 {
		return program.Exit(code)
	}
	return nil
}

const serviceAccountDir = "/var/run/secrets/kubernetes.io/serviceaccount/"

func (p programSystem) RESTConfig() *rest.Config {
	read := func(name string) []byte {
		// Without the file, requests are anonymous, or the server is not trusted.
		data, _ := p.run.system.FS.ReadFile(serviceAccountDir + name)
		return data
	}
	return &rest.Config{
		Host: "https://" + net.JoinHostPort(p.run.variables["KUBERNETES_SERVICE_HOST"], p.run.variables["KUBERNETES_SERVICE_PORT"]),
		QPS:  -1, TLSClientConfig: rest.TLSClientConfig{CAData: read("ca.crt")}, Dial: p.Dial, Proxy: http.ProxyURL(nil), BearerToken: string(read("token")),
		WrapTransport: func(next http.RoundTripper) http.RoundTripper {
			return renewedToken{upgrade.Through(p.Dial)(next), func() []byte { return read("token") }}
		},
	}
}

// renewedToken sends the token as it is now, as client-go does with a token file.
type renewedToken struct {
	next  http.RoundTripper
	token func() []byte
}

func (t renewedToken) RoundTrip(request *http.Request) (*http.Response, error) {
	if token := t.token(); len(token) > 0 {
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", "Bearer "+string(token))
	}
	return t.next.RoundTrip(request)
}
