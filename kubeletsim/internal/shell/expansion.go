package shell

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// maxExpansionBytes bounds what one expansion may read or build. The library would allocate without a limit, and its
// callbacks are the only places to stop it.
const maxExpansionBytes = 64 << 20

// expansion returns a new configuration each time, because an expansion can run commands that expand too.
func (s *shell) expansion(ctx context.Context) *expand.Config {
	return (&meter{shell: s}).config(ctx)
}

func (m *meter) config(ctx context.Context) *expand.Config {
	s := m.shell
	config := &expand.Config{
		Env: m, NoUnset: s.nounset,
		CmdSubst:  func(out io.Writer, c *syntax.CmdSubst) error { return s.substitute(ctx, meteredWriter{m, out}, c) },
		ProcSubst: func(p *syntax.ProcSubst) (string, error) { return m.expandOperand(ctx, p) },
	}
	if !s.noglob {
		config.ReadDir2 = func(name string) ([]fs.DirEntry, error) {
			if err := cmp.Or(s.needContainer(), s.step(ctx)); err != nil {
				return nil, err
			} else if strings.Contains(name, ":") {
				// The word is a URL with a query, not a pattern for the image's files.
				return s.fs.Quiet().ReadDir(filepath.ToSlash(name))
			}
			return s.fs.ReadDir(filepath.ToSlash(name))
		}
	}
	return config
}

// meter is the shell as one expansion sees it.
type meter struct {
	*shell
	bytes int
}

// charge panics past the limit, which ends the shell in guard.
func (m *meter) charge(bytes int) {
	if m.bytes += bytes; m.bytes > maxExpansionBytes {
		panic(fmt.Sprintf("an expansion has more than %d MiB", maxExpansionBytes>>20))
	}
}

// Get implements expand.Environ.
func (m *meter) Get(name string) expand.Variable {
	variable := m.shell.Get(name)
	m.charge(sizeOf(name, variable))
	return variable
}

type meteredWriter struct {
	*meter
	out io.Writer
}

func (w meteredWriter) Write(data []byte) (int, error) {
	w.charge(len(data))
	return w.out.Write(data)
}
