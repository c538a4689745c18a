package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/minicp-dev/minicp/cmd/minicp/internal/term"
	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/scheduler"
)

type upOptions struct {
	config          controlplane.Config
	name            string
	ephemeral       bool
	kubeconfig      string
	schedulerConfig string
}

func newUpCommand() *cobra.Command {
	var o upOptions
	command := &cobra.Command{
		Use:   "up",
		Short: "Run a cluster until interrupted",
		Example: `  minicp up
  minicp up --ephemeral --nodes 100 --kubeconfig ./kubeconfig`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return o.run(command) },
	}
	flags := command.Flags()
	flags.StringVar(&o.name, "name", "dev", "the cluster's name; its data is kept in your state directory")
	flags.StringVar(&o.config.DataDir, "data-dir", "", "keep the cluster's data in this folder instead")
	flags.BoolVar(&o.ephemeral, "ephemeral", false, "keep nothing, and never sync to disk")
	flags.IntVar(&o.config.Nodes, "nodes", 3, "how many nodes a new cluster gets, or an existing one is brought up to")
	flags.IntVar(&o.config.Port, "port", 0, "the API server's port on 127.0.0.1 (default: any that is free)")
	flags.StringVar(&o.kubeconfig, "kubeconfig", "", "write a kubeconfig to this file (default: add a context to your own)")
	flags.StringSliceVar(&o.config.Controllers, "controllers", nil, "the built-in parts to run, such as '*,-deployment' (default: all)")
	flags.StringSliceVar(&o.config.Provisioners, "provisioners", nil, "further provisioner names to simulate, such as ebs.csi.aws.com, or '*' for all")
	flags.StringSliceVar(&o.config.DisableAdmissionPlugins, "disable-admission-plugins", nil, "admission plugins to leave out")
	flags.StringToStringVar(&o.config.Routes, "route", nil, "send calls for a Service to a local process: NAMESPACE/SERVICE=127.0.0.1:PORT")
	flags.StringVar(&o.schedulerConfig, "scheduler-config", "", "a KubeSchedulerConfiguration file with profiles, plugins and extenders")
	flags.Uint64Var(&o.config.Scheduler.Seed, "scheduler-seed", 0, "fix the scheduler's choice among equally good nodes (default: random)")
	flags.StringVar(&o.config.AuditLog, "audit-log-path", "", "append an audit log to this file")
	flags.StringVar(&o.config.AuditPolicy, "audit-policy-file", "", "what to audit, as an audit.k8s.io Policy (default: all metadata)")
	return command
}

func (o *upOptions) complete(command *cobra.Command) error {
	switch nodes := &o.config.Nodes; {
	case *nodes < 0:
		return fmt.Errorf("--nodes %d: give a count of 0 or more", *nodes)
	case !command.Flags().Changed("nodes"):
		*nodes = 0
	case *nodes == 0:
		*nodes = controlplane.NoNodes
	}
	if o.schedulerConfig != "" {
		configuration, err := scheduler.ReadConfiguration(o.schedulerConfig)
		if err != nil {
			return err
		}
		o.config.Scheduler.Configuration = configuration
	}
	if validation.IsDNS1123Label(o.name) != nil {
		return fmt.Errorf("--name %q: use lower-case letters, digits and dashes", o.name)
	}
	if o.ephemeral && o.config.DataDir != "" {
		return errors.New("--ephemeral keeps nothing, and --data-dir keeps everything: give only one")
	}
	if o.ephemeral || o.config.DataDir != "" {
		return nil
	}
	state, err := stateDir()
	o.config.DataDir = filepath.Join(state, o.name)
	return err
}

// stateDir holds the named clusters.
func stateDir() (string, error) {
	if state := os.Getenv("XDG_STATE_HOME"); state != "" {
		return filepath.Join(state, "minicp"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("%w: give --data-dir or --ephemeral", err)
	}
	return filepath.Join(home, ".local", "state", "minicp"), nil
}

func (o *upOptions) run(command *cobra.Command) (err error) {
	began, ctx := time.Now(), command.Context()
	if err := o.complete(command); err != nil {
		return err
	}
	target := kubeconfigTarget{path: o.kubeconfig, context: "minicp-" + o.name}
	if err := target.check(); err != nil {
		return err
	}
	log := captureLog()
	o.config.Log = log.logger

	cluster, err := controlplane.Start(ctx, o.config)
	if ctx.Err() != nil && err != nil {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()
	defer log.close()
	if err := log.writeTo(cluster.LogFile()); err != nil {
		return err
	}
	if err := target.write(cluster.Kubeconfig(target.context)); err != nil {
		return err
	}
	if o.ephemeral {
		defer func() { err = errors.Join(err, target.remove()) }()
	}
	for _, warning := range cluster.Warnings() {
		command.PrintErrln("minicp: warning:", term.Line(warning))
	}
	command.SetOut(os.Stdout)
	command.Printf("Ready in %s at %s. Try: %s\n", time.Since(began).Round(time.Millisecond), cluster.RESTConfig().Host, term.Escape(target.hint()))
	<-ctx.Done()
	return nil
}
