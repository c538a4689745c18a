package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/minicp-dev/minicp/controlplane/readiness"
	"github.com/minicp-dev/minicp/internal/term"
)

func newRollCommand() *cobra.Command {
	var (
		flags   waitFlags
		options readiness.RollOptions
	)
	command := &cobra.Command{
		Use:   "roll statefulset/NAME",
		Short: "Restart a StatefulSet's pods one at a time",
		Long: `Roll deletes each pod of a StatefulSet, highest ordinal first, and waits until the set is
ready again. It creates any claim that a pod lacks. Any other blocker stops it with the cause,
and the remaining pods are left alone. The exit codes are those of wait.`,
		Example: `  minicp roll statefulset/db
  minicp roll sts/db --recreate-claims`,
		Args:        cobra.MaximumNArgs(2),
		Annotations: map[string]string{finishesOnInterrupt: "true"},
		RunE: func(command *cobra.Command, args []string) error {
			options.Progress = func(step readiness.Finding) {
				// Ignore the error, so that a closed stdout does not stop the roll halfway.
				_, _ = fmt.Fprintln(command.OutOrStdout(), term.Line(step.String()))
			}
			return flags.run(command, args, func(ctx context.Context, client *readiness.Client, ref readiness.Ref, grace time.Duration) error {
				where, err := flags.cluster.describe()
				if err != nil {
					return err
				}
				printLine(command, "Rolling %s in namespace %s of %s", ref, ref.Namespace, where)
				options.Grace = grace
				return client.Roll(ctx, ref, options)
			})
		},
	}
	flags.addTo(command, 0)
	command.Flags().BoolVar(&options.RecreateClaims, "recreate-claims", false, "also delete each pod's claims, and with them its data")
	return command
}
