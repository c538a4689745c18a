package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/minicp-dev/minicp/internal/datadir"
	"github.com/minicp-dev/minicp/internal/term"
)

const stopTimeout = 30 * time.Second

// newLocalCommand adds the flags and RunE of a command that acts on an existing local cluster.
func newLocalCommand(command *cobra.Command, run func(command *cobra.Command, cluster localCluster, dir string) error) *cobra.Command {
	var cluster localCluster
	cluster.addTo(command)
	if command.Args == nil {
		command.Args = noNames
	}
	command.RunE = func(command *cobra.Command, _ []string) error {
		dir, err := cluster.existing()
		if err != nil {
			return err
		}
		return run(command, cluster, dir)
	}
	return command
}

func noNames(command *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes no arguments: to pick a cluster, write --name %s", command.Name(), shellWord(args[0]))
	}
	return nil
}

func newDownCommand() *cobra.Command {
	return newLocalCommand(&cobra.Command{
		Use:     "down",
		Short:   "Stop a cluster, and keep its data",
		Example: "  minicp down\n  minicp down --name big",
	}, func(command *cobra.Command, cluster localCluster, dir string) error {
		stopped, err := stop(command.Context(), dir)
		if err != nil {
			return err
		}
		if stopped {
			printLine(command, "Stopped %s", cluster)
		} else {
			printLine(command, "Nothing to stop: %s is not running", cluster)
		}
		return nil
	})
}

// stop terminates the process that holds a data dir, and waits until it has released the lock.
func stop(ctx context.Context, dir string) (stopped bool, err error) {
	signalled := 0
	err = wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, stopTimeout, true, func(context.Context) (bool, error) {
		pid, held, err := datadir.Holder(dir)
		if err != nil || !held || pid == 0 || signalled != 0 {
			return !held, err
		}
		process, err := os.FindProcess(pid)
		if err == nil {
			err = terminate(process)
		}
		if err != nil && !errors.Is(err, os.ErrProcessDone) {
			return false, fmt.Errorf("cannot stop process %d: %w", pid, err)
		}
		signalled = pid
		return false, nil
	})
	if wait.Interrupted(err) && signalled == 0 {
		err = fmt.Errorf("a process holds %s, and its pid file is gone: end it yourself, which loses no write", dir)
	} else if wait.Interrupted(err) {
		err = fmt.Errorf("process %d still holds %s: end it yourself, which loses no write", signalled, dir)
	}
	return signalled != 0, err
}

func newDeleteCommand() *cobra.Command {
	return newLocalCommand(&cobra.Command{
		Use:     "delete",
		Short:   "Stop a cluster, and remove its data and its kubeconfig context",
		Example: "  minicp delete\n  minicp delete --data-dir ./cluster",
	}, func(command *cobra.Command, cluster localCluster, path string) error {
		if _, err := stop(command.Context(), path); err != nil {
			return err
		}
		// An ephemeral cluster has just removed itself.
		if exists, _ := datadir.Exists(path); exists {
			dir, err := datadir.Open(path)
			if err != nil {
				return err
			}
			last, err := readRecord(path)
			err = errors.Join(err, undoMerges(command.Context(), last.Merges, ownerOf(path, false, last)))
			if errors.Is(err, errKubeconfigLocked) {
				// The record stays, so that a second try can remove the context.
				return errors.Join(err, dir.Close())
			} else if err != nil {
				command.PrintErrln("minicp: warning: the cluster's context stays in your kubeconfig:", term.Line(err.Error()))
			}
			if err := dir.Remove(); err != nil {
				return err
			}
		}
		printLine(command, "Deleted %s", cluster)
		if left, _ := os.ReadDir(path); len(left) > 0 {
			printLine(command, "%s stays, since it holds files of yours, such as %q", path, left[0].Name())
		}
		return nil
	})
}
