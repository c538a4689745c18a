package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/minicp-dev/minicp/internal/datadir"
)

const stopTimeout = 30 * time.Second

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
