package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"github.com/minicp-dev/minicp/controlplane/control"
)

type historyOptions struct {
	query  control.Query
	watch  bool
	output string
}

func newHistoryCommand() *cobra.Command {
	var o historyOptions
	command := newControlCommand(&cobra.Command{
		Use:   "history [KIND/NAME]",
		Short: "Show who wrote what, and when",
		Long: `History prints one line for each write: time, user, verb, object, and the fields that changed or the
status of a rejection. The object need not exist any more. Without one, it shows all namespaces, or that of -n.`,
		Example: `  minicp history deployment/web --owned
  minicp history --user system:serviceaccount:shop:operator -w`,
		Args: cobra.MaximumNArgs(2),
	}, o.run)
	flags := command.Flags()
	flags.StringVar(&o.query.User, "user", "", "show only this user's writes")
	flags.BoolVar(&o.query.Owned, "owned", false, "also show the writes of all that the object owns")
	flags.BoolVarP(&o.watch, "watch", "w", false, "go on printing new writes")
	flags.StringVarP(&o.output, "output", "o", "text", "text, or json for an array; with --watch, one object a line")
	return command
}

func (o *historyOptions) run(command *cobra.Command, cluster *clusterFlags, client rest.Interface, args []string) error {
	ctx := command.Context()
	if err := cmp.Or(checkOutput(o.output), o.selectObject(ctx, cluster, args)); err != nil {
		return err
	}
	request := func() *rest.Request {
		return client.Get().Resource("writes").Param("fieldSelector", o.query.FieldSelector())
	}
	var list control.WriteList
	if err := request().Do(ctx).Into(&list); err != nil {
		return err
	}
	if o.output == "json" && !o.watch {
		encoder := json.NewEncoder(command.OutOrStdout())
		encoder.SetIndent("", "  ")
		return encoder.Encode(append([]control.Write{}, list.Items...))
	}
	for _, write := range list.Items {
		if err := o.print(command, write); err != nil {
			return err
		}
	}
	// The server ends each watch after a while.
	for version := list.ResourceVersion; o.watch && ctx.Err() == nil; {
		watcher, err := request().Param("watch", "true").Param("resourceVersion", version).MaxRetries(0).Watch(ctx)
		if err != nil && ctx.Err() == nil {
			return err
		} else if err != nil {
			break
		}
		for event := range watcher.ResultChan() {
			if write, ok := event.Object.(*control.Write); ok {
				version, err = write.ResourceVersion, o.print(command, *write)
			}
			if err != nil {
				watcher.Stop()
				return err
			}
		}
	}
	return nil
}

func (o *historyOptions) selectObject(ctx context.Context, cluster *clusterFlags, args []string) error {
	if len(args) == 0 {
		o.query.Namespace = cluster.overrides.Context.Namespace
		return nil
	}
	client, ref, err := cluster.subject(args)
	if err != nil {
		return err
	}
	defer client.Close()
	ref, resource, err := client.Resolve(ctx, ref)
	o.query.Resource, o.query.Namespace, o.query.Name = resource.GroupResource().String(), ref.Namespace, ref.Name
	return err
}

func (o *historyOptions) print(command *cobra.Command, write control.Write) error {
	if o.output == "json" {
		return json.NewEncoder(command.OutOrStdout()).Encode(write)
	}
	_, err := fmt.Fprintln(command.OutOrStdout(), write)
	return err
}
