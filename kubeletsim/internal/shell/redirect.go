package shell

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/minicp-dev/minicp/kubeletsim/internal/thread"
)

// stream is what a file descriptor refers to. The zero value is /dev/null.
type stream struct {
	reader io.Reader
	writer io.Writer
	pipe   *thread.Pipe
	// end is set for the output of a pipeline's command or of a command substitution.
	end *writeEnd
}

// counted makes reads and writes steps, so that a tool that never blocks is throttled and can be stopped.
type counted struct {
	stream
	job *job
	ctx context.Context
}

func (c counted) Read(into []byte) (int, error) {
	switch err := c.job.step(c.ctx); {
	case err != nil:
		return 0, err
	case c.pipe != nil:
		return c.pipe.For(c.ctx).Read(into)
	case c.reader == nil:
		return 0, io.EOF
	}
	return c.reader.Read(into)
}

func (c counted) Write(data []byte) (n int, err error) {
	switch err := c.job.step(c.ctx); {
	case err != nil:
		return 0, err
	case c.pipe != nil:
		return c.pipe.For(c.ctx).Write(data)
	case c.writer == nil:
		return len(data), nil
	}
	if _, slow := c.writer.(Remote); slow {
		thread.From(c.ctx).Await(networkSettleTimeout, func() { n, err = c.writer.Write(data) })
		return n, err
	}
	return c.writer.Write(data)
}

// Remote is a writer that may block for as long as a client does not read. Settle does not wait for that.
type Remote struct{ io.Writer }

func (s *shell) reader(ctx context.Context, fd int) io.Reader { return counted{s.fds[fd], s.job, ctx} }

func (s *shell) writer(ctx context.Context, fd int) io.Writer { return counted{s.fds[fd], s.job, ctx} }

// open opens a file, or one of the names that stand for a stream. done closes it.
func (s *shell) open(ctx context.Context, name string, flag int) (_ stream, done func(), _ error) {
	done = func() {}
	switch name {
	case "/dev/null":
		return stream{}, done, nil
	case "/dev/stdin":
		return s.fds[0], done, nil
	case "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1":
		return s.fds[1], done, nil
	case "/dev/stderr", "/dev/fd/2", "/proc/self/fd/2":
		return s.fds[2], done, nil
	}
	if err := s.needContainer(); err != nil {
		return stream{}, nil, err
	} else if name == "/proc/1/fd/1" || name == "/proc/1/fd/2" {
		return stream{writer: s.Log}, done, nil
	}
	if parts := strings.Split(name, "/"); len(parts) == 5 && parts[1] == "dev" && (parts[2] == "tcp" || parts[2] == "udp") {
		conn, err := s.dial(ctx, parts[2], net.JoinHostPort(parts[3], parts[4]))
		if err != nil {
			return stream{}, nil, err
		}
		unlink := context.AfterFunc(s.ctx, func() { _ = conn.Close() })
		return stream{reader: awaited{thread.From(ctx), conn}, writer: Remote{conn}}, func() {
			unlink()
			_ = conn.Close()
		}, nil
	}
	file, err := s.fs.OpenFile(name, flag, 0o666)
	return stream{reader: file, writer: file}, done, err
}

// redirected runs a command with its redirections in force.
func (s *shell) redirected(ctx context.Context, redirects []*syntax.Redirect, run func() error) error {
	saved, closers := s.fds, []func(){}
	defer func() {
		if s.keepRedirects {
			s.keepRedirects = false
			return
		} else if len(redirects) > 0 {
			s.fds = saved
		}
		for _, done := range closers {
			done()
		}
	}()
	for _, r := range redirects {
		done, err := s.redirect(ctx, r)
		if _, isLack := errors.AsType[*Lack](err); isLack || err != nil && ctx.Err() != nil {
			return s.fail(ctx, err)
		} else if err != nil {
			s.complain(ctx, "%s", describe(err))
			s.status = 1
			return nil
		}
		closers = append(closers, done)
	}
	return run()
}

func (s *shell) redirect(ctx context.Context, r *syntax.Redirect) (done func(), err error) {
	done, fd := func() {}, 0
	flag, opens := map[syntax.RedirOperator]int{
		syntax.RdrIn: os.O_RDONLY, syntax.RdrInOut: os.O_RDWR | os.O_CREATE,
		syntax.RdrOut: os.O_WRONLY | os.O_CREATE | os.O_TRUNC, syntax.AppOut: os.O_WRONLY | os.O_CREATE | os.O_APPEND,
		syntax.RdrAll: os.O_WRONLY | os.O_CREATE | os.O_TRUNC, syntax.AppAll: os.O_WRONLY | os.O_CREATE | os.O_APPEND,
	}[r.Op]
	if flag&os.O_WRONLY != 0 || r.Op == syntax.DplOut {
		fd = 1
	}
	if r.N != nil {
		if fd, err = strconv.Atoi(r.N.Value); err != nil || fd >= len(s.fds) {
			return nil, lacks("the file descriptor %s", r.N.Value)
		}
	}
	if r.Op == syntax.Hdoc || r.Op == syntax.DashHdoc {
		document, err := s.hereDocument(ctx, r)
		s.fds[fd] = stream{reader: newSharedReader(document)}
		return done, err
	}
	word, err := expand.Literal(s.expansion(ctx), r.Word)
	switch other, notNumber := strconv.Atoi(word); {
	case err != nil:
	case opens:
		var opened stream
		opened, done, err = s.open(ctx, word, flag)
		if failure, ok := errors.AsType[*fs.PathError](err); ok && flag&os.O_CREATE != 0 {
			return nil, fmt.Errorf("can't create %s: %s", word, strerror(failure.Err))
		} else if err != nil {
			return nil, err
		} else if s.fds[fd] = opened; r.Op == syntax.RdrAll || r.Op == syntax.AppAll {
			s.fds[2] = opened
		}
	case r.Op == syntax.WordHdoc:
		s.fds[fd] = stream{reader: newSharedReader(word + "\n")}
	case word == "-":
		s.fds[fd] = stream{}
	case (r.Op == syntax.DplIn || r.Op == syntax.DplOut) && notNumber == nil && other >= 0 && other < len(s.fds):
		s.fds[fd] = s.fds[other]
	default:
		err = lacks("the redirection %s%s", r.Op, word)
	}
	return done, err
}

// newSharedReader returns a reader that several threads may use.
func newSharedReader(content string) io.Reader { return &sharedReader{rest: content} }

type sharedReader struct {
	mu   sync.Mutex
	rest string
}

func (r *sharedReader) Read(into []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.rest == "" {
		return 0, io.EOF
	}
	n := copy(into, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}

var leadingTabs = regexp.MustCompile(`(?m)^\t+`)

func (s *shell) hereDocument(ctx context.Context, r *syntax.Redirect) (document string, err error) {
	if r.Hdoc == nil {
		return "", nil
	}
	// A delimiter with quotes or a backslash leaves the text as it is.
	if delimiter := r.Word.Lit(); delimiter == "" || strings.Contains(delimiter, `\`) {
		document = r.Hdoc.Lit()
	} else {
		document, err = expand.Document(s.expansion(ctx), r.Hdoc)
	}
	if r.Op == syntax.DashHdoc {
		document = leadingTabs.ReplaceAllString(document, "")
	}
	return document, err
}
