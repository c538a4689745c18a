package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/cmd/minicp/internal/configfile"
	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
	"github.com/minicp-dev/minicp/scheduler"
)

// readSettings reads the flags and the configuration file, and picks the cluster.
func (o *upOptions) readSettings(flags *pflag.FlagSet) (err error) {
	if o.configFile != "" {
		if o.given.Config, err = configfile.Read(o.configFile); err != nil {
			return err
		}
	}
	o.flagValues.Name, o.flagValues.DataDir = o.cluster.name, o.cluster.dataDir
	if o.given.Flags, err = configfile.FromFlags(o.flagValues, flags); err != nil {
		return err
	}
	if flags.Changed("name") {
		// The file's dataDir would win over the flag.
		delete(o.given.Config, "dataDir")
	}
	file, err := o.given.File()
	if err != nil {
		return err
	}
	o.cluster, o.ephemeral, o.kubeconfig = localCluster{file.Name, file.DataDir}, file.Ephemeral, file.Kubeconfig
	switch {
	case o.detach && file.AuditLogPath == "-":
		return errors.New("--audit-log-path - writes to standard output, which --detach closes: name a file")
	case file.Nodes < 0:
		return fmt.Errorf("cannot create %d nodes: give a count of 0 or more", file.Nodes)
	case o.ephemeral && o.cluster.dataDir != "":
		return errors.New("--ephemeral keeps nothing, and --data-dir keeps everything: give only one")
	case o.ephemeral && !o.detach:
		if !o.given.Has("name") {
			// Use another name, so that the context of the default persistent cluster is not overwritten.
			o.cluster.name = "ephemeral"
		}
		return o.cluster.checkName()
	}
	o.dir, err = o.cluster.dir()
	return err
}

// carryOver adds the last run's set-up to this run's settings, and describes what it took.
func (o *upOptions) carryOver() (string, error) {
	var carried configfile.Setup
	if !o.resetSetup {
		carried = o.last.CarryOver(o.given)
	}
	if file, _ := carried.With(o.given).File(); len(file.EtcdServers) == 0 && file.EtcdCAFile+file.EtcdCertFile+file.EtcdKeyFile != "" {
		return "", errors.New("etcd's TLS files are of no use without --etcd-servers")
	}
	err := o.given.ReadFiles()
	o.setup = carried.With(o.given)
	return carried.String(), err
}

// buildConfig sets o.config. cleanUp removes the temporary copies of remembered files.
func (o *upOptions) buildConfig(stdin io.Reader) (cleanUp func(), _ error) {
	file, err := o.setup.File()
	if err != nil {
		return func() {}, err
	}
	cleanUp, err = o.restoreFiles(map[string]*string{
		"auditPolicyFile": &file.AuditPolicyFile, "etcdCafile": &file.EtcdCAFile, "etcdCertfile": &file.EtcdCertFile, "etcdKeyfile": &file.EtcdKeyFile,
	})
	if err != nil {
		return cleanUp, err
	}
	o.config = controlplane.Config{
		Port: file.Port, BindAddress: file.BindAddress, CertificateNames: file.TLSSAN, SetAsideDamaged: file.SetAsideDamaged,
		Etcd:              controlplane.Etcd{Servers: file.EtcdServers, CAFile: file.EtcdCAFile, CertFile: file.EtcdCertFile, KeyFile: file.EtcdKeyFile},
		KubernetesVersion: string(file.KubernetesVersion), FeatureGates: file.FeatureGates, RuntimeConfig: file.RuntimeConfig,
		Lenient: file.Lenient, SkipProbeDelays: file.SkipProbeDelays, Routes: file.Routes, Programs: o.programs,
		Controllers: file.Controllers, DisableAdmissionPlugins: file.DisableAdmissionPlugins, Provisioners: file.Provisioners,
		Faults: file.Faults, Seed: file.Seed, PodLimit: file.PodLimit, UnlimitedEviction: file.UnlimitedEviction,
		Scheduler: scheduler.Config{Configuration: file.SchedulerConfig.Configuration, Seed: file.SchedulerSeed},
		NoHistory: file.NoHistory, AuditLog: file.AuditLogPath, AuditPolicy: file.AuditPolicyFile, Manifests: file.Manifests, Stdin: stdin,
		From: controlplane.Source{Paths: file.From, Stdin: stdin, Kubeconfig: file.FromKubeconfig, Context: file.FromContext},
	}
	if !o.ephemeral {
		o.config.DataDir = o.dir
	}
	return cleanUp, o.addObjects()
}

// addObjects asks for the nodes and behaviors that this run names. Those of earlier runs are stored
// already, and applying them again would undo what the user has changed or deleted since.
func (o *upOptions) addObjects() error {
	file, err := o.given.File()
	c := &o.config
	if o.given.Has("nodes") {
		c.Nodes = cmp.Or(file.Nodes, controlplane.NoNodes)
	}
	for _, entry := range file.NodePools {
		c.NodePools = append(c.NodePools, entry.Pool())
	}
	for _, b := range file.Behaviors {
		c.Behaviors = append(c.Behaviors, behavior.PodBehavior{ObjectMeta: metav1.ObjectMeta{Name: b.Name}, Spec: b.PodBehaviorSpec})
	}
	for _, b := range file.ObjectBehaviors {
		c.ObjectBehaviors = append(c.ObjectBehaviors, controlplane.ObjectBehavior{ObjectMeta: metav1.ObjectMeta{Name: b.Name}, Spec: b.ObjectBehaviorSpec})
	}
	return err
}

// restoreFiles points each path at a temporary copy of its remembered contents, unless this run gave a regular file.
// A pipe needs the copy too, since it has been read already.
func (o *upOptions) restoreFiles(paths map[string]*string) (cleanUp func(), err error) {
	var dir string
	cleanUp = func() { _ = os.RemoveAll(dir) }
	for key, contents := range o.setup.Files {
		if paths[key] == nil {
			continue
		}
		if info, err := os.Stat(*paths[key]); o.given.Has(key) && err == nil && info.Mode().IsRegular() {
			continue
		}
		if dir == "" {
			if dir, err = os.MkdirTemp("", "minicp-setup-"); err != nil {
				return cleanUp, err
			}
		}
		*paths[key] = filepath.Join(dir, key)
		if err := os.WriteFile(*paths[key], contents, 0o600); err != nil {
			return cleanUp, err
		}
	}
	return cleanUp, nil
}
