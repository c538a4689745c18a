package configfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"path/filepath"

	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/internal/podlimit"
	"github.com/minicp-dev/minicp/internal/switches"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
	"github.com/minicp-dev/minicp/scheduler"
)

// File describes a cluster. A field's tags give its key, the flag that sets the same, and how long it holds:
//
//   - "run": for one run.
//   - "objects": it is applied once, and lives on in the cluster's objects.
//   - "file": it names a file, whose contents are remembered.
//   - otherwise it is remembered.
type File struct {
	APIVersion string `json:"apiVersion" holds:"run"`
	Kind       string `json:"kind" holds:"run"`

	Name            string               `json:"name" flag:"name" holds:"run"`
	DataDir         string               `json:"dataDir" flag:"data-dir" holds:"run"`
	Ephemeral       bool                 `json:"ephemeral" flag:"ephemeral" holds:"run"`
	Kubeconfig      string               `json:"kubeconfig" flag:"kubeconfig" holds:"run"`
	Port            int                  `json:"port" flag:"port" holds:"run"`
	BindAddress     string               `json:"bindAddress" flag:"bind-address" holds:"run"`
	SetAsideDamaged bool                 `json:"setAsideDamaged" flag:"set-aside-damaged" holds:"run"`
	Manifests       []string             `json:"manifests" flag:"filename" holds:"run"`
	From            []string             `json:"from" flag:"from" holds:"run"`
	FromKubeconfig  string               `json:"fromKubeconfig" flag:"from-kubeconfig" holds:"run"`
	FromContext     string               `json:"fromContext" flag:"from-context" holds:"run"`
	Faults          []controlplane.Fault `json:"faults" holds:"run"`
	// The data dir remembers its version by itself.
	KubernetesVersion Version `json:"kubernetesVersion" flag:"kubernetes-version" holds:"run"`

	Nodes           int              `json:"nodes" flag:"nodes" holds:"objects"`
	NodePools       []PoolEntry      `json:"nodePools" holds:"objects"`
	Behaviors       []Behavior       `json:"behaviors" holds:"objects"`
	ObjectBehaviors []ObjectBehavior `json:"objectBehaviors" holds:"objects"`

	FeatureGates            switches.Map      `json:"featureGates" flag:"feature-gates"`
	RuntimeConfig           switches.Map      `json:"runtimeConfig" flag:"runtime-config"`
	Lenient                 bool              `json:"lenient" flag:"lenient"`
	SkipProbeDelays         bool              `json:"skipProbeDelays" flag:"skip-probe-delays"`
	Controllers             []string          `json:"controllers" flag:"controllers"`
	DisableAdmissionPlugins []string          `json:"disableAdmissionPlugins" flag:"disable-admission-plugins"`
	PodLimit                int               `json:"podLimit" flag:"pod-limit"`
	UnlimitedEviction       bool              `json:"unlimitedEviction" flag:"unlimited-eviction"`
	Provisioners            []string          `json:"provisioners" flag:"provisioners"`
	Routes                  map[string]string `json:"routes" flag:"route"`
	SchedulerConfig         SchedulerConfig   `json:"schedulerConfig" flag:"scheduler-config"`
	SchedulerSeed           uint64            `json:"schedulerSeed" flag:"scheduler-seed"`
	Seed                    uint64            `json:"seed" flag:"seed"`
	TLSSAN                  []string          `json:"tlsSan" flag:"tls-san"`
	NoHistory               bool              `json:"noHistory" flag:"no-history"`
	AuditLogPath            string            `json:"auditLogPath" flag:"audit-log-path"`
	EtcdServers             []string          `json:"etcdServers" flag:"etcd-servers"`

	AuditPolicyFile string `json:"auditPolicyFile" flag:"audit-policy-file" holds:"file"`
	EtcdCAFile      string `json:"etcdCafile" flag:"etcd-cafile" holds:"file"`
	EtcdCertFile    string `json:"etcdCertfile" flag:"etcd-certfile" holds:"file"`
	EtcdKeyFile     string `json:"etcdKeyfile" flag:"etcd-keyfile" holds:"file"`
}

// DefaultName is the name of the cluster that commands pick unless told otherwise.
const DefaultName = "dev"

// Defaults returns the values of the keys that are not given.
func Defaults() File {
	return File{Name: DefaultName, BindAddress: "127.0.0.1", Nodes: 3, PodLimit: podlimit.Default}
}

// ObjectBehavior is an ObjectBehavior's name and spec.
type ObjectBehavior struct {
	Name string `json:"name"`
	controlplane.ObjectBehaviorSpec
}

// SchedulerConfig is written as a file's path, or as the KubeSchedulerConfiguration itself.
type SchedulerConfig struct {
	Path          string
	Configuration *configv1.KubeSchedulerConfiguration
}

// UnmarshalJSON implements json.Unmarshaler.
func (s *SchedulerConfig) UnmarshalJSON(data []byte) (err error) {
	if !bytes.HasPrefix(data, []byte("{")) {
		return json.Unmarshal(data, &s.Path)
	}
	s.Configuration, err = scheduler.ParseConfiguration("in the file", data)
	return err
}

// MarshalJSON implements json.Marshaler.
func (s SchedulerConfig) MarshalJSON() ([]byte, error) {
	if s.Configuration == nil {
		return json.Marshal(s.Path)
	}
	return json.Marshal(s.Configuration)
}

// PoolEntry is a NodePool in the file, where a missing count means one node.
type PoolEntry struct {
	controlplane.NodePool
	Count *int `json:"count"`
}

// Behavior is a PodBehavior's name and spec.
type Behavior struct {
	Name string `json:"name"`
	behavior.PodBehaviorSpec
}

// Version is a version of Kubernetes, with or without quotes. YAML takes 1.35 for a number.
type Version string

// UnmarshalJSON implements json.Unmarshaler.
func (v *Version) UnmarshalJSON(data []byte) error {
	var number json.Number
	if json.Unmarshal(data, &number) == nil {
		*v = Version(number)
		return nil
	}
	return json.Unmarshal(data, (*string)(v))
}

// Pool returns the entry as a NodePool.
func (e PoolEntry) Pool() controlplane.NodePool {
	pool := e.NodePool
	pool.Name, pool.Count = cmp.Or(pool.Name, "node"), ptr.Deref(e.Count, 1)
	return pool
}

// locate makes the file's relative paths start from dir, and reads the scheduler's configuration.
func (f *File) locate(dir string) (err error) {
	paths := []*string{&f.DataDir, &f.Kubeconfig, &f.FromKubeconfig, &f.AuditLogPath, &f.AuditPolicyFile, &f.EtcdCAFile, &f.EtcdCertFile, &f.EtcdKeyFile, &f.SchedulerConfig.Path}
	for i := range f.Manifests {
		paths = append(paths, &f.Manifests[i])
	}
	for i := range f.From {
		paths = append(paths, &f.From[i])
	}
	for _, path := range paths {
		if *path != "" && *path != "-" && !filepath.IsAbs(*path) && dir != "." {
			*path = filepath.Join(dir, *path)
		}
	}
	if f.AuditLogPath != "" && f.AuditLogPath != "-" {
		// The next start may be in another directory.
		if f.AuditLogPath, err = filepath.Abs(f.AuditLogPath); err != nil {
			return err
		}
	}
	if f.SchedulerConfig.Path != "" {
		f.SchedulerConfig.Configuration, err = scheduler.ReadConfiguration(f.SchedulerConfig.Path)
	}
	return err
}
