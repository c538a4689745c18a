package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/pflag"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/minicp-dev/minicp/cmd/minicp/internal/term"
)

// clusterFlags find a cluster as kubectl does, but never fall back on a default address.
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

// config returns the cluster's client configuration, and the namespace to work in.
func (f *clusterFlags) config() (*rest.Config, string, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = f.kubeconfig
	loaded, err := rules.Load()
	if err != nil {
		return nil, "", err
	}
	chosen := clientcmd.NewNonInteractiveClientConfig(*loaded, "", &f.overrides, rules)
	config, err := chosen.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, "", errors.New("no cluster is configured: run minicp up, or give --kubeconfig")
	} else if err != nil {
		return nil, "", err
	}
	config.QPS, config.WarningHandler = -1, printWarnings{}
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
