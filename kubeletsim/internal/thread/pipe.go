package thread

import (
	"bytes"
	"context"
	"io"
	"sync"
	"syscall"
)

const pipeBytes = 64 << 10

// Pipe is a buffered pipe between threads. The zero value is open and empty.
type Pipe struct {
	mu                      sync.Mutex
	waiters                 Waiters
	data                    bytes.Buffer
	readClosed, writeClosed bool
	eofOnce                 bool
}

func (p *Pipe) change(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	do()
	p.waiters.WakeAll()
}

// CloseWrite lets readers reach EOF.
func (p *Pipe) CloseWrite() { p.change(func() { p.writeClosed = true }) }

// CloseRead makes writes fail with EPIPE.
func (p *Pipe) CloseRead() { p.change(func() { p.readClosed = true }) }

// SendEOF makes one read return EOF, as Ctrl-D does on a terminal.
func (p *Pipe) SendEOF() { p.change(func() { p.eofOnce = true }) }

// For returns the pipe as used by the thread of ctx, until ctx ends.
func (p *Pipe) For(ctx context.Context) io.ReadWriter { return pipeEnd{p, ctx} }

type pipeEnd struct {
	*Pipe
	ctx context.Context
}

func (p pipeEnd) Read(into []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.data.Len() == 0 {
		if p.writeClosed || p.eofOnce {
			p.eofOnce = false
			return 0, io.EOF
		}
		if err := p.waiters.Wait(p.ctx, &p.mu); err != nil {
			return 0, err
		}
	}
	p.waiters.WakeAll()
	return p.data.Read(into)
}

func (p pipeEnd) Write(data []byte) (written int, _ error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for !p.readClosed && !p.writeClosed {
		n, _ := p.data.Write(data[written:min(len(data), written+pipeBytes-p.data.Len())])
		if n > 0 {
			p.waiters.WakeAll()
		}
		if written += n; written == len(data) {
			return written, nil
		}
		if err := p.waiters.Wait(p.ctx, &p.mu); err != nil {
			return written, err
		}
	}
	return written, syscall.EPIPE
}
