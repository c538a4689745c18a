package main

import (
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/cmd/minicp/internal/configfile"
	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
	"github.com/minicp-dev/minicp/scheduler"
)

// complete builds the cluster's configuration from the flags and the files that they name.
func (o *upOptions) complete(flags *pflag.FlagSet) (err error) {
	file := &configfile.File{}
	if o.configFile != "" {
		if file, err = configfile.Read(o.configFile); err != nil {
			return err
		}
	}
	o.merge(file, flags)
	if flags.Changed("nodes") {
		file.Nodes = new(o.config.Nodes)
	}
	switch nodes := file.Nodes; {
	case nodes == nil:
		o.config.Nodes = 0
	case *nodes < 0:
		return fmt.Errorf("cannot create %d nodes: give a count of 0 or more", *nodes)
	case *nodes == 0:
		o.config.Nodes = controlplane.NoNodes
	default:
		o.config.Nodes = *nodes
	}
	if o.schedulerConfig != "" {
		if o.config.Scheduler.Configuration, err = scheduler.ReadConfiguration(o.schedulerConfig); err != nil {
			return err
		}
	}
	if e := o.config.Etcd; len(e.Servers) == 0 && e.CAFile+e.CertFile+e.KeyFile != "" {
		return errors.New("etcd's TLS files are of no use without --etcd-servers")
	}
	if o.ephemeral && o.cluster.dataDir != "" {
		return errors.New("--ephemeral keeps nothing, and --data-dir keeps everything: give only one")
	}
	if o.ephemeral && !o.detach {
		if !flags.Changed("name") {
			// Use another name, so that the context of the default persistent cluster is not overwritten.
			o.cluster.name = "ephemeral"
		}
		return o.cluster.checkName()
	}
	if o.dir, err = o.cluster.dir(); !o.ephemeral {
		o.config.DataDir = o.dir
	}
	return err
}

// merge copies the file's settings that no flag overrides.
func (o *upOptions) merge(file *configfile.File, flags *pflag.FlagSet) {
	c := &o.config
	o.portChosen = flags.Changed("port")
	if !o.portChosen && file.Port != nil {
		c.Port, o.portChosen = *file.Port, true
	}
	if !flags.Changed("controllers") {
		c.Controllers = file.Controllers
	}
	if !flags.Changed("disable-admission-plugins") {
		c.DisableAdmissionPlugins = file.DisableAdmissionPlugins
	}
	if !flags.Changed("pod-limit") {
		c.PodLimit = file.PodLimit
	}
	if !flags.Changed("unlimited-eviction") {
		c.UnlimitedEviction = file.UnlimitedEviction
	}
	if file.Routes != nil {
		maps.Copy(file.Routes, c.Routes)
		c.Routes = file.Routes
	}
	for _, pool := range file.NodePools {
		pool.NodePool.Count = ptr.Deref(pool.Count, 1)
		c.NodePools = append(c.NodePools, pool.NodePool)
	}
	for _, rule := range file.Behaviors {
		c.Behaviors = append(c.Behaviors, behavior.PodBehavior{ObjectMeta: metav1.ObjectMeta{Name: rule.Name}, Spec: rule.PodBehaviorSpec})
	}
	for _, f := range file.Faults {
		f.Fault.Latency, f.Fault.WatchDelay = time.Duration(f.Latency), time.Duration(f.WatchDelay)
		c.Faults = append(c.Faults, f.Fault)
	}
}
