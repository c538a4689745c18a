package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/internal/datadir"
	"github.com/minicp-dev/minicp/internal/podlimit"
	"github.com/minicp-dev/minicp/internal/term"
)

// readyPrefix starts the line that says that the cluster is usable.
const readyPrefix = "Ready in "

type upOptions struct {
	config            controlplane.Config
	cluster           localCluster
	ephemeral, detach bool
	kubeconfig        string
	configFile        string
	schedulerConfig   string

	portChosen bool
	// dir is where other commands find the cluster. An ephemeral one in the foreground has none.
	dir    string
	record record
}

func newUpCommand() *cobra.Command { return new(upOptions).command() }

func (o *upOptions) command() *cobra.Command {
	command := &cobra.Command{
		Use:   "up",
		Short: "Run a cluster, new or as it was left",
		Long: `Runs a cluster until it is interrupted or, with --detach, until minicp down.
It keeps its objects, port and certificates from one run to the next.`,
		Example: `  minicp up
  minicp up --detach --name big --config cluster.yaml -f manifests/
  minicp up --ephemeral --nodes 100 --kubeconfig ./kubeconfig`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return o.run(command) },
	}
	o.cluster.addTo(command)
	flags := command.Flags()
	flags.BoolVarP(&o.detach, "detach", "d", false, "return once the cluster is ready, and leave it running")
	flags.BoolVar(&o.ephemeral, "ephemeral", false, "keep nothing, and never sync to disk")
	flags.StringVar(&o.configFile, "config", "", "a file with node pools, controllers, behaviors, routes and faults; flags win over it")
	flags.StringArrayVarP(&o.config.Manifests, "filename", "f", nil, "a manifest, or a directory of them, to apply before the cluster is ready")
	flags.IntVar(&o.config.Nodes, "nodes", 3, "how many nodes a new cluster gets, or an existing one is brought up to")
	flags.IntVar(&o.config.Port, "port", 0, "the API server's port; 0 is any that is free (default: the one that the cluster last had)")
	flags.StringVar(&o.config.BindAddress, "bind-address", "127.0.0.1", "the IP address to listen on")
	flags.StringSliceVar(&o.config.CertificateNames, "tls-san", nil, "further host names and addresses for the server's certificate")
	flags.StringSliceVar(&o.config.Etcd.Servers, "etcd-servers", nil, "store objects in the etcd at these URLs, which must hold nothing else")
	flags.StringVar(&o.config.Etcd.CAFile, "etcd-cafile", "", "the authority that verifies the etcd servers")
	flags.StringVar(&o.config.Etcd.CertFile, "etcd-certfile", "", "the client certificate for the etcd servers")
	flags.StringVar(&o.config.Etcd.KeyFile, "etcd-keyfile", "", "that certificate's key")
	flags.BoolVar(&o.config.SetAsideDamaged, "set-aside-damaged", false, "move stored objects that cannot be decoded to files in the data dir, and start the rest")
	flags.StringVar(&o.kubeconfig, "kubeconfig", "", "write a kubeconfig to this file (default: add a context to your own)")
	flags.StringSliceVar(&o.config.Controllers, "controllers", nil, "the built-in components to run, such as '*,-deployment' (default: all)")
	flags.IntVar(&o.config.PodLimit, "pod-limit", podlimit.Default, "the most pods that the cluster may have, finished ones included")
	flags.BoolVar(&o.config.UnlimitedEviction, "unlimited-eviction", false, "evict from every unready node at once, even if all nodes are unready")
	flags.StringSliceVar(&o.config.Provisioners, "provisioners", nil, "further provisioner names to simulate, such as ebs.csi.aws.com, or '*' for all")
	flags.StringSliceVar(&o.config.DisableAdmissionPlugins, "disable-admission-plugins", nil, "admission plugins to leave out")
	flags.StringToStringVar(&o.config.Routes, "route", nil, "send calls for a Service to a local process: NAMESPACE/SERVICE=127.0.0.1:PORT")
	flags.StringVar(&o.schedulerConfig, "scheduler-config", "", "a KubeSchedulerConfiguration file with profiles, plugins and extenders")
	flags.Uint64Var(&o.config.Scheduler.Seed, "scheduler-seed", 0, "fix the scheduler's choice among equally good nodes (default: random)")
	flags.StringVar(&o.config.AuditLog, "audit-log-path", "", "append an audit log to this file, or to standard output for -")
	flags.StringVar(&o.config.AuditPolicy, "audit-policy-file", "", "what to audit, as an audit.k8s.io Policy (default: all metadata)")
	return command
}

func (o *upOptions) run(command *cobra.Command) (err error) {
	began, ctx := time.Now(), command.Context()
	if o.detach && o.config.AuditLog == "-" {
		return errors.New("--audit-log-path - writes to standard output, which --detach closes: name a file")
	}
	if o.detach && !isDetached() {
		return detach(command)
	}
	if err := o.complete(command.Flags()); err != nil {
		return err
	}
	target := kubeconfigTarget{path: o.kubeconfig, context: contextPrefix + o.cluster.name}
	if err := errors.Join(target.check(), o.loadLastRun()); err != nil {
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
			err = errors.Join(err, undoMerges(brief, o.record.Merges, o.owner(cluster)))
		}()
	}
	if err := o.publish(ctx, cluster, target, true); err != nil {
		return err
	}
	for _, warning := range cluster.Warnings() {
		command.PrintErrln("minicp: warning:", term.Line(warning))
	}
	printLine(command, readyPrefix+"%s at %s. Try: %s", time.Since(began).Round(time.Millisecond), o.record.Server, target.hint(o.record.Context))
	o.republishOnRenewal(ctx, cluster, target)
	return nil
}

// loadLastRun reads the record of the cluster's previous run, and reuses its port.
func (o *upOptions) loadLastRun() (err error) {
	if o.dir == "" {
		return nil
	}
	exists, err := datadir.Exists(o.dir)
	if err != nil || !exists {
		return err
	}
	if pid, held, _ := datadir.Holder(o.dir); held {
		return fmt.Errorf("%s is running already, as process %d: stop it with minicp down%s, or choose another --name or --data-dir", o.cluster, pid, o.cluster.flags())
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
	if o.record.Ephemeral || o.portChosen || o.record.Port == 0 {
		return nil
	}
	o.config.Port = o.record.Port
	// Test the port only if the address itself works. Start reports any other failure to listen.
	if anyPort, err := net.Listen("tcp", net.JoinHostPort(o.config.BindAddress, "0")); err == nil {
		defer func() { _ = anyPort.Close() }()
		own, err := net.Listen("tcp", net.JoinHostPort(o.config.BindAddress, strconv.Itoa(o.record.Port)))
		if err != nil {
			return fmt.Errorf("port %d, which %s had last time, is taken: free it, or move the cluster with --port (0 is any that is free)", o.record.Port, o.cluster)
		}
		return own.Close()
	}
	return nil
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
	// Write the record first, so that the other commands work as soon as the kubeconfig appears.
	return target.write(ctx, o.owner(cluster), cluster.Kubeconfig, makeCurrent, func(added merge, own *clientcmdapi.Config) error {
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
