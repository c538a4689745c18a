package cli

import (
	"errors"
	"fmt"
	"os"
	"os/signal"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"github.com/minicp-dev/minicp/cmd/minicp/internal/hostprocess"
	"github.com/minicp-dev/minicp/internal/kube"
)

func newRunCommand() *cobra.Command {
	var container string
	command := newControlCommand(&cobra.Command{
		Use:   "run KIND/NAME [-c CONTAINER] -- COMMAND [ARG...]",
		Short: "Run a program of this machine as a pod's container",
		Long: `Run starts a container again, with your command in its place. The command gets the container's
environment, its volumes in a private directory ($MINICP_ROOT), and a kubeconfig with its service
account ($KUBECONFIG). The pod's ports lead to the same ports of localhost, and the output is
also the pod's log. Signals and the exit code pass through.

For a CronJob, or a Job that has no running pod, run creates a pod from the template, and
deletes it afterwards.`,
		Example: `  minicp run deployment/operator -- go run ./cmd
  minicp run job/migrate -- ./migrate
  minicp run pod/db-0 -c agent -- python agent.py`,
		Args: func(command *cobra.Command, args []string) error {
			if command.ArgsLenAtDash() != 1 || len(args) < 2 {
				return errors.New("give a workload, then -- and a command, as in: minicp run deployment/operator -- go run ./cmd")
			}
			return nil
		},
		Annotations: map[string]string{passesSignalsOn: "true"},
	}, func(command *cobra.Command, cluster *clusterFlags, _ rest.Interface, args []string) (err error) {
		ctx := command.Context()
		target, err := newRunTarget(ctx, cluster, args[0], container)
		if err != nil {
			return err
		}
		// From here on a signal must not end the process, which may have a pod to delete.
		signals := make(chan os.Signal, len(hostprocess.Signals))
		signal.Notify(signals, hostprocess.Signals...)
		defer func() { err = errors.Join(err, target.deleteOwnPod(ctx)) }()
		pod, name, err := target.find(ctx)
		if err != nil {
			return err
		}
		code, err := hostprocess.Run(ctx, hostprocess.Options{
			Config: target.config, Pod: kube.KeyOf(pod), Container: name, Command: args[1:],
			Stdin: command.InOrStdin(), Stdout: command.OutOrStdout(), Stderr: command.ErrOrStderr(), Signals: signals,
		})
		if err == nil && code != 0 {
			return exitError{fmt.Errorf("%s exited with code %d", args[1], code), code}
		}
		return err
	})
	command.Flags().StringVarP(&container, "container", "c", "", "the container (default: the pod's default, as for kubectl exec)")
	return command
}
