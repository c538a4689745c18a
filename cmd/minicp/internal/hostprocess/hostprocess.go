// Package hostprocess is the command's side of minicp run: it plays one container with a process of the host.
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

type player struct {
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
	p := &player{Options: options, started: make(chan struct{})}
	if p.root, err = newRoot(); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, p.root.remove()) }()
	if p.channel, err = hostrun.Connect(ctx, p.Config, p.Pod, p.Container, p.forward); err != nil {
		return 0, err
	}
	defer p.channel.Close()
	return p.play()
}

// receive ends with a message that has an error.
func (p *player) receive(done <-chan struct{}) <-chan hostrun.Message {
	messages := make(chan hostrun.Message)
	go func() {
		for m := (hostrun.Message{}); m.Error == ""; {
			var err error
			if m, err = p.channel.Receive(); err != nil {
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

func (p *player) play() (code int, stopped error) {
	var (
		done     = make(chan struct{})
		messages = p.receive(done)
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
				if running, err = p.start(*m.Start); err == nil {
					exited = running.exited
				}
			} else if m.Terminate && running != nil {
				running.signal(syscall.SIGTERM)
			} else {
				err = p.store(m)
			}
		case received := <-p.Signals:
			if running == nil {
				return signalCode(received), nil
			}
			running.signal(received)
		case <-overdue:
			running.signal(os.Kill)
		case code := <-exited:
			if stopped == nil {
				p.report(code, messages)
			}
			return code, stopped
		}
		if err != nil && running == nil {
			return 0, err
		} else if err != nil && stopped == nil {
			stopped, overdue = fmt.Errorf("%s was stopped: %w", p.Command[0], err), time.After(stopGrace)
			running.signal(syscall.SIGTERM)
		}
	}
}

// report sends the exit code, and waits until the cluster has taken it, which it shows by closing the connection.
func (p *player) report(code int, messages <-chan hostrun.Message) {
	p.channel.Send(hostrun.Message{Exit: &code})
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

func (p *player) store(m hostrun.Message) error {
	switch {
	case m.Error != "":
		return errors.New(m.Error)
	case m.Token != "":
		return p.root.setToken(m.Token)
	case m.Volume != nil:
		return p.root.setVolume(*m.Volume)
	}
	return nil
}

func (p *player) start(start hostrun.Start) (*process, error) {
	kubeconfig, err := p.root.writeKubeconfig(p.Config, start.Namespace)
	if err != nil {
		return nil, err
	}
	env, withheld := environment(os.Environ(), start.Env, p.root.onHost)
	env = append(env, "KUBECONFIG="+kubeconfig, "MINICP_ROOT="+p.root.files())
	for _, name := range []string{"TMPDIR", "TMP", "TEMP"} {
		env = append(env, name+"="+filepath.Join(p.root.files(), "tmp"))
	}
	p.note("Running as container %s of pod %s/%s, with its volumes under %s", start.Container, start.Namespace, start.Pod, p.root.files())
	if len(start.Ports) > 0 {
		p.note("These ports of the pod lead to the same ports of localhost: %s", strings.Trim(fmt.Sprint(start.Ports), "[]"))
	}
	if len(withheld) > 0 {
		p.note("These variables choose what the host runs, so the container's values are left out: %s", strings.Join(withheld, " "))
	}
	p.ports = start.Ports
	close(p.started)
	command := exec.Command(p.Command[0], p.Command[1:]...)
	command.Env = env
	command.Stdout = io.MultiWriter(logWriter{p.channel, false}, p.Stdout)
	command.Stderr = io.MultiWriter(logWriter{p.channel, true}, p.Stderr)
	return startProcess(command, p.Stdin)
}

func (p *player) note(format string, args ...any) {
	_, _ = fmt.Fprintln(p.Stderr, "minicp:", term.Line(fmt.Sprintf(format, args...)))
}

// forward connects a client in the cluster to the process. If that does not listen yet, the client sees its connection end.
func (p *player) forward(port int32, client io.ReadWriter) {
	select {
	case <-p.started:
	case <-time.After(stopGrace):
		return
	}
	if !slices.Contains(p.ports, port) {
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
