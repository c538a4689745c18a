package controlplane

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-logr/logr"

	"github.com/minicp-dev/minicp/controlplane/internal/etcd"
)

// EnvtestProgram is a run of minicp in the place of one of envtest's programs.
// It is how `minicp envtest-assets` works; tests have no need of it.
type EnvtestProgram struct {
	// Name is "etcd" or "kube-apiserver", and Args are that program's flags.
	Name string
	Args []string
	// Controllers and Nodes are the values of MINICP_CONTROLLERS and MINICP_NODES.
	Controllers, Nodes string
	// Output gets the help and the warnings.
	Output io.Writer
	Log    logr.Logger
}

// Run serves until ctx ends.
func (p EnvtestProgram) Run(ctx context.Context) error {
	flags := flag.NewFlagSet(p.Name, flag.ContinueOnError)
	flags.SetOutput(p.Output)
	flags.Usage = func() {
		flags.VisitAll(func(f *flag.Flag) { _, _ = fmt.Fprintf(p.Output, "  --%s\n    \t%s\n", f.Name, f.Usage) })
	}
	if slices.Contains(p.Args, "--version") {
		_, err := fmt.Fprintf(p.Output, "minicp as %s: see minicp version\n", p.Name)
		return err
	}
	var serve func() error
	if p.Name == "etcd" {
		standalone := etcd.NewStandalone(flags)
		serve = func() error { return standalone.Run(ctx, p.Log) }
	} else {
		var f apiServerFlags
		f.addTo(flags)
		serve = func() error { return p.serveAPI(ctx, f) }
	}
	if err := flags.Parse(p.known(flags)); errors.Is(err, flag.ErrHelp) {
		return nil
	} else if err != nil {
		return err
	}
	return serve()
}

func (p EnvtestProgram) warn(format string, args ...any) {
	_, _ = fmt.Fprintf(p.Output, "minicp as %s: warning: %s\n", p.Name, fmt.Sprintf(format, args...))
}

// known drops the flags that mean nothing here, and says so.
func (p EnvtestProgram) known(flags *flag.FlagSet) (args []string) {
	keep := false
	for _, arg := range p.Args {
		if name, _, _ := strings.Cut(strings.TrimLeft(arg, "-"), "="); strings.HasPrefix(arg, "-") {
			if keep = flags.Lookup(name) != nil || name == "help" || name == "h"; !keep {
				p.warn("%q is not supported, and is ignored", "--"+name)
			}
		}
		if keep {
			args = append(args, arg)
		}
	}
	return args
}
