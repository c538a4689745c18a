package cli

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/minicp-dev/minicp/internal/datadir"
	"github.com/minicp-dev/minicp/internal/term"
)

func newDeleteCommand() *cobra.Command {
	command := newLocalCommand(&cobra.Command{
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
	run := command.RunE
	command.RunE = func(command *cobra.Command, args []string) error {
		err := run(command, args)
		if none, ok := errors.AsType[noClusterError](err); ok {
			printLine(command, "Nothing to delete: there is no %s", none.cluster)
			return nil
		}
		return err
	}
	return command
}
