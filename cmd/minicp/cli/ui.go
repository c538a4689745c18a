package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"time"

	"github.com/pkg/browser"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"github.com/minicp-dev/minicp/cmd/minicp/internal/ui"
	"github.com/minicp-dev/minicp/scheduler"
)

type uiOptions struct {
	sourceFlags
	schedulerConfig string
	port            uint16
	noOpen          bool
}

func newUICommand() *cobra.Command {
	var o uiOptions
	command := &cobra.Command{
		Use:   "ui",
		Short: "Show a cluster's nodes, problems and timeline in the browser",
		Long: `UI serves a page on this machine's loopback address, until it is interrupted. The page only
reads, with your credentials, from any cluster or from a dump. Its address holds a random token.`,
		Example: `  minicp ui
  minicp ui --context production
  minicp ui --from dump.yaml --no-open --port 8080`,
		Args: cobra.NoArgs,
		RunE: o.run,
	}
	flags := command.Flags()
	o.addTo(flags)
	flags.StringVar(&o.schedulerConfig, "scheduler-config", "", "the KubeSchedulerConfiguration that the cluster's scheduler has")
	flags.Uint16Var(&o.port, "port", 0, "the port (default: any that is free)")
	flags.BoolVar(&o.noOpen, "no-open", false, "only print the address")
	return command
}

// open stays with the present context, also if the kubeconfig's current one changes.
func (o *uiOptions) open(command *cobra.Command) (shown ui.Source, _ error) {
	source, err := o.source(command)
	if err == nil && o.schedulerConfig != "" {
		shown.Options.Scheduler.Configuration, err = scheduler.ReadConfiguration(o.schedulerConfig)
	}
	if err != nil {
		return shown, err
	}
	t, err := openTwin(command.Context(), source, shown.Options, "")
	if err != nil {
		return shown, err
	}
	addFlag := func(name, value string) {
		if value != "" {
			shown.Flags = append(shown.Flags, name, value)
		}
	}
	if len(o.from) == 0 {
		// That twin has set the version. The page makes new ones as the cluster changes.
		t.Close()
		name := o.cluster.contextName()
		shown.Name, o.cluster.overrides.CurrentContext = cmp.Or(name, "this cluster"), name
		addFlag("--kubeconfig", o.cluster.kubeconfig)
		addFlag("--context", name)
		addFlag("--as", o.cluster.overrides.AuthInfo.Impersonate)
		shown.Config = func() (*rest.Config, error) {
			config, _, err := o.cluster.config()
			return config, err
		}
		return shown, nil
	}
	for _, path := range o.from {
		addFlag("--from", path)
	}
	shown.Dump = t
	config, err := shown.Dump.RESTConfig(command.Context())
	shown.Name, shown.Config = filepath.Base(o.from[0]), func() (*rest.Config, error) { return config, nil }
	return shown, err
}

func (o *uiOptions) run(command *cobra.Command, _ []string) error {
	captureLog().close()
	source, err := o.open(command)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", o.port))
	if err != nil {
		return fmt.Errorf("%w: give another --port, or none", err)
	}
	group, ctx := errgroup.WithContext(command.Context())
	page, view := ui.New(source, listener.Addr()), ""
	if namespace := o.cluster.overrides.Context.Namespace; namespace != "" {
		view = "#/?namespace=" + url.QueryEscape(namespace)
	}
	server := &http.Server{Handler: page, ReadHeaderTimeout: time.Minute, BaseContext: func(net.Listener) context.Context { return ctx }}
	group.Go(func() error { return server.Serve(listener) })
	group.Go(func() error {
		page.Run(ctx)
		return server.Close()
	})
	printLine(command, "Showing %s at %s", source.Name, page.URL()+view)
	if !o.noOpen {
		browser.Stdout, browser.Stderr = io.Discard, io.Discard
		// Some browsers return only when they are closed.
		go func() {
			if err := browser.OpenURL(page.OneTimeURL() + view); err != nil {
				command.PrintErrln("minicp: no browser could be started: open that address yourself")
			}
		}()
	}
	if err := group.Wait(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
