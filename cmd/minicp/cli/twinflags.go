package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/twin"
	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/scheduler"
)

// sourceFlags pick a cluster to read: a live one, or a dump.
type sourceFlags struct {
	cluster clusterFlags
	from    []string
}

func (f *sourceFlags) addTo(flags *pflag.FlagSet) {
	f.cluster.addTo(flags)
	flags.StringArrayVar(&f.from, "from", nil, "read this dump instead of a live cluster: a file or a directory, or - for standard input")
}

// source also returns the namespace to work in.
func (f *sourceFlags) source(command *cobra.Command) (source controlplane.Source, err error) {
	if len(f.from) == 0 {
		source.RESTConfig, source.Namespace, err = f.cluster.config()
		return source, err
	}
	if f.cluster.kubeconfig+f.cluster.overrides.CurrentContext+f.cluster.overrides.AuthInfo.Impersonate != "" {
		return source, errors.New("give either --from, or --kubeconfig, --context and --as")
	}
	return controlplane.Source{Paths: f.from, Stdin: command.InOrStdin(), Namespace: cmp.Or(f.cluster.overrides.Context.Namespace, metav1.NamespaceDefault)}, nil
}

// twinFlags are what explain and what-if share.
type twinFlags struct {
	sourceFlags
	schedulerConfig, kubernetesVersion, output string
	verbose                                    bool
}

func (f *twinFlags) addTo(flags *pflag.FlagSet) {
	f.sourceFlags.addTo(flags)
	flags.StringVar(&f.schedulerConfig, "scheduler-config", "", "the KubeSchedulerConfiguration that the cluster's scheduler has")
	flags.StringVar(&f.kubernetesVersion, "kubernetes-version", "",
		fmt.Sprintf("the version to simulate, from %s to %s (default: the cluster's if it is among those, or else %[2]s)", features.Oldest, features.Newest))
	flags.StringVarP(&f.output, "output", "o", "text", "text or json")
	flags.BoolVarP(&f.verbose, "verbose", "v", false, "give the full account")
}

// open returns a twin of the chosen cluster, and the namespace to work in.
func (f *twinFlags) open(command *cobra.Command) (_ *twin.Twin, namespace string, err error) {
	if err := checkOutput(f.output); err != nil {
		return nil, "", err
	}
	options := twin.Options{Scores: f.verbose || f.output == "json"}
	if f.schedulerConfig != "" {
		if options.Scheduler.Configuration, err = scheduler.ReadConfiguration(f.schedulerConfig); err != nil {
			return nil, "", err
		}
	}
	source, err := f.source(command)
	if err != nil {
		return nil, "", err
	}
	captureLog().close()
	t, err := openTwin(command.Context(), source, options, f.kubernetesVersion)
	return t, source.Namespace, err
}

// openTwin also sets the version of the process. The empty one is the source's.
func openTwin(ctx context.Context, source controlplane.Source, options twin.Options, version string) (*twin.Twin, error) {
	t, err := twin.New(source, options)
	if err != nil {
		return nil, err
	}
	if err := t.UseVersion(ctx, version); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// manifests reads the files of -f. It rejects an object that is in another namespace than the one that is asked for.
func (f *twinFlags) manifests(command *cobra.Command, paths []string, oneNamespace bool) ([]*unstructured.Unstructured, error) {
	if slices.Contains(paths, "-") && slices.Contains(f.from, "-") {
		return nil, errors.New("only one of -f and --from can be standard input")
	}
	objects, err := controlplane.Manifests{Paths: paths, Stdin: command.InOrStdin()}.Read()
	for _, obj := range objects {
		if own, given := obj.GetNamespace(), f.cluster.overrides.Context.Namespace; oneNamespace && own != "" && given != "" && own != given {
			return nil, fmt.Errorf("%s %s is in namespace %q, but --namespace says %q", obj.GetKind(), obj.GetName(), own, given)
		}
	}
	return objects, err
}

// print writes a value as JSON, or else its text.
func (f *twinFlags) print(command *cobra.Command, value any, text string) error {
	if f.output == "text" {
		_, err := io.WriteString(command.OutOrStdout(), text)
		return err
	}
	encoder := json.NewEncoder(command.OutOrStdout())
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
