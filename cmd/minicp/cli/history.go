package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/minicp-dev/minicp/cmd/minicp/internal/controlclient"
	"github.com/minicp-dev/minicp/cmd/minicp/internal/ui"
	"github.com/minicp-dev/minicp/controlplane/control"
	"github.com/minicp-dev/minicp/internal/textfile"
)

type historyOptions struct {
	query  control.Query
	watch  bool
	output string
	// html is the page to write, and from a saved history to read in place of the cluster's.
	html, from string
	cluster    clusterFlags
}

func newHistoryCommand() *cobra.Command {
	var o historyOptions
	command := &cobra.Command{
		Use:   "history [KIND/NAME]",
		Short: "Show who wrote what, and when",
		Long: `History prints one line for each write: time, user, verb, object, and the fields that changed or the
status of a rejection. The object need not exist any more. Without one, it shows all namespaces, or that of -n.`,
		Example: `  minicp history deployment/web --owned
  minicp history --user system:serviceaccount:shop:operator -w
  minicp history --html timeline.html`,
		Args: cobra.MaximumNArgs(2),
		RunE: o.run,
	}
	flags := command.Flags()
	o.cluster.addTo(flags)
	flags.StringVar(&o.html, "html", "", "write the timeline to this file, as a page that needs no network")
	flags.StringVar(&o.from, "from", "", "read a history that -o json or a failed test has saved, not a cluster's")
	flags.StringVar(&o.query.User, "user", "", "show only this user's writes")
	flags.BoolVar(&o.query.Owned, "owned", false, "also show the writes of all that the object owns")
	flags.BoolVarP(&o.watch, "watch", "w", false, "go on printing new writes")
	flags.StringVarP(&o.output, "output", "o", "text", "text, or json for an array; with --watch, one object a line")
	command.MarkFlagsMutuallyExclusive("html", "watch")
	command.MarkFlagsMutuallyExclusive("html", "output")
	command.MarkFlagsMutuallyExclusive("from", "watch")
	return command
}

func (o *historyOptions) run(command *cobra.Command, args []string) error {
	ctx := command.Context()
	if err := checkOutput(o.output); err != nil {
		return err
	} else if o.from != "" {
		writes, err := o.readSaved(args)
		if err != nil {
			return err
		}
		return o.show(command, filepath.Base(o.from), writes)
	}
	client, err := o.cluster.controlClient(ctx)
	if err != nil {
		return err
	} else if err := o.selectObject(ctx, &o.cluster, args); err != nil {
		return err
	}
	var list control.WriteList
	if err := client.Get().Resource("writes").Param("fieldSelector", o.query.FieldSelector()).Do(ctx).Into(&list); err != nil {
		return err
	} else if err := o.show(command, o.cluster.contextName(), list.Items); err != nil || !o.watch {
		return err
	}
	err = controlclient.WatchWrites(ctx, client, o.query, list.ResourceVersion, func(write control.Write) error { return o.print(command, write) })
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// readSaved reads an array of writes, or the writes that --watch printed one after another.
func (o *historyOptions) readSaved(args []string) (writes []control.Write, _ error) {
	if len(args) > 0 || o.query.Owned {
		return nil, errors.New("--from takes no object: select with -n and --user, or filter in the page of --html")
	}
	data, err := os.ReadFile(o.from)
	if err == nil {
		data, err = textfile.Normalize(data)
	}
	if err != nil {
		return nil, err
	}
	for values := json.NewDecoder(bytes.NewReader(data)); ; {
		var (
			value json.RawMessage
			batch []control.Write
		)
		if err = values.Decode(&value); errors.Is(err, io.EOF) && values.InputOffset() > 0 {
			break
		} else if err == nil && value[0] != '[' {
			value = slices.Concat([]byte("["), value, []byte("]"))
		}
		if err = cmp.Or(err, json.Unmarshal(value, &batch)); err == nil && slices.ContainsFunc(batch, func(w control.Write) bool { return w.Sequence == 0 }) {
			err = errors.New("an entry has no sequence")
		}
		if err != nil {
			return nil, fmt.Errorf("%s is not a history that minicp history -o json or cptest has saved: %w", o.from, err)
		}
		writes = append(writes, batch...)
	}
	return slices.DeleteFunc(writes, func(w control.Write) bool {
		return cmp.Or(o.query.User, w.User) != w.User || cmp.Or(o.cluster.overrides.Context.Namespace, w.Object.Namespace) != w.Object.Namespace
	}), nil
}

func (o *historyOptions) show(command *cobra.Command, title string, writes []control.Write) error {
	switch {
	case o.html != "":
		var page bytes.Buffer
		if err := cmp.Or(reportOutput.checkPath(o.html), ui.WriteFile(&page, title, writes)); err != nil {
			return err
		}
		return os.WriteFile(o.html, page.Bytes(), 0o600)
	case o.output == "json" && !o.watch:
		encoder := json.NewEncoder(command.OutOrStdout())
		encoder.SetIndent("", "  ")
		return encoder.Encode(append([]control.Write{}, writes...))
	}
	for _, write := range writes {
		if err := o.print(command, write); err != nil {
			return err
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
