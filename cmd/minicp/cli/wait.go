package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/minicp-dev/minicp/controlplane/readiness"
)

const (
	exitBlocked  = 2
	exitTimedOut = 3
)

// waitFlags are what wait and roll share.
type waitFlags struct {
	cluster        clusterFlags
	timeout, grace time.Duration
}

func (f *waitFlags) addTo(command *cobra.Command, timeout time.Duration) {
	f.cluster.addTo(command.Flags())
	command.Flags().DurationVar(&f.timeout, "timeout", timeout, "how long to wait in all, or 0 for no limit")
	command.Flags().DurationVar(&f.grace, "grace", readiness.DefaultGrace, "how long one cause must block before giving up")
}

// context returns the context of a wait, which ends at its timeout.
func (f *waitFlags) context(command *cobra.Command) (context.Context, context.CancelFunc, error) {
	if f.timeout < 0 || f.grace < 0 {
		return nil, nil, errors.New("--timeout and --grace cannot be negative")
	}
	if f.timeout == 0 {
		return command.Context(), func() {}, nil
	}
	ctx, cancel := context.WithTimeout(command.Context(), f.timeout)
	return ctx, cancel, nil
}

// run calls do for the object that args name, and turns its error into an exit code.
func (f *waitFlags) run(command *cobra.Command, args []string, do func(ctx context.Context, client *readiness.Client, ref readiness.Ref, grace time.Duration) error) error {
	ctx, cancel, err := f.context(command)
	if err != nil {
		return err
	}
	defer cancel()
	client, ref, err := f.cluster.subject(args)
	if err != nil {
		return err
	}
	defer client.Close()
	err = do(ctx, client, ref, cmp.Or(f.grace, -1))
	if blocked, ok := errors.AsType[*readiness.BlockedError](err); ok {
		return exitError{errors.Join(printFindings(command.ErrOrStderr(), blocked.Diagnosis), fmt.Errorf("%s is blocked: %s", ref, blocked.Cause())), exitBlocked}
	}
	if late, ok := errors.AsType[*readiness.TimeoutError](err); ok && errors.Is(err, context.DeadlineExceeded) {
		return exitError{errors.Join(printFindings(command.ErrOrStderr(), late.Diagnosis), fmt.Errorf("%s is not ready after %s", ref, f.timeout)), exitTimedOut}
	}
	return err
}

// subject connects to the cluster, and parses KIND/NAME or KIND NAME.
func (f *clusterFlags) subject(args []string) (*readiness.Client, readiness.Ref, error) {
	ref, err := readiness.ParseRef("", strings.Join(args, "/"))
	if err != nil {
		return nil, ref, err
	}
	config, namespace, err := f.config()
	if err != nil {
		return nil, ref, err
	}
	ref.Namespace = namespace
	client, err := readiness.New(config)
	return client, ref, err
}

func newWaitCommand() *cobra.Command {
	var (
		flags waitFlags
		many  selectionFlags
	)
	command := &cobra.Command{
		Use:   "wait (KIND/NAME... | -f FILE | [KIND] -l SELECTOR | [KIND] --all [-A])",
		Short: "Wait until objects are ready, or until it is clear that they will not be",
		Long: `Wait returns when the objects are ready. It gives up early, with the causes, when nothing in
the cluster is going to make them so. It works against any cluster.

A custom resource that is not named counts only if it has conditions, or an ObjectBehavior selects it.

The exit code is 0 for ready, 2 for blocked, 3 for timed out and 1 for any other error.`,
		Example: `  minicp wait deployment/web
  minicp wait job/migrate statefulset/db -n shop --timeout 10m --grace 30s
  helm get manifest shop | minicp wait -f -
  minicp wait --all -A`,
		RunE: func(command *cobra.Command, args []string) error {
			if !many.namesOneObject(args) {
				return many.wait(command, &flags, args)
			}
			return flags.run(command, args, func(ctx context.Context, client *readiness.Client, ref readiness.Ref, grace time.Duration) error {
				var last readiness.Diagnosis
				if err := client.Wait(ctx, ref, readiness.Options{Grace: grace, Progress: func(d readiness.Diagnosis) { last = d }}); err != nil {
					return err
				}
				return printFindings(command.OutOrStdout(), last)
			})
		},
	}
	flags.addTo(command, 5*time.Minute)
	many.addTo(command.Flags())
	return command
}
