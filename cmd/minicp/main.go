// Command minicp runs a Kubernetes control plane in one process.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/minicp-dev/minicp/cmd/minicp/internal/term"
)

func main() { os.Exit(run()) }

func run() int {
	tuneGC()
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	defer stop()
	// A second signal ends the process in the usual way.
	context.AfterFunc(ctx, stop)
	var err error
	if slices.Contains(envtestPrograms(), calledAs()) {
		err = runForEnvtest(ctx)
	} else {
		err = newRootCommand().ExecuteContext(ctx)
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

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "minicp",
		Short: "A Kubernetes control plane in one process",
		Long: `minicp runs a Kubernetes control plane in one process: etcd, an API server,
controllers, a scheduler and simulated nodes. No containers run.`,
		Example: `  minicp up --detach
  kubectl create deployment web --image nginx --replicas 6
  minicp status
  minicp down`,
		Version:       versionLine(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w: see %s --help", err, command.CommandPath())
	})
	root.AddCommand(
		newUpCommand(),
		newDownCommand(),
		newDeleteCommand(),
		newStatusCommand(),
		newKubeconfigCommand(),
		newSnapshotCommand(),
		newVersionCommand(),
		newExplainCommand(),
		newWaitCommand(),
		newRollCommand(),
		newNodeCommand(),
		newKubeletCommand(),
		newBenchCommand(),
		newEnvtestAssetsCommand(),
	)
	return root
}
