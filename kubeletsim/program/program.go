// Package program is the API for Go functions that stand in for container images.
//
//	cp.Run("example.com/db*", func(ctx context.Context, c *program.Container) error {
//		config, err := fs.ReadFile(c.FS(), "etc/db/config.yaml")
//		...
//		return c.Serve(ctx, ":8080", handler)
//	})
//
// Nothing here reaches a file, a process or a socket of the host.
package program

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
)

// Func is one run of a container. It is called once for each start, on a goroutine of its own.
//
// ctx ends when the container is told to stop, with the cause ErrTerminated. A function that has not returned when the
// grace period ends is killed: its listeners and connections are closed, and the container exits with 137.
//
// The container exits with 0 for nil, with the code of an Exit, with 143 for ctx's own error, with 2 for a panic, and
// with 1 for any other error. An error or a panic is written to its log.
type Func func(ctx context.Context, c *Container) error

// ErrTerminated is SIGTERM.
var ErrTerminated = errors.New("terminated")

// Exit is an error that sets the exit code.
type Exit int

func (e Exit) Error() string { return "exit status " + strconv.Itoa(int(e)) }

// Container is what a program sees.
type Container struct {
	// Pod is a copy of the pod as it was at the start.
	Pod         *corev1.Pod
	Name, Image string
	// Command is the container's command, and is empty if the image's entrypoint is meant. Variables are expanded in it.
	Command []string
	// Process has the container's args, which follow the command. Its output goes to the log.
	Process
	System
}

// Process is the arguments, the environment and the streams of a container or of a command in it.
type Process struct {
	Args []string
	// Env has the form KEY=VALUE.
	Env            []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// LookupEnv is os.LookupEnv.
func (p *Process) LookupEnv(name string) (string, bool) {
	for _, entry := range p.Env {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value, true
		}
	}
	return "", false
}

// Getenv is os.Getenv.
func (p *Process) Getenv(name string) string {
	value, _ := p.LookupEnv(name)
	return value
}

// ExecFunc is a command. Args starts with its name, and the error becomes its exit code as a Func's does.
type ExecFunc func(ctx context.Context, p *Process) error

// System is a container's system calls. Methods may be added to it.
type System interface {
	// FS returns the container's files, with its volumes as they are at each call.
	FS() FS
	// Listen and ListenPacket take a TCP or UDP port of the pod's address.
	Listen(network, address string) (net.Listener, error)
	ListenPacket(network, address string) (net.PacketConn, error)
	// Dial connects to a pod, a Service or a cluster DNS name.
	Dial(ctx context.Context, network, address string) (net.Conn, error)
	// RESTConfig is rest.InClusterConfig: it has the token that is mounted in the container.
	RESTConfig() *rest.Config
	// HandleExec supplies a command, in any directory, for exec, probes, hooks and scripts.
	HandleExec(name string, command ExecFunc)
	// Exec runs a command in the container: one of the small tools, sh, or one from HandleExec. A nil Env is the
	// container's. If the command fails, the error is an Exit.
	Exec(ctx context.Context, p Process) error
	// Now and Sleep are on the cluster's clock.
	Now() time.Time
	Sleep(ctx context.Context, d time.Duration) error
	// Go starts a goroutine whose panic crashes the container. That of a plain goroutine would end the whole process.
	Go(run func())
	// Killed is closed when the container is gone.
	Killed() <-chan struct{}
}

// FS is a container's files. Names are from the root, with or without a leading slash. A FileInfo's Sys is an Owner.
type FS interface {
	fs.ReadDirFS
	fs.ReadFileFS
	fs.StatFS
	// WriteFile and MkdirAll apply no umask.
	WriteFile(name string, data []byte, perm fs.FileMode) error
	MkdirAll(name string, perm fs.FileMode) error
	Remove(name string) error
}

// Owner is the user and group of a file.
type Owner struct{ UID, GID int64 }

// HTTPClient returns a client that dials as the container does.
func (c *Container) HTTPClient() *http.Client {
	return &http.Client{Transport: &http.Transport{DialContext: c.Dial, DisableKeepAlives: true}}
}

// Serve answers HTTP requests on an address until ctx ends, and then returns nil.
func (c *Container) Serve(ctx context.Context, address string, handler http.Handler) error {
	listener, err := c.Listen("tcp", address)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: handler, ErrorLog: log.New(c.Stderr, "", 0)}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}
