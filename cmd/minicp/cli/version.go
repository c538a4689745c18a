package cli

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/minicp-dev/minicp/controlplane"
)

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func versionLine() string {
	return buildVersion() + ", Kubernetes " + controlplane.KubernetesVersion + ", " + runtime.Version() + " " + runtime.GOOS + "/" + runtime.GOARCH
}

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print minicp's version, and that of the Kubernetes API it serves",
		Args:  cobra.NoArgs,
		Run:   func(command *cobra.Command, _ []string) { printLine(command, "minicp %s", versionLine()) },
	}
}
