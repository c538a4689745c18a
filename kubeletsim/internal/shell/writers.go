package shell

import (
	"sync/atomic"

	"mvdan.cc/sh/v3/syntax"

	"github.com/minicp-dev/minicp/kubeletsim/internal/thread"
)

// writeEnd counts the shells that have a pipe open for writing. The reader gets EOF when the last one has closed it.
type writeEnd struct {
	pipe *thread.Pipe
	open atomic.Int32
}

// newWriteEnd returns a write end that is open once.
func newWriteEnd(pipe *thread.Pipe) *writeEnd {
	w := &writeEnd{pipe: pipe}
	w.open.Add(1)
	return w
}

func (w *writeEnd) close() {
	if w.open.Add(-1) == 0 {
		w.pipe.CloseWrite()
	}
}

// jobOutputs are the pipes that a background job keeps open. So $(sleep 5 &) takes 5 seconds, while
// $(sleep 5 >/dev/null &) takes none, because the redirection closes the job's copy of the pipe.
type jobOutputs struct {
	// shell runs the job, so its exec redirects the job for good. So do the redirections of the statement last.
	shell *shell
	last  *syntax.Stmt
	ends  []*writeEnd
}

func newJobOutputs(s *shell, job *syntax.Stmt) *jobOutputs {
	o := &jobOutputs{shell: s, last: lastOf(job)}
	o.keep(s.fds[:])
	return o
}

// lastOf returns the statement whose output is that of st: the end of a pipeline, or the only statement of a subshell.
func lastOf(st *syntax.Stmt) *syntax.Stmt {
	if len(st.Redirs) > 0 {
		return st
	} else if c, ok := st.Cmd.(*syntax.BinaryCmd); ok && (c.Op == syntax.Pipe || c.Op == syntax.PipeAll) {
		return lastOf(c.Y)
	} else if c, ok := st.Cmd.(*syntax.Subshell); ok && len(c.Stmts) == 1 {
		return lastOf(c.Stmts[0])
	}
	return st
}

// keep keeps the pipes of these file descriptors open, and closes the job's others.
func (o *jobOutputs) keep(fds []stream) {
	before := o.ends
	o.ends = nil
	for _, fd := range fds {
		if fd.end != nil {
			fd.end.open.Add(1)
			o.ends = append(o.ends, fd.end)
		}
	}
	for _, end := range before {
		end.close()
	}
}
