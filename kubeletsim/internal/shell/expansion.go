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
	m := &meter{shell: s}
	config := &expand.Config{
		Env: m, NoUnset: s.nounset,
		CmdSubst:  func(out io.Writer, c *syntax.CmdSubst) error { return s.substitute(ctx, meteredWriter{m, out}, c) },
		ProcSubst: func(p *syntax.ProcSubst) (string, error) { return m.replacement(ctx, p) },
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

// replacementOp marks a ProcSubst that stands for the replacement of a ${name//pattern/replacement}.
const replacementOp syntax.ProcOperator = 0

// meterReplacements routes each such replacement through a callback, as its result can be the product of two values' sizes.
func meterReplacements(statement *syntax.Stmt) {
	var found []*syntax.ParamExp
	syntax.Walk(statement, func(node syntax.Node) bool {
		if e, ok := node.(*syntax.ParamExp); ok && e.Repl != nil && e.Repl.All && e.Repl.With != nil {
			found = append(found, e)
		}
		return true
	})
	for _, e := range found {
		subject := *e
		subject.Repl = nil
		operands := &syntax.CallExpr{Args: []*syntax.Word{{Parts: []syntax.WordPart{&subject}}, e.Repl.With}}
		e.Repl.With = &syntax.Word{Parts: []syntax.WordPart{&syntax.ProcSubst{Op: replacementOp, Stmts: []*syntax.Stmt{{Cmd: operands}}}}}
	}
}

func (m *meter) replacement(ctx context.Context, p *syntax.ProcSubst) (string, error) {
	if p.Op != replacementOp {
		return "", lacks("process substitution")
	}
	operands := p.Stmts[0].Cmd.(*syntax.CallExpr).Args
	subject, err := expand.Literal(m.expansion(ctx), operands[0])
	if err != nil {
		return "", err
	}
	with, err := expand.Literal(m.expansion(ctx), operands[1])
	m.charge(len(subject) * len(with))
	return with, err
}
