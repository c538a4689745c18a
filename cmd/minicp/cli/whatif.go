package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/minicp-dev/minicp/cmd/minicp/internal/explaintext"
	"github.com/minicp-dev/minicp/controlplane/readiness"
	"github.com/minicp-dev/minicp/controlplane/twin"
)

type whatIfOptions struct {
	twinFlags
	addNodes []string
}

// question is asked of a twin, in a namespace.
type question func(ctx context.Context, t *twin.Twin, namespace string) (*twin.Result, error)

func newWhatIfCommand() *cobra.Command {
	var o whatIfOptions
	command := &cobra.Command{
		Use:   "what-if",
		Short: "Try a drain, an outage or a release on a twin of any cluster",
		Long: `What-if copies a cluster or a dump into memory, makes a change there, and runs the controllers
and the scheduler in virtual time. It reports what the change causes, and never changes its source.

The exit code is 0 if all is well, 2 if not, and 1 on an error.`,
		Example: `  minicp what-if drain node-3
  minicp what-if fail -l topology.kubernetes.io/zone=eu-1a --from production.yaml
  helm template shop ./chart | minicp what-if apply -f - -n shop
  minicp what-if fit deployment/web --add-nodes general=2
  minicp what-if nodes`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	o.addTo(command.PersistentFlags())
	command.PersistentFlags().StringSliceVar(&o.addNodes, "add-nodes", nil, "first add nodes like those of a pool: POOL=N or POOL/ZONE=N")
	command.AddCommand(o.drainCommand(), o.failCommand(), o.applyCommand(), o.fitCommand(), &cobra.Command{
		Use: "nodes", Short: "Say how many nodes of which pool and zone the Pending pods need", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return o.ask(command, func(ctx context.Context, t *twin.Twin, _ string) (*twin.Result, error) { return t.Nodes(ctx) })
		},
	})
	return command
}

func (o *whatIfOptions) drainCommand() *cobra.Command {
	var (
		nodes twin.NodeSelection
		each  bool
	)
	command := &cobra.Command{Use: "drain (NODE... | -l SELECTOR | --each)", Short: "Evict nodes' pods in order, under their budgets"}
	command.RunE = func(_ *cobra.Command, names []string) error {
		nodes.Names = names
		return o.ask(command, func(ctx context.Context, t *twin.Twin, _ string) (*twin.Result, error) {
			if each {
				return t.DrainEach(ctx, nodes)
			}
			return t.Drain(ctx, nodes)
		})
	}
	command.Flags().StringVarP(&nodes.Selector, "selector", "l", "", "the labels of the nodes")
	command.Flags().BoolVar(&each, "each", false, "say which of the nodes, or of all nodes, could be drained alone")
	return command
}

func (o *whatIfOptions) failCommand() *cobra.Command {
	var nodes twin.NodeSelection
	command := &cobra.Command{Use: "fail (NODE... | -l SELECTOR)", Short: "Let nodes go down, with no regard to budgets"}
	command.RunE = func(_ *cobra.Command, names []string) error {
		nodes.Names = names
		return o.ask(command, func(ctx context.Context, t *twin.Twin, _ string) (*twin.Result, error) { return t.Fail(ctx, nodes) })
	}
	command.Flags().StringVarP(&nodes.Selector, "selector", "l", "", "the labels of the nodes")
	return command
}

func (o *whatIfOptions) applyCommand() *cobra.Command {
	var files []string
	command := &cobra.Command{Use: "apply -f FILE", Short: "Apply manifests, such as a rendered chart, and run their rollouts", Args: cobra.NoArgs}
	command.RunE = func(*cobra.Command, []string) error {
		if files == nil {
			return errors.New("give the manifests with -f")
		}
		objects, err := o.manifests(command, files, false)
		if err != nil {
			return err
		}
		return o.ask(command, func(ctx context.Context, t *twin.Twin, namespace string) (*twin.Result, error) {
			return t.Apply(ctx, objects, namespace)
		})
	}
	command.Flags().StringArrayVarP(&files, "filename", "f", nil, "a manifest or a directory of them, or - for standard input")
	return command
}

func (o *whatIfOptions) fitCommand() *cobra.Command {
	var files []string
	command := &cobra.Command{Use: "fit (KIND/NAME | -f FILE)", Short: "Say how many more pods of a workload fit, and what limits them", Args: cobra.MaximumNArgs(2)}
	command.RunE = func(_ *cobra.Command, args []string) error {
		if (files == nil) == (len(args) == 0) {
			return errors.New("give either KIND/NAME, such as deployment/web, or -f FILE")
		}
		return o.ask(command, func(ctx context.Context, t *twin.Twin, namespace string) (*twin.Result, error) {
			if files == nil {
				ref, err := readiness.ParseRef(namespace, strings.Join(args, "/"))
				if err != nil {
					return nil, err
				}
				return t.Fit(ctx, ref)
			}
			objects, err := o.manifests(command, files, true)
			if err != nil {
				return nil, err
			}
			return t.FitManifest(ctx, objects, namespace)
		})
	}
	command.Flags().StringArrayVarP(&files, "filename", "f", nil, "a file with one pod or workload, or - for standard input")
	return command
}

func (o *whatIfOptions) ask(command *cobra.Command, q question) error {
	var groups []twin.NodeGroup
	for _, text := range o.addNodes {
		place, number, _ := strings.Cut(text, "=")
		pool, zone, _ := strings.Cut(place, "/")
		count, err := strconv.Atoi(number)
		if err != nil || pool == "" {
			return fmt.Errorf("--add-nodes %s: write POOL=N or POOL/ZONE=N, such as general=2", text)
		}
		groups = append(groups, twin.NodeGroup{Pool: pool, Zone: zone, Count: count})
	}
	t, namespace, err := o.open(command)
	if err != nil {
		return err
	}
	defer t.Close()
	if groups != nil {
		if t, err = t.WithNodes(command.Context(), groups...); err != nil {
			return err
		}
		defer t.Close()
	}
	result, err := q(command.Context(), t, namespace)
	if err != nil {
		return err
	}
	if err := o.print(command, result, explaintext.Result(result, o.verbose)); err != nil || result.OK {
		return err
	}
	return exitError{fmt.Errorf("the verdict is %s", result.Verdict), exitBlocked}
}
