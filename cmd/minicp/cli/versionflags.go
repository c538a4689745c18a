package cli

import (
	"fmt"

	"github.com/spf13/pflag"

	"github.com/minicp-dev/minicp/cmd/minicp/internal/configfile"
	"github.com/minicp-dev/minicp/internal/features"
)

// addVersionFlags binds the flags that choose what Kubernetes is served.
func addVersionFlags(flags *pflag.FlagSet, v *configfile.File, byDefault string) {
	flags.StringVar((*string)(&v.KubernetesVersion), "kubernetes-version", "",
		fmt.Sprintf("the version to serve, from %s to %s (default: %s%[2]s)", features.Oldest, features.Newest, byDefault))
	flags.Var(&v.FeatureGates, "feature-gates", "feature gates to switch, such as MaxUnavailableStatefulSet=true")
	flags.Var(&v.RuntimeConfig, "runtime-config", "APIs to switch, such as batch/v1=false or apps/v1/daemonsets=false")
}
