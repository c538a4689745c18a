package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"text/tabwriter"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/minicp-dev/minicp/controlplane/control"
	"github.com/minicp-dev/minicp/internal/term"
)

func newFaultCommand() *cobra.Command {
	command := &cobra.Command{Use: "fault", Short: "Make the API server fail, delay or drop chosen requests", Args: cobra.NoArgs, RunE: func(command *cobra.Command, _ []string) error { return command.Help() }}
	command.AddCommand(newFaultAddCommand(), newFaultListCommand(), newFaultRemoveCommand())
	return command
}

func newFaultAddCommand() *cobra.Command {
	fault := control.Fault{ObjectMeta: metav1.ObjectMeta{GenerateName: "fault-"}}
	command := newControlCommand(&cobra.Command{
		Use:   "add [NAME]",
		Short: "Add a fault, and print its name",
		Example: `  minicp fault add --verb create --resource configmaps --status 500 --times 1
  minicp fault add slow --resource secrets --latency 200ms --probability 0.1`,
		Args: cobra.MaximumNArgs(1),
	}, func(command *cobra.Command, cluster *clusterFlags, client rest.Interface, args []string) error {
		if len(args) == 1 {
			fault.Name, fault.GenerateName = args[0], ""
		}
		if p := fault.Spec.Probability; math.IsNaN(p) || math.IsInf(p, 0) {
			return errors.New("--probability must be between 0 and 1")
		}
		fault.Spec.Namespace = cluster.overrides.Context.Namespace
		if err := client.Post().Resource("faults").Body(&fault).Do(command.Context()).Into(&fault); err != nil {
			return err
		}
		printLine(command, "%s", fault.Name)
		return nil
	})
	flags, spec := command.Flags(), &fault.Spec
	flags.Lookup("namespace").Usage = "affect only requests in this namespace (default: all)"
	flags.StringVar(&spec.User, "user", "", "affect only this user's requests")
	flags.StringVar(&spec.Verb, "verb", "", "get, list, watch, create, update, patch, delete or deletecollection")
	flags.StringVar(&spec.Resource, "resource", "", "a plural, such as pods, pods/status or widgets.example.com")
	flags.StringVar(&spec.Name, "name", "", "affect only requests for objects of this name")
	flags.IntVar(&spec.Times, "times", 0, "affect only this many requests (default: all)")
	flags.Float64Var(&spec.Probability, "probability", 0, "affect only this share of the requests (default: all)")
	flags.Uint64Var(&spec.Seed, "seed", 0, "chooses that share")
	flags.IntVar(&spec.Status, "status", 0, "respond with this HTTP status, without executing the request")
	flags.DurationVar(&spec.Latency, "latency", 0, "delay the request, such as by 200ms")
	flags.BoolVar(&spec.LoseReply, "lose-reply", false, "execute the request, and then abort the response")
	flags.DurationVar(&spec.WatchDelay, "watch-delay", 0, "delay a watch's events, such as by 2s")
	flags.BoolVar(&spec.CloseWatch, "close-watch", false, "end a watch as a timeout does")
	flags.BoolVar(&spec.ExpireWatch, "expire-watch", false, "end a watch with 410 Gone")
	return command
}

func newFaultListCommand() *cobra.Command {
	var output string
	command := newControlCommand(&cobra.Command{Use: "list", Short: "List the faults, and how many requests each has affected", Args: cobra.NoArgs},
		func(command *cobra.Command, _ *clusterFlags, client rest.Interface, _ []string) error {
			var faults control.FaultList
			if err := cmp.Or(checkOutput(output), client.Get().Resource("faults").Do(command.Context()).Into(&faults)); err != nil {
				return err
			}
			if output == "json" {
				return json.NewEncoder(command.OutOrStdout()).Encode(append([]control.Fault{}, faults.Items...))
			}
			table := tabwriter.NewWriter(command.OutOrStdout(), 0, 0, 3, ' ', 0)
			// Flush reports the errors of these writes.
			_, _ = fmt.Fprintln(table, "NAME\tFIRED\tSPEC")
			for _, fault := range faults.Items {
				_, _ = fmt.Fprintf(table, "%s\t%d\t%s\n", term.Escape(fault.Name), fault.Status.Fired, term.Escape(fault.Spec.String()))
			}
			return table.Flush()
		})
	command.Flags().StringVarP(&output, "output", "o", "text", "text or json")
	return command
}

func newFaultRemoveCommand() *cobra.Command {
	var all bool
	command := newControlCommand(&cobra.Command{Use: "remove (NAME... | --all)", Short: "Remove faults"},
		func(command *cobra.Command, _ *clusterFlags, client rest.Interface, names []string) error {
			if all == (len(names) > 0) {
				return errors.New("give either the faults' names, which minicp fault list shows, or --all")
			}
			var faults control.FaultList
			if all {
				if err := client.Get().Resource("faults").Do(command.Context()).Into(&faults); err != nil {
					return err
				}
			}
			for _, fault := range faults.Items {
				names = append(names, fault.Name)
			}
			for _, name := range names {
				if err := client.Delete().Resource("faults").Name(name).Do(command.Context()).Error(); err != nil {
					return err
				}
				printLine(command, "Removed %s", name)
			}
			return nil
		})
	command.Flags().BoolVar(&all, "all", false, "remove every fault")
	return command
}
