package cli

import (
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/minicp-dev/minicp/cmd/minicp/internal/configfile"
	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/internal/kube"
)

// joinRunning lets a script repeat `up --detach`. If the cluster runs with the set-up that is asked for,
// it applies the manifests and makes the context current, as a start would.
func (o *upOptions) joinRunning(command *cobra.Command, target kubeconfigTarget, pid int) (err error) {
	running := func(how string) error {
		return fmt.Errorf("%s is running already, as process %d%s: stop it with minicp down%s, or choose another --name or --data-dir", o.cluster, pid, how, o.cluster.flags())
	}
	status := statusOf(o.dir)
	if !o.detach || status.State != stateRunning {
		return running("")
	}
	if o.record, err = readRecord(o.dir); err != nil {
		return err
	}
	if o.last, err = configfile.Load(o.dir); err != nil {
		return err
	}
	if _, err := o.carryOver(); err != nil {
		return err
	}
	differences, err := o.last.Differences(o.setup)
	if err != nil {
		return err
	}
	file, err := o.given.File()
	if err != nil {
		return err
	}
	if len(file.From) > 0 || file.FromKubeconfig+file.FromContext != "" {
		return running(", and only a new cluster can import another")
	}
	if file.Port != 0 && file.Port != o.record.Port {
		differences = append(differences, "port")
	}
	if o.ephemeral != o.record.Ephemeral {
		differences = append(differences, "ephemeral")
	}
	ctx := command.Context()
	config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(o.dir, kubeconfigFile))
	if err != nil {
		return err
	}
	config.QPS = -1
	if file.KubernetesVersion != "" {
		if same, err := servesVersion(config, string(file.KubernetesVersion)); err != nil {
			return err
		} else if !same {
			differences = append(differences, "kubernetesVersion")
		}
	}
	if len(differences) > 0 {
		return running(", with other settings for " + strings.Join(differences, ", "))
	}
	if status.checkHealth(ctx); status.State != stateRunning {
		return running(", and is unhealthy (" + status.Problem + ")")
	}

	if err := (controlplane.Manifests{Paths: file.Manifests, Stdin: command.InOrStdin()}).ApplyTo(ctx, config); err != nil {
		return err
	}
	access := func(name string) *clientcmdapi.Config { return kube.Kubeconfig(name, config) }
	if err := o.addContext(ctx, ownerOf(o.dir, o.ephemeral, o.record), access, target, true); err != nil {
		return err
	}
	printLine(command, runningPrefix+"%s. Try: %s", o.record.Server, target.hint(o.record.Context))
	return nil
}

func servesVersion(config *rest.Config, wanted string) (bool, error) {
	wanted, _, err := controlplane.Config{KubernetesVersion: wanted}.CheckKubernetes()
	if err != nil {
		return false, err
	}
	config = rest.CopyConfig(config)
	config.Timeout = 10 * time.Second
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return false, err
	}
	served, err := client.ServerVersion()
	return err == nil && served.Major+"."+served.Minor == wanted, err
}
