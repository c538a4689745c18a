package containers

import (
	"cmp"
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/memnet"
	"github.com/minicp-dev/minicp/internal/podnet"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
)

// resources are the listeners and connections that end with a run.
type resources struct {
	mu     sync.Mutex
	open   map[*io.Closer]struct{}
	closed bool
}

// add returns the function that closes and forgets one.
func (r *resources) add(resource io.Closer) (release func() error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		_ = resource.Close()
	} else if r.open == nil {
		r.open = map[*io.Closer]struct{}{&resource: {}}
	} else {
		r.open[&resource] = struct{}{}
	}
	return func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.open, &resource)
		return resource.Close()
	}
}

func (r *resources) closeAll() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for resource := range r.open {
		_ = (*resource).Close()
	}
	r.open, r.closed = nil, true
}

type ownedConn struct {
	net.Conn
	release func() error
}

func (c ownedConn) Close() error { return c.release() }

func (c ownedConn) CloseWrite() error {
	if stream, ok := c.Conn.(memnet.HalfCloser); ok {
		return stream.CloseWrite()
	}
	return nil
}

func (r *run) own(conn net.Conn) net.Conn { return ownedConn{conn, r.resources.add(conn)} }

type ownedListener struct {
	net.Listener
	run     *run
	release func() error
}

func (l ownedListener) Close() error { return l.release() }

func (l ownedListener) Accept() (net.Conn, error) {
	l.run.release()
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return l.run.own(conn), nil
}

type ownedPacketConn struct {
	net.PacketConn
	release func() error
}

func (c ownedPacketConn) Close() error { return c.release() }

func (r *run) noteListener(protocol corev1.Protocol, address net.Addr) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.listened.Insert(podnet.Port{Protocol: protocol, Number: netip.MustParseAddrPort(address.String()).Port()})
	r.announce()
}

// Listen takes a TCP port for as long as the run lasts.
func (r *run) Listen(network, address string) (net.Listener, error) {
	return r.listenWith(r.host.Listen, network, address)
}

func (r *run) listenWith(listen func(network, address string) (net.Listener, error), network, address string) (net.Listener, error) {
	listener, err := listen(network, address)
	if err != nil {
		return nil, err
	}
	r.noteListener(corev1.ProtocolTCP, listener.Addr())
	return ownedListener{listener, r, r.resources.add(listener)}, nil
}

func (r *run) listenPacket(network, address string) (net.PacketConn, error) {
	conn, err := r.host.ListenPacket(network, address)
	if err != nil {
		return nil, err
	}
	r.noteListener(corev1.ProtocolUDP, conn.LocalAddr())
	return ownedPacketConn{conn, r.resources.add(conn)}, nil
}

// answers implements podnet.Network.Answers. A port is closed, and not just without a program, if all that could
// listen on it really runs.
func (r *Runtime) answers(ctx context.Context, pod *corev1.Pod, port podnet.Port) error {
	if !r.kubelets.Running(pod.Spec.NodeName) {
		if r.Network.Bound(pod, port) {
			return os.NewSyscallError("connect", syscall.EHOSTUNREACH)
		}
		return podnet.ErrNoProgram
	}
	lacksProgram, claimed := false, false
	for _, c := range containersOf(cmp.Or(r.pods.Get(pod.Namespace, pod.Name), pod)) {
		if r.Network.Bound(pod, port) {
			return nil
		} else if !c.running() {
			continue
		}
		script, state := r.scriptOf(c), r.Process(c.pod, c.spec.Name, c.status.ContainerID)
		canned := port.Protocol == corev1.ProtocolTCP && slices.ContainsFunc(script.HTTP, func(reply behavior.HTTPReply) bool { return reply.Port == int32(port.Number) })
		if lacksProgram = lacksProgram || !script.Program; !canned && !script.Live && !state.OnHost {
			continue
		}
		run, err := r.ensure(kube.KeyOf(pod), c.spec.Name)
		if err != nil {
			continue
		} else if canned {
			run.serveReplies(port.Number)
		}
		claimed = run.awaitListener(ctx, port) || claimed
	}
	switch {
	case r.Network.Bound(pod, port):
		return nil
	case lacksProgram && !claimed:
		return podnet.ErrNoProgram
	}
	return podnet.ErrRefused
}

// awaitListener gives a process that has just started the time to listen. It reports whether the port is that process's.
func (r *run) awaitListener(ctx context.Context, port podnet.Port) bool {
	for {
		r.mu.Lock()
		listened, offered, isProgram := r.listened.Has(port), r.offered, r.script.Program
		// Only a script with nc can come to listen.
		mayListen := isProgram || r.state.OnHost || slices.ContainsFunc(r.script.Command, func(arg string) bool { return strings.Contains(arg, "nc") })
		r.mu.Unlock()
		if listened || !mayListen || r.Network.Bound(r.pod, port) || !r.awaitOffer(ctx, offered) {
			return listened || isProgram && slices.ContainsFunc(r.spec.Ports, func(p corev1.ContainerPort) bool { return p.ContainerPort == int32(port.Number) })
		}
	}
}

// serveReplies answers on a port with the canned replies of PodBehaviors, as they are at each request.
func (r *run) serveReplies(port uint16) {
	listener, err := r.Listen("tcp", ":"+strconv.Itoa(int(port)))
	if err != nil {
		// Another connection was first.
		return
	}
	server := &http.Server{ErrorLog: log.New(io.Discard, "", 0), Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		script := r.currentScript()
		reply := script.HTTPReply(int32(port), request.Method, request.URL.Path)
		if reply == nil {
			http.Error(w, "no http reply of a PodBehavior matches this request", http.StatusNotFound)
			return
		}
		for name, value := range reply.Headers {
			w.Header().Set(name, value)
		}
		w.WriteHeader(int(cmp.Or(reply.Status, http.StatusOK)))
		_, _ = io.WriteString(w, reply.Body)
	})}
	// This returns when the run is killed.
	r.spawn(func() { _ = server.Serve(listener) })
}
