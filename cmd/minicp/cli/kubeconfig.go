package cli

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
)

func newKubeconfigCommand() *cobra.Command {
	return newLocalCommand(&cobra.Command{
		Use:     "kubeconfig",
		Short:   "Print a cluster's kubeconfig, with its administrator's key",
		Example: "  minicp kubeconfig --name big > big.kubeconfig",
	}, func(command *cobra.Command, cluster localCluster, dir string) error {
		text, err := os.ReadFile(filepath.Join(dir, kubeconfigFile))
		if os.IsNotExist(err) {
			return fmt.Errorf("%s has no address yet: run minicp up%s", cluster, cluster.flags())
		} else if err != nil {
			return err
		}
		_, err = command.OutOrStdout().Write(text)
		return err
	})
}
