package memnet

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

const bufferBytes = 256 << 10

// Conn is one end of a stream. Unlike net.Pipe it buffers, and each direction can be closed by itself.
type Conn struct {
	in, out       *stream
	local, remote net.Addr
}

// Pipe returns the two ends of a new connection.
func Pipe(clientAddress, serverAddress net.Addr) (client, server *Conn) {
	up, down := newStream(), newStream()
	return &Conn{down, up, clientAddress, serverAddress}, &Conn{up, down, serverAddress, clientAddress}
}

// stream is one direction of a connection.
type stream struct {
	mu             sync.Mutex
	changed        sync.Cond
	data           bytes.Buffer
	reader, writer end
}

type end struct {
	closed   bool
	deadline time.Time
	timer    *time.Timer
}

func newStream() *stream {
	s := &stream{}
	s.changed.L = &s.mu
	return s
}

// failure is why an end cannot be used, if it cannot.
func (e *end) failure() error {
	switch {
	case e.closed:
		return net.ErrClosed
	case !e.deadline.IsZero() && !e.deadline.After(time.Now()):
		return os.ErrDeadlineExceeded
	}
	return nil
}

func (s *stream) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.changed.Broadcast()
}

func (s *stream) setDeadline(e *end, deadline time.Time) {
	s.update(func() {
		if e.deadline = deadline; e.timer != nil {
			e.timer.Stop()
		}
		if wait := time.Until(deadline); wait > 0 && !e.closed {
			e.timer = time.AfterFunc(wait, func() { s.update(func() {}) })
		}
	})
}

func (s *stream) close(e *end) {
	s.update(func() { e.closed = true })
	s.setDeadline(e, time.Time{})
}

func (c *Conn) Read(into []byte) (int, error) {
	s := c.in
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		switch err := s.reader.failure(); {
		case err != nil:
			return 0, c.wrap("read", err)
		case s.data.Len() > 0 || len(into) == 0:
			s.changed.Broadcast()
			return s.data.Read(into)
		case s.writer.closed:
			return 0, io.EOF
		}
		s.changed.Wait()
	}
}

func (c *Conn) Write(data []byte) (written int, _ error) {
	s := c.out
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		if err := s.writer.failure(); err != nil {
			return written, c.wrap("write", err)
		} else if s.reader.closed {
			return written, c.wrap("write", syscall.EPIPE)
		}
		n, _ := s.data.Write(data[written:min(len(data), written+bufferBytes-s.data.Len())])
		if n > 0 {
			s.changed.Broadcast()
		}
		if written += n; written == len(data) {
			return written, nil
		}
		s.changed.Wait()
	}
}

func (c *Conn) wrap(op string, err error) error {
	return &net.OpError{Op: op, Net: "tcp", Source: c.local, Addr: c.remote, Err: err}
}

// CloseWrite lets the other end read to EOF.
func (c *Conn) CloseWrite() error {
	c.out.close(&c.out.writer)
	return nil
}

// Close implements net.Conn.
func (c *Conn) Close() error {
	c.in.close(&c.in.reader)
	return c.CloseWrite()
}

// LocalAddr implements net.Conn.
func (c *Conn) LocalAddr() net.Addr { return c.local }

// RemoteAddr implements net.Conn.
func (c *Conn) RemoteAddr() net.Addr { return c.remote }

// SetDeadline implements net.Conn.
func (c *Conn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

// SetReadDeadline implements net.Conn.
func (c *Conn) SetReadDeadline(t time.Time) error {
	c.in.setDeadline(&c.in.reader, t)
	return nil
}

// SetWriteDeadline implements net.Conn.
func (c *Conn) SetWriteDeadline(t time.Time) error {
	c.out.setDeadline(&c.out.writer, t)
	return nil
}

// Splice copies between a client and a server until the server has no more to say. The client's EOF is passed on.
func Splice(client io.ReadWriter, server io.ReadWriter, closeWrite func() error) error {
	go func() {
		_, _ = io.Copy(server, client)
		_ = closeWrite()
	}()
	_, err := io.Copy(client, server)
	return err
}

// HalfCloser is a connection whose sending direction can be closed by itself, as that of a TCP socket can.
type HalfCloser interface {
	net.Conn
	CloseWrite() error
}
