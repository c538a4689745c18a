// Package hostprocess is the command's side of minicp run: it runs a process of the host in place of one container.
package hostprocess

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"k8s.io/client-go/rest"

	"github.com/minicp-dev/minicp/internal/hostrun"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/memnet"
	"github.com/minicp-dev/minicp/internal/term"
)

// stopGrace is how long processes get to end once their container is gone, or once the first of them has exited.
const stopGrace = 3 * time.Second

// Options say what to run, and as which container.
type Options struct {
	Config    *rest.Config
	Pod       kube.Key
	Container string
	Command   []string
	Stdin     io.Reader
	// Stdout and Stderr get the output, as the pod's log does. Stderr also gets the notes of minicp.
	Stdout, Stderr io.Writer
	// Signals are passed on to the process and its children.
	Signals <-chan os.Signal
}

type runner struct {
	Options
	channel *hostrun.Channel
	root    *root
	// ports are those that the cluster may connect to. They are known from the start on.
	ports   []int32
	started chan struct{}
}

// Run returns the process's exit code. An error says why it did not start, or why it was stopped.
func Run(ctx context.Context, options Options) (code int, err error) {
	// Look before the container is stopped for it.
	if _, err := exec.LookPath(options.Command[0]); err != nil {
		return 0, err
	}
	r := &runner{Options: options, started: make(chan struct{})}
	if r.root, err = newRoot(); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, r.root.remove()) }()
	if r.channel, err = hostrun.Connect(ctx, r.Config, r.Pod, r.Container, r.forward); err != nil {
		return 0, err
	}
	defer r.channel.Close()
	return r.run()
}

// receive ends with a message that has an error.
func (r *runner) receive(done <-chan struct{}) <-chan hostrun.Message {
	messages := make(chan hostrun.Message)
	go func() {
		for m := (hostrun.Message{}); m.Error == ""; {
			var err error
			if m, err = r.channel.Receive(); err != nil {
				m.Error = "the connection to the cluster has ended"
			}
			select {
			case messages <- m:
			case <-done:
				return
			}
		}
	}()
	return messages
}

func (r *runner) run() (code int, stopped error) {
	var (
		done     = make(chan struct{})
		messages = r.receive(done)
		running  *process
		exited   <-chan int
		overdue  <-chan time.Time
	)
	defer close(done)
	for {
		var err error
		select {
		case m := <-messages:
			if m.Start != nil && running == nil {
				if running, err = r.start(*m.Start); err == nil {
					exited = running.exited
				}
			} else if m.Terminate && running != nil {
				running.signal(syscall.SIGTERM)
			} else {
				err = r.store(m)
			}
		case received := <-r.Signals:
			if running == nil {
				return signalCode(received), nil
			}
			running.signal(received)
		case <-overdue:
			running.signal(os.Kill)
		case code := <-exited:
			if stopped == nil {
				r.report(code, messages)
			}
			return code, stopped
		}
		if err != nil && running == nil {
			return 0, err
		} else if err != nil && stopped == nil {
			stopped, overdue = fmt.Errorf("%s was stopped: %w", r.Command[0], err), time.After(stopGrace)
			running.signal(syscall.SIGTERM)
		}
	}
}

// report sends the exit code, and waits until the cluster has taken it, which it shows by closing the connection.
func (r *runner) report(code int, messages <-chan hostrun.Message) {
	r.channel.Send(hostrun.Message{Exit: &code})
	for overdue := time.After(stopGrace); ; {
		select {
		case m := <-messages:
			if m.Error != "" {
				return
			}
		case <-overdue:
			return
		}
	}
}

func (r *runner) store(m hostrun.Message) error {
	switch {
	case m.Error != "":
		return errors.New(m.Error)
	case m.Token != "":
		return r.root.setToken(m.Token)
	case m.Volume != nil:
		return r.root.setVolume(*m.Volume)
	}
	return nil
}

func (r *runner) start(start hostrun.Start) (*process, error) {
	kubeconfig, err := r.root.writeKubeconfig(r.Config, start.Namespace)
	if err != nil {
		return nil, err
	}
	env, withheld := environment(os.Environ(), start.Env, r.root.onHost)
	env = append(env, "KUBECONFIG="+kubeconfig, "MINICP_ROOT="+r.root.files())
	for _, name := range []string{"TMPDIR", "TMP", "TEMP"} {
		env = append(env, name+"="+filepath.Join(r.root.files(), "tmp"))
	}
	r.note("Running as container %s of pod %s/%s, with its volumes under %s", start.Container, start.Namespace, start.Pod, r.root.files())
	if len(start.Ports) > 0 {
		r.note("These ports of the pod lead to the same ports of localhost: %s", strings.Trim(fmt.Sprint(start.Ports), "[]"))
	}
	if len(withheld) > 0 {
		r.note("These variables choose what the host runs, so the container's values are left out: %s", strings.Join(withheld, " "))
	}
	r.ports = start.Ports
	close(r.started)
	command := exec.Command(r.Command[0], r.Command[1:]...)
	command.Env = env
	command.Stdout = io.MultiWriter(logWriter{r.channel, false}, r.Stdout)
	command.Stderr = io.MultiWriter(logWriter{r.channel, true}, r.Stderr)
	return startProcess(command, r.Stdin)
}

func (r *runner) note(format string, args ...any) {
	_, _ = fmt.Fprintln(r.Stderr, "minicp:", term.Line(fmt.Sprintf(format, args...)))
}

// forward connects a client in the cluster to the process. If that does not listen yet, the client sees its connection end.
func (r *runner) forward(port int32, client io.ReadWriter) {
	select {
	case <-r.started:
	case <-time.After(stopGrace):
		return
	}
	if !slices.Contains(r.ports, port) {
		return
	}
	conn, err := net.Dial("tcp", net.JoinHostPort("localhost", strconv.Itoa(int(port))))
	if err != nil {
		return
	}
	defer conn.Close()
	_ = memnet.Splice(client, conn, conn.(*net.TCPConn).CloseWrite)
}

type logWriter struct {
	channel *hostrun.Channel
	stderr  bool
}

func (w logWriter) Write(data []byte) (int, error) {
	if w.stderr {
		w.channel.Send(hostrun.Message{Stderr: data})
	} else {
		w.channel.Send(hostrun.Message{Stdout: data})
	}
	return len(data), nil
}
