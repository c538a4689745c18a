// Package memnet is a network in memory. A goroutine that waits on one of its connections is
// durably blocked in the sense of testing/synctest, which one that waits on a socket is not.
package memnet

import (
	"context"
	"fmt"
	"net"
	"sync"
	"syscall"

	"google.golang.org/grpc/test/bufconn"
)

const bufferBytes = 256 << 10

// Network is a table of listeners. The zero value has none.
type Network struct {
	mu        sync.Mutex
	listeners map[string]*listener
	lastPort  uint16
}

type listener struct {
	*bufconn.Listener
	address *net.TCPAddr
}

func (l *listener) Addr() net.Addr { return l.address }

// Listen takes connections at 127.0.0.1:port, in place of any earlier listener. Port 0 takes an unused one.
func (n *Network) Listen(port uint16) net.Listener {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.listeners == nil {
		n.listeners = map[string]*listener{}
	}
	if port == 0 {
		n.lastPort++
		port = n.lastPort
	}
	l := &listener{bufconn.Listen(bufferBytes), &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(port)}}
	n.listeners[l.address.String()] = l
	return l
}

// Dial connects to a listener of this network. It never opens a socket.
func (n *Network) Dial(ctx context.Context, _, address string) (net.Conn, error) {
	n.mu.Lock()
	l := n.listeners[address]
	n.mu.Unlock()
	if l == nil {
		return nil, fmt.Errorf("nothing listens at %s in memory, and a cluster in a bubble opens no socket", address)
	}
	conn, err := l.DialContext(ctx)
	if err != nil && ctx.Err() == nil {
		// client-go retries a refused connection, as it would while a real server restarts.
		return nil, &net.OpError{Op: "dial", Net: "tcp", Addr: l.address, Err: syscall.ECONNREFUSED}
	}
	return conn, err
}
