// Package memnet has network connections in memory. A goroutine that waits on one of them is
// durably blocked in the sense of testing/synctest, which one that waits on a socket is not.
package memnet

import (
	"context"
	"fmt"
	"net"
	"sync"
)

// Loopback stands in for 127.0.0.1 in a bubble. The zero value has no listeners.
type Loopback struct {
	mu        sync.Mutex
	listeners map[string]*Listener
	lastPort  uint16
}

// Listen takes connections at 127.0.0.1:port, in place of any earlier listener. Port 0 takes an unused one.
func (n *Loopback) Listen(port uint16) net.Listener {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.listeners == nil {
		n.listeners = map[string]*Listener{}
	}
	if port == 0 {
		n.lastPort++
		port = n.lastPort
	}
	l := Listen(&net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(port)})
	n.listeners[l.Addr().String()] = l
	return l
}

// Dial connects to a listener of this network. It never opens a socket.
func (n *Loopback) Dial(ctx context.Context, _, address string) (net.Conn, error) {
	n.mu.Lock()
	l := n.listeners[address]
	n.mu.Unlock()
	if l == nil {
		return nil, fmt.Errorf("nothing listens at %s in memory, and a cluster in a bubble opens no socket", address)
	}
	return l.Dial(ctx, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}, l.Addr())
}
