package shell

import (
	"cmp"
	"context"
	"io"
	"sync"
	"syscall"

	"mvdan.cc/sh/v3/syntax"

	"github.com/minicp-dev/minicp/kubeletsim/internal/thread"
)

// captured is the output of a command substitution. Its background jobs write to it too.
type captured struct {
	mu   sync.Mutex
	data []byte
}

func (c *captured) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.data)+len(data) > maxValueBytes {
		return 0, syscall.EPIPE
	}
	c.data = append(c.data, data...)
	return len(data), nil
}

func (s *shell) substitute(ctx context.Context, out io.Writer, c *syntax.CmdSubst) error {
	// The output goes straight to captured. The pipe only tells when its last writer has ended.
	sub, output, end := s.subshell(), &captured{}, newWriteEnd(&thread.Pipe{})
	// Unlike the other shells, bash switches errexit off here.
	sub.fds[1], sub.errexit = stream{writer: output, end: end}, s.errexit && !s.bash
	sub.guard(ctx, func() error {
		// $(<file) is the file's content.
		if len(c.Stmts) == 1 && c.Stmts[0].Cmd == nil {
			return sub.redirected(ctx, c.Stmts[0].Redirs, func() error { return sub.execute(ctx, []string{"cat"}, false) })
		}
		return sub.statements(ctx, c.Stmts)
	})
	s.substituted = sub.status
	end.close()
	if _, err := io.ReadAll(end.pipe.For(ctx)); err != nil {
		return err
	}
	output.mu.Lock()
	defer output.mu.Unlock()
	_, err := out.Write(output.data)
	return cmp.Or(context.Cause(ctx), err)
}
