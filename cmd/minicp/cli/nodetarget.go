package cli

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"

	"github.com/minicp-dev/minicp/cmd/minicp/internal/configfile"
	"github.com/minicp-dev/minicp/internal/datadir"
	"github.com/minicp-dev/minicp/kubeletsim"
)

// nodeTarget is the flags that pick the cluster of the node commands: one of this machine's, or a kubeconfig's.
type nodeTarget struct {
	remote clusterFlags
	local  localCluster
}

func (t *nodeTarget) addTo(command *cobra.Command) {
	flags := command.PersistentFlags()
	t.remote.addTo(flags)
	flags.StringVar(&t.local.name, "name", "", "the name of a cluster on this machine (default: the current context's cluster)")
	flags.StringVar(&t.local.dataDir, "data-dir", "", "the data dir of a cluster on this machine")
}

func (t *nodeTarget) connect() (_ kubernetes.Interface, isMinicp bool, err error) {
	if t.local != (localCluster{}) {
		if err := t.useLocal(); err != nil {
			return nil, false, err
		}
	}
	client, _, err := t.remote.connect()
	if err != nil {
		return nil, false, err
	}
	// A credential plugin is asked for a new token after a 401.
	err = retry.OnError(retry.DefaultBackoff, apierrors.IsUnauthorized, func() (err error) {
		isMinicp, err = kubeletsim.ServedByMinicp(client.Discovery())
		return err
	})
	return client, isMinicp, err
}

func (t *nodeTarget) useLocal() error {
	if t.remote.kubeconfig+t.remote.overrides.CurrentContext != "" {
		return errors.New("pick the cluster either with --name or --data-dir, or with --kubeconfig and --context")
	}
	t.local.name = cmp.Or(t.local.name, configfile.DefaultName)
	dir, err := t.local.existing()
	if err != nil {
		return err
	}
	// Check that it is running, because another cluster may have taken a stopped cluster's address.
	last, err := readRecord(dir)
	if pid, held, _ := datadir.Holder(dir); err == nil && (!held || pid != last.PID) {
		return fmt.Errorf("%s is not running: start it with minicp up%s", t.local, t.local.flags())
	}
	t.remote.kubeconfig = filepath.Join(dir, kubeconfigFile)
	return err
}

func (t *nodeTarget) notMinicp(reason string) error {
	where, err := t.remote.describe()
	if err != nil {
		return err
	}
	return fmt.Errorf("%s is not a minicp cluster, and %s: pick a cluster with --name or --context", where, reason)
}
