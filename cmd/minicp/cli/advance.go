package cli

import (
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/minicp-dev/minicp/controlplane/control"
)

// A long advance is sent in steps, so that each request ends within the server's timeout.
const (
	advanceStep     = 6 * time.Hour
	maxAdvanceSteps = 1000
)

func newAdvanceCommand() *cobra.Command {
	return newControlCommand(&cobra.Command{
		Use:   "advance DURATION",
		Short: "Move the cluster's clock forward",
		Long: `Advance moves the clock from deadline to deadline, and lets the built-in components act at each.
Programs outside the cluster, such as a controller of yours, stay on wall time.`,
		Example: "  minicp advance 90s\n  minicp advance 24h",
		Args:    cobra.ExactArgs(1),
	}, func(command *cobra.Command, _ *clusterFlags, client rest.Interface, args []string) error {
		var advance control.Advance
		send := func(duration string, dryRun ...string) error {
			return client.Post().Resource("advances").SpecificallyVersionedParams(&metav1.CreateOptions{DryRun: dryRun}, metav1.ParameterCodec, metav1.SchemeGroupVersion).
				Body(&control.Advance{Spec: control.AdvanceSpec{Duration: duration}}).Do(command.Context()).Into(&advance)
		}
		if err := send(args[0], metav1.DryRunAll); err != nil {
			return err
		}
		left, err := time.ParseDuration(args[0])
		step := max(advanceStep, left/maxAdvanceSteps)
		for ; err == nil && left > step; left -= step {
			err = send(step.String())
		}
		if err == nil {
			err = send(left.String())
		}
		if err == nil {
			printLine(command, "The cluster's time is %s, %s ahead of wall time", advance.Status.Now.UTC().Format(time.RFC3339), advance.Status.Offset.Round(time.Second))
		}
		return err
	})
}

func newSettleCommand() *cobra.Command {
	var settle control.Settle
	command := newControlCommand(&cobra.Command{
		Use:   "settle",
		Short: "Wait until the built-in components have nothing left to do",
		Long: `Settle returns once the built-in components are idle. It cannot see a controller of yours.
With --quiet-for it also waits until no client has written anything but Leases and Events for that long.`,
		Example: "  minicp settle\n  minicp settle --quiet-for 2s",
		Args:    cobra.NoArgs,
	}, func(command *cobra.Command, _ *clusterFlags, client rest.Interface, _ []string) error {
		return client.Post().Resource("settles").Body(&settle).Do(command.Context()).Error()
	})
	command.Flags().StringVar(&settle.Spec.QuietFor, "quiet-for", "", "also wait until no client has written for this much wall time, such as 2s")
	return command
}
