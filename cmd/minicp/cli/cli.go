// Package cli is the minicp command. Import it to build a minicp that has your programs:
//
//	func main() { cli.Main(controlplane.Program{Image: "example.com/db*", Run: database}) }
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/internal/term"
)

// Main runs the command line and exits. The clusters that `up` starts have the programs.
func Main(programs ...controlplane.Program) { os.Exit(run(programs)) }

func run(programs []controlplane.Program) int {
	tuneGC()
	var err error
	if slices.Contains(envtestPrograms(), calledAs()) {
		err = runForEnvtest(signalContext(false))
	} else {
		root := newRootCommand(programs)
		command, _, _ := root.Find(os.Args[1:])
		ctx := context.Background()
		if command == nil || command.Annotations[passesSignalsOn] == "" {
			ctx = signalContext(command != nil && command.Annotations[finishesOnInterrupt] != "")
		}
		err = root.ExecuteContext(ctx)
	}
	if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, "minicp:", term.Line(err.Error()))
	if coded, ok := errors.AsType[exitError](err); ok {
		return coded.code
	}
	return 1
}

// exitError is an error with an exit code other than 1.
type exitError struct {
	error
	code int
}

func newRootCommand(programs []controlplane.Program) *cobra.Command {
	root := &cobra.Command{
		Use:   "minicp",
		Short: "A Kubernetes control plane in one process",
		Long: `minicp runs a Kubernetes control plane in one process: etcd, an API server,
controllers, a scheduler and simulated nodes. No containers run.`,
		Example: `  minicp up --detach
  kubectl create deployment web --image nginx --replicas 6
  minicp status
  minicp down`,
		Version:           versionLine(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: func(command *cobra.Command, _ []string) error { return rejectEmptyFlags(command.Flags()) },
	}
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w: see %s --help", err, command.CommandPath())
	})
	root.AddCommand(
		newUpCommand(programs),
		newDownCommand(),
		newDeleteCommand(),
		newStatusCommand(),
		newKubeconfigCommand(),
		newSnapshotCommand(),
		newVersionCommand(),
		newExplainCommand(),
		newWhatIfCommand(),
		newDumpCommand(),
		newWaitCommand(),
		newRollCommand(),
		newAdvanceCommand(),
		newSettleCommand(),
		newFaultCommand(),
		newHistoryCommand(),
		newUICommand(),
		newRunCommand(),
		newNodeCommand(),
		newKubeletCommand(),
		newBenchCommand(),
		newEnvtestAssetsCommand(),
	)
	return root
}

// rejectEmptyFlags keeps an unset shell variable from picking the default cluster or file.
func rejectEmptyFlags(flags *pflag.FlagSet) (err error) {
	mayBeEmpty := []string{"namespace", "as", "label", "pool", "bind-address"}
	flags.Visit(func(flag *pflag.Flag) {
		empty := flag.Value.Type() == "string" && flag.Value.String() == ""
		if list, ok := flag.Value.(pflag.SliceValue); ok && (flag.Value.Type() == "stringArray" || flag.Name == "etcd-servers") {
			empty = len(list.GetSlice()) == 0 || slices.Contains(list.GetSlice(), "")
		}
		if empty && !slices.Contains(mayBeEmpty, flag.Name) {
			err = fmt.Errorf("--%s is empty: give it a value, or leave it out", flag.Name)
		}
	})
	return err
}
