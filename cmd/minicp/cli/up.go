package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/minicp-dev/minicp/cmd/minicp/internal/configfile"
	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/internal/datadir"
	"github.com/minicp-dev/minicp/internal/term"
)

// One of these starts the line that says that the cluster is usable.
const (
	readyPrefix   = "Ready in "
	runningPrefix = "Already running at "
)

type upOptions struct {
	// flagValues is where the flags that are also keys of the configuration file are bound.
	flagValues         configfile.File
	configFile         string
	detach, resetSetup bool
	programs           []controlplane.Program

	// given is this run's settings, last is the previous run's, and setup is given plus what it carries over from last.
	given, last, setup configfile.Setup

	config     controlplane.Config
	cluster    localCluster
	ephemeral  bool
	kubeconfig string
	// dir is where other commands find the cluster. An ephemeral one in the foreground has none.
	dir    string
	record record
}

func newUpCommand(programs []controlplane.Program) *cobra.Command {
	return (&upOptions{programs: programs}).command()
}

func (o *upOptions) command() *cobra.Command {
	command := &cobra.Command{
		Use:   "up",
		Short: "Run a cluster, new or as it was left",
		Long: `Runs a cluster until it is interrupted or, with --detach, until minicp down.
It keeps its objects, port, certificates and set-up from one run to the next.
Faults, --bind-address, --from and -f hold for one run.`,
		Example: `  minicp up
  minicp up --detach --name big --config cluster.yaml -f manifests/
  minicp up --detach --name twin --from production.yaml
  minicp up --ephemeral --nodes 100 --kubeconfig ./kubeconfig`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return o.run(command) },
	}
	o.cluster.addTo(command)
	flags, v, defaults := command.Flags(), &o.flagValues, configfile.Defaults()
	flags.BoolVarP(&o.detach, "detach", "d", false, "return once the cluster is ready, and leave it running")
	flags.BoolVar(&v.Ephemeral, "ephemeral", false, "keep nothing, and never sync to disk")
	flags.StringVar(&o.configFile, "config", "", "a file with node pools, behaviors, faults and all that flags can say; flags win over it")
	flags.BoolVar(&o.resetSetup, "reset-setup", false, "forget the flags and the --config of earlier runs")
	addVersionFlags(flags, v, "the one that the cluster last had, or ")
	flags.BoolVar(&v.Lenient, "lenient", false, "assume that simulated pods do their job: webhooks admit, APIServices answer, and pods start without missing Secrets")
	flags.BoolVar(&v.SkipProbeDelays, "skip-probe-delays", false, "let startup and readiness probes pass without their initial delays and periods")
	flags.StringArrayVarP(&v.Manifests, "filename", "f", nil, "a manifest or a directory of them, or - for standard input, to apply before the cluster is ready")
	flags.StringArrayVar(&v.From, "from", nil, "make a new cluster a twin of the one in this dump: a file or a directory, or - for standard input")
	flags.StringVar(&v.FromKubeconfig, "from-kubeconfig", "", "make a new cluster a twin of this kubeconfig's, which is only read")
	flags.StringVar(&v.FromContext, "from-context", "", "make a new cluster a twin of this context's, which is only read")
	flags.IntVar(&v.Nodes, "nodes", defaults.Nodes, "how many nodes a new cluster gets, or an existing one is brought up to")
	flags.IntVar(&v.Port, "port", 0, "the API server's port; 0 is any that is free (default: the one that the cluster last had)")
	flags.StringVar(&v.BindAddress, "bind-address", defaults.BindAddress, "the IP address to listen on")
	flags.StringSliceVar(&v.TLSSAN, "tls-san", nil, "further host names and addresses for the server's certificate")
	flags.StringSliceVar(&v.EtcdServers, "etcd-servers", nil, "store objects in the etcd at these URLs, which must hold nothing else")
	flags.StringVar(&v.EtcdCAFile, "etcd-cafile", "", "the authority that verifies the etcd servers")
	flags.StringVar(&v.EtcdCertFile, "etcd-certfile", "", "the client certificate for the etcd servers")
	flags.StringVar(&v.EtcdKeyFile, "etcd-keyfile", "", "that certificate's key")
	flags.BoolVar(&v.SetAsideDamaged, "set-aside-damaged", false, "move stored objects that cannot be decoded to files in the data dir, and start the rest")
	flags.StringVar(&v.Kubeconfig, "kubeconfig", "", "write a kubeconfig to this file (default: add a context to your own)")
	flags.StringSliceVar(&v.Controllers, "controllers", nil, "the built-in components to run, such as '*,-deployment' (default: all)")
	flags.IntVar(&v.PodLimit, "pod-limit", defaults.PodLimit, "the most pods that the cluster may have, finished ones included")
	flags.BoolVar(&v.UnlimitedEviction, "unlimited-eviction", false, "evict from every unready node at once, even if all nodes are unready")
	flags.StringSliceVar(&v.Provisioners, "provisioners", nil, "further provisioner names to simulate, such as ebs.csi.aws.com, or '*' for all")
	flags.StringSliceVar(&v.DisableAdmissionPlugins, "disable-admission-plugins", nil, "admission plugins to leave out")
	flags.StringToStringVar(&v.Routes, "route", nil, "send calls for a Service to a local process: NAMESPACE/SERVICE=127.0.0.1:PORT")
	flags.StringVar(&v.SchedulerConfig.Path, "scheduler-config", "", "a KubeSchedulerConfiguration file with profiles, plugins and extenders")
	flags.Uint64Var(&v.Seed, "seed", 0, "make names, placement and victims the same on every run; the built-in components then take turns (default: random)")
	flags.Uint64Var(&v.SchedulerSeed, "scheduler-seed", 0, "fix the scheduler's choice among equally good nodes (default: random)")
	flags.BoolVar(&v.NoHistory, "no-history", false, "keep no record of writes for minicp history")
	flags.StringVar(&v.AuditLogPath, "audit-log-path", "", "append an audit log to this file, or to standard output for -")
	flags.StringVar(&v.AuditPolicyFile, "audit-policy-file", "", "what to audit, as an audit.k8s.io Policy (default: all metadata)")
	return command
}

func (o *upOptions) run(command *cobra.Command) (err error) {
	began, ctx := time.Now(), command.Context()
	if o.detach && !isDetached() {
		return detach(command)
	}
	if err := o.readSettings(command.Flags()); err != nil {
		return err
	}
	target := kubeconfigTarget{path: o.kubeconfig, context: contextPrefix + o.cluster.name}
	if err := target.check(); err != nil {
		return err
	}
	if o.dir != "" {
		if pid, held, _ := datadir.Holder(o.dir); held {
			return o.joinRunning(command, target, pid)
		}
	}
	if err := o.loadLastRun(); err != nil {
		return err
	}
	if carried, err := o.carryOver(); err != nil {
		return err
	} else if carried != "" {
		command.PrintErrln(term.Line("Carried over from the last run: " + carried + ". To clear that, give --reset-setup."))
	}
	removeCopies, err := o.buildConfig(command.InOrStdin())
	defer removeCopies()
	if err = cmp.Or(err, o.choosePort()); err != nil {
		return err
	}
	if o.ephemeral && o.dir != "" {
		var name *datadir.Dir
		if name, err = datadir.Open(o.dir); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, name.Remove()) }()
		o.record.Ephemeral = true
		if err := o.record.write(o.dir); err != nil {
			return err
		}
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
	if o.detach {
		outliveParent(cluster.LogFile())
	}
	if o.ephemeral {
		defer func() {
			// Use half of the limit, to leave time for closing the cluster.
			brief, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownLimit/2)
			defer cancel()
			if latest, err := readRecord(o.dir); err == nil && o.dir != "" {
				// A repeated `up --detach` may have added the context to further kubeconfigs.
				o.record = latest
			}
			err = errors.Join(err, undoMerges(brief, o.record.Merges, o.owner(cluster)))
		}()
	}
	notes, err := o.applyEdits(ctx, cluster.RESTConfig())
	if err == nil && o.dir != "" {
		err = o.setup.Save(o.dir)
	}
	if err != nil {
		return err
	}
	for _, note := range append(cluster.ImportSummary(), notes...) {
		command.PrintErrln(term.Line(note))
	}
	if err := o.publish(ctx, cluster, target, true); err != nil {
		return err
	}
	for _, warning := range cluster.Warnings() {
		command.PrintErrln("minicp: warning:", term.Line(warning))
	}
	printLine(command, readyPrefix+"%s at %s. See it with minicp ui. Try: %s", time.Since(began).Round(time.Millisecond), o.record.Server, target.hint(o.record.Context))
	o.republishOnRenewal(ctx, cluster, target)
	return nil
}

// loadLastRun reads the record of the cluster's previous run.
func (o *upOptions) loadLastRun() (err error) {
	if o.dir == "" {
		return nil
	}
	exists, err := datadir.Exists(o.dir)
	if err != nil || !exists {
		return err
	}
	if o.record, err = readRecord(o.dir); err != nil {
		return err
	}
	if o.ephemeral && !o.record.Ephemeral {
		return fmt.Errorf("%s exists and keeps its data: give the ephemeral one another --name", o.cluster)
	}
	if o.record.Ephemeral && !o.ephemeral {
		// The data dir was left by a killed ephemeral cluster. It is about to hold data to keep, so clear that mark.
		o.record = record{Merges: o.record.Merges}
		return o.record.write(o.dir)
	}
	if !o.ephemeral {
		if o.last, err = configfile.Load(o.dir); o.resetSetup {
			return nil
		}
	}
	return err
}

func (o *upOptions) owner(cluster *controlplane.Cluster) contextOwner {
	return ownerOf(cmp.Or(o.dir, filepath.Dir(cluster.LogFile())), o.ephemeral, o.record)
}

// publish writes the kubeconfig and the record, through which kubectl and the other commands reach the cluster.
func (o *upOptions) publish(ctx context.Context, cluster *controlplane.Cluster, target kubeconfigTarget, makeCurrent bool) error {
	r := &o.record
	r.PID, r.Server, r.Ephemeral = os.Getpid(), cluster.RESTConfig().Host, o.ephemeral
	server, err := url.Parse(r.Server)
	if err != nil {
		return err
	}
	if r.Port, err = strconv.Atoi(server.Port()); err != nil {
		return err
	}
	return o.addContext(ctx, o.owner(cluster), cluster.Kubeconfig, target, makeCurrent)
}

func (o *upOptions) addContext(ctx context.Context, owner contextOwner, access func(name string) *clientcmdapi.Config, target kubeconfigTarget, makeCurrent bool) error {
	r := &o.record
	// Write the record first, so that the other commands work as soon as the kubeconfig appears.
	return target.write(ctx, owner, access, makeCurrent, func(added merge, own *clientcmdapi.Config) error {
		r.Context = added.Context
		if i := slices.IndexFunc(r.Merges, func(m merge) bool { return m.File == added.File && m.Context == added.Context }); i < 0 {
			r.Merges = append(r.Merges, added)
		} else {
			r.Merges[i].Authority, r.Merges[i].Link = added.Authority, added.Link
		}
		if o.dir == "" {
			return nil
		}
		if err := createKubeconfig(filepath.Join(o.dir, kubeconfigFile), own); err != nil {
			return err
		}
		return r.write(o.dir)
	})
}

// republishOnRenewal updates the kubeconfig whenever the administrator's certificate is renewed, until ctx ends.
func (o *upOptions) republishOnRenewal(ctx context.Context, cluster *controlplane.Cluster, target kubeconfigTarget) {
	for published := cluster.RESTConfig().CertData; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Hour):
		}
		current := cluster.RESTConfig().CertData
		if bytes.Equal(current, published) {
			continue
		}
		if err := o.publish(ctx, cluster, target, false); err != nil {
			o.config.Log.Error(err, "Could not put the renewed certificate in the kubeconfig")
		} else {
			published = current
		}
	}
}
