package memnet

import (
	"context"
	"net"
	"os"
	"sync"
	"syscall"
)

const backlog = 128

// Listener is a net.Listener that takes connections from Dial.
type Listener struct {
	address net.Addr
	queue   chan net.Conn
	closed  chan struct{}
	once    sync.Once
}

// Listen returns a listener that reports the given address.
func Listen(address net.Addr) *Listener {
	return &Listener{address: address, queue: make(chan net.Conn, backlog), closed: make(chan struct{})}
}

// Dial connects to the listener. from and to are the addresses that the caller's end reports.
func (l *Listener) Dial(ctx context.Context, from, to net.Addr) (net.Conn, error) {
	client, server := Pipe(from, to)
	server.local = l.address
	select {
	case l.queue <- server:
	case <-l.closed:
	case <-ctx.Done():
		return nil, &net.OpError{Op: "dial", Net: "tcp", Addr: to, Err: context.Cause(ctx)}
	}
	select {
	case <-l.closed:
		l.drain()
		// client-go retries a refused connection, as it would while a real server restarts.
		return nil, &net.OpError{Op: "dial", Net: "tcp", Addr: to, Err: os.NewSyscallError("connect", syscall.ECONNREFUSED)}
	default:
		return client, nil
	}
}

// Accept implements net.Listener.
func (l *Listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.queue:
		return conn, nil
	case <-l.closed:
		return nil, &net.OpError{Op: "accept", Net: "tcp", Addr: l.address, Err: net.ErrClosed}
	}
}

// Close implements net.Listener. It ends the connections that were not accepted.
func (l *Listener) Close() error {
	l.once.Do(func() { close(l.closed) })
	l.drain()
	return nil
}

func (l *Listener) drain() {
	for {
		select {
		case conn := <-l.queue:
			_ = conn.Close()
		default:
			return
		}
	}
}

// Addr implements net.Listener.
func (l *Listener) Addr() net.Addr { return l.address }
