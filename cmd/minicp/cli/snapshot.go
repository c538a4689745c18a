package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/internal/datadir"
)

func newSnapshotCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "snapshot",
		Short: "Save a cluster to one file, or restore it from one",
		Example: `  minicp snapshot save before.snapshot
  minicp down && minicp snapshot restore before.snapshot && minicp up --detach
  minicp snapshot restore before.snapshot --name copy`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(newSaveCommand(), newRestoreCommand())
	return command
}

func oneFile(command *cobra.Command, args []string) error {
	if len(args) != 1 || args[0] == "" {
		return fmt.Errorf("give one file: %s FILE", command.CommandPath())
	}
	return nil
}

func newSaveCommand() *cobra.Command {
	return newLocalCommand(&cobra.Command{
		Use:   "save FILE",
		Short: "Save a cluster, running or stopped, with its Secrets, clock and probe state",
		Args:  oneFile,
	}, func(command *cobra.Command, cluster localCluster, dir string) error {
		ctx, name := command.Context(), command.Flags().Arg(0)
		if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
			return fmt.Errorf("%s is not a regular file: name one to create or replace", name)
		}
		if err := snapshotOutput.checkPath(name); err != nil {
			return err
		}
		captureLog().close()
		save := controlplane.SaveSnapshot
		if statusOf(dir).State == stateRunning {
			save = fetchSnapshot
		}
		var saved bytes.Buffer
		if err := save(ctx, dir, &saved); err != nil {
			return err
		}
		if err := datadir.Replace(followLinks(name), saved.Bytes()); err != nil {
			return err
		}
		printLine(command, "Saved %s to %s", cluster, name)
		return controlplane.VerifySnapshot(name)
	})
}

func fetchSnapshot(ctx context.Context, dir string, out io.Writer) error {
	client, _, err := (&clusterFlags{kubeconfig: filepath.Join(dir, kubeconfigFile)}).connect()
	if err != nil {
		return err
	}
	body, err := client.CoreV1().RESTClient().Get().AbsPath(controlplane.SnapshotPath).Stream(ctx)
	if err == nil {
		_, err = io.Copy(out, body)
		err = errors.Join(err, body.Close())
	}
	if err != nil {
		return fmt.Errorf("saving the running cluster (%w): try again, or stop it first", err)
	}
	return nil
}

func newRestoreCommand() *cobra.Command {
	var cluster localCluster
	command := &cobra.Command{
		Use:   "restore FILE",
		Short: "Replace the objects of a stopped cluster, or create a new cluster, from a snapshot",
		Args:  oneFile,
		RunE: func(command *cobra.Command, args []string) error {
			dir, err := cluster.dir()
			if err != nil {
				return err
			}
			captureLog().close()
			err = controlplane.RestoreSnapshot(command.Context(), dir, args[0])
			if held, ok := errors.AsType[*datadir.InUseError](err); ok {
				return fmt.Errorf("%s is running, as process %d: stop it first with minicp down%s", cluster, held.PID, cluster.flags())
			} else if err != nil {
				return err
			}
			// The data dir was left by a killed ephemeral cluster. It now holds data to keep, so clear that mark.
			if last, _ := readRecord(dir); last.Ephemeral {
				if err := (record{Merges: last.Merges}).write(dir); err != nil {
					return err
				}
			}
			printLine(command, "Restored %s. Start it with: minicp up%s", cluster, cluster.flags())
			return controlplane.VerifySnapshot(args[0])
		},
	}
	cluster.addTo(command)
	return command
}
