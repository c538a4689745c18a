package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"

	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/term"
	"github.com/minicp-dev/minicp/kubeletsim"
)

func newKubeletCommand() *cobra.Command {
	var (
		cluster clusterFlags
		flags   poolFlags
		config  kubeletsim.Config
	)
	command := &cobra.Command{
		Use:   "kubelet",
		Short: "Run hollow nodes on any cluster, until interrupted",
		Long: `Registers nodes NAME-0, NAME-1, ... and simulates their kubelets. It touches no other
node, and no pod on one. The nodes stay when it ends, and it takes them up again
when it is started with the same name.`,
		Example: `  minicp kubelet --kubeconfig ./kubeconfig --nodes 100 --taint hollow:NoSchedule`,
		Args:    cobra.NoArgs,
	}
	command.RunE = func(*cobra.Command, []string) error {
		pool, err := flags.pool()
		if err != nil {
			return err
		}
		config.Name = pool.Name
		if pool.Name == "" {
			return errors.New("--name must not be empty: it tells this fleet's nodes from all others")
		}
		access, _, err := cluster.config()
		if err != nil {
			return err
		}
		followVersion(access)
		return kubeletsim.RunStandalone(command.Context(), access, config, pool, klog.Background(), func(warning error) {
			if warning != nil && config.Checkpoint != "" {
				command.PrintErrln("minicp: warning:", term.Line(warning.Error()))
			}
			_, _ = fmt.Fprintf(command.OutOrStdout(), "Running %d nodes named %s-N on %s\n", pool.Count, term.Escape(pool.Name), term.Escape(access.Host))
		})
	}
	cluster.addTo(command.Flags())
	command.Flags().IntVar(&flags.Count, "nodes", 3, "how many nodes to run")
	command.Flags().StringVar(&flags.Name, "name", "hollow", "the fleet's name, which its nodes' names start with")
	command.Flags().StringVar(&config.Checkpoint, "checkpoint", "", "a file that keeps probe state between runs")
	flags.addTo(command.Flags())
	return command
}

// followVersion gives the process the default gates of the cluster's version, or of the nearest one that minicp knows.
// Kubelets would otherwise keep sending fields that an older cluster drops. Errors are left for the kubelets to report.
func followVersion(access *rest.Config) {
	client, err := discovery.NewDiscoveryClientForConfig(access)
	if err != nil {
		return
	}
	// A credential plugin is asked for a new token after a 401.
	_ = retry.OnError(retry.DefaultBackoff, apierrors.IsUnauthorized, func() error {
		info, err := client.ServerVersion()
		if err != nil {
			return err
		}
		served, err := version.ParseGeneric(info.GitVersion)
		if err == nil {
			features.Use(features.Defaults(min(max(features.Minor(served.Minor()), features.Oldest), features.Newest)))
		}
		return err
	})
}
