package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/pflag"
	"k8s.io/client-go/kubernetes"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/minicp-dev/minicp/internal/term"
)

// clusterFlags find a cluster as kubectl does, including the in-cluster configuration, but never fall back to a default
// address.
type clusterFlags struct {
	kubeconfig string
	overrides  clientcmd.ConfigOverrides
}

func (f *clusterFlags) addTo(flags *pflag.FlagSet) {
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "the kubeconfig file (default: $KUBECONFIG, or ~/.kube/config)")
	flags.StringVar(&f.overrides.CurrentContext, "context", "", "the kubeconfig's context to use")
	flags.StringVarP(&f.overrides.Context.Namespace, "namespace", "n", "", "the namespace (default: the context's)")
	flags.StringVar(&f.overrides.AuthInfo.Impersonate, "as", "", "the user to act as")
}

func (f *clusterFlags) loader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.WarnIfAllMissing = f.kubeconfig, false
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &f.overrides)
}

// describe names the context and the server that config picks.
func (f *clusterFlags) describe() (string, error) {
	config, _, err := f.config()
	if err != nil {
		return "", err
	}
	if name := f.contextName(); name != "" {
		return fmt.Sprintf("context %s (%s)", name, config.Host), nil
	}
	return fmt.Sprintf("the cluster that this pod runs in (%s)", config.Host), nil
}

// contextName is empty inside a pod, and if the kubeconfig cannot be read, which config reports.
func (f *clusterFlags) contextName() string {
	raw, _ := f.loader().RawConfig()
	return cmp.Or(f.overrides.CurrentContext, raw.CurrentContext)
}

// config returns the cluster's client configuration, and the namespace to work in.
func (f *clusterFlags) config() (*rest.Config, string, error) {
	chosen := f.loader()
	if raw, err := chosen.RawConfig(); err == nil && f.kubeconfig != "" && raw.CurrentContext+f.overrides.CurrentContext == "" {
		// Otherwise the loader would fall back to the in-cluster configuration.
		return nil, "", fmt.Errorf("%s has no current context: name one with --context", f.kubeconfig)
	}
	config, err := chosen.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, "", errors.New("no cluster is configured: run minicp up, or give --kubeconfig")
	} else if err != nil {
		return nil, "", err
	}
	config.QPS, config.WarningHandler = -1, printWarnings{}
	// The in-cluster configuration ignores --as.
	config.Impersonate.UserName = cmp.Or(f.overrides.AuthInfo.Impersonate, config.Impersonate.UserName)
	namespace, _, err := chosen.Namespace()
	return config, namespace, err
}

func (f *clusterFlags) connect() (kubernetes.Interface, string, error) {
	config, namespace, err := f.config()
	if err != nil {
		return nil, "", err
	}
	client, err := kubernetes.NewForConfig(config)
	return client, namespace, err
}

type printWarnings struct{}

func (printWarnings) HandleWarningHeader(_ int, _, text string) {
	fmt.Fprintln(os.Stderr, "Warning:", term.Line(text))
}
