// Package controlplane runs a Kubernetes cluster in this process: etcd, an API
// server, controllers, a scheduler and hollow kubelets. No containers run.
//
// In tests, use package cptest instead.
package controlplane

import (
	"cmp"
	"fmt"
	"io"
	"net/netip"
	"strings"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/minicp-dev/minicp/controllers"
	"github.com/minicp-dev/minicp/controlplane/internal/admit"
	"github.com/minicp-dev/minicp/kubeletsim"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
	"github.com/minicp-dev/minicp/scheduler"
)

const (
	// KubernetesVersion is the release whose API is served by default.
	KubernetesVersion = "v1.37.2+minicp"

	// NoNodes is the Config.Nodes of a cluster without any.
	NoNodes = -1

	defaultNodes = 3
	maxNodes     = kubeletsim.MaxPoolSize
)

// Config describes a cluster. The zero value is a complete cluster with three
// nodes and temporary storage.
type Config struct {
	// Nodes is how many of node-0, node-1, ... to create if they are missing. Zero
	// gives a new cluster three, and leaves one that is started again as it was.
	Nodes int
	// NodePools are further nodes to create if they are missing. With any, zero Nodes means none.
	NodePools []NodePool
	// DataDir keeps the cluster between runs. If it is empty, the
	// objects are kept in memory, and no etcd runs.
	DataDir string
	// Etcd stores the cluster's objects in an existing etcd instead of the embedded one.
	Etcd Etcd
	// SetAsideDamaged moves stored objects that cannot be decoded to files in the data dir,
	// and names them in Cluster.Warnings. Without it, such an object fails the start.
	SetAsideDamaged bool
	// Port is the API server's. Zero takes a free one.
	Port int
	// BindAddress is the IP address to listen on; 127.0.0.1 if empty.
	BindAddress string
	// CertificateNames are further host names and addresses by which clients reach the server.
	CertificateNames []string

	// KubernetesVersion is the version to serve, from "1.34" to "1.37". If it is empty, a DataDir keeps its own, and any
	// other cluster gets the newest. A DataDir can go up, but not down. All clusters of a process must have the same.
	KubernetesVersion string
	// FeatureGates switches gates of that version by name. All clusters of a process must end up with the same.
	// Cluster.Warnings names those that minicp cannot honour.
	FeatureGates map[string]bool
	// RuntimeConfig switches APIs off and on, with keys such as "batch/v1", "apps/v1/daemonsets" and "api/all".
	RuntimeConfig map[string]bool

	// APIOnly runs what envtest runs: no controllers, scheduler, kubelets or nodes,
	// and pods need no service account. Controllers may switch single components back on.
	APIOnly bool

	// Controllers switches built-in components on and off by name: {"*", "-deployment"} is
	// all but one, {"garbagecollector"} is that one alone, and {"-*"} is none. The
	// scheduler is "scheduler", and the hollow kubelets are "kubelet". Empty is all.
	Controllers []string
	// Lenient assumes that simulated pods do their job. A webhook or an APIService behind a Service
	// with a Ready pod succeeds without running, and a pod starts without a missing Secret or ConfigMap.
	Lenient bool
	// SkipProbeDelays lets startup and readiness probes pass without waiting for their initial delays and periods.
	SkipProbeDelays bool
	// Seed, unless it is zero, makes the same requests in the same order lead to the same names, UIDs, placement and
	// victims on every run. The built-in components then take turns on one goroutine, and a write waits until they are idle.
	Seed uint64
	// PodLimit is the most pods that the cluster may have, finished ones included. Zero is 150,000.
	PodLimit int
	// UnlimitedEviction taints every unready node for eviction at once. Kubernetes taints one
	// node of a zone every 10 seconds, and none if most of the zone or the whole cluster is unready.
	UnlimitedEviction bool
	// Provisioners are further names that the simulated volume provisioner answers to,
	// such as "ebs.csi.aws.com". "*" is every name.
	Provisioners []string
	// Scheduler configures the scheduler.
	Scheduler scheduler.Config
	// DisableAdmissionPlugins names admission plugins to leave out, such as "ServiceAccount".
	DisableAdmissionPlugins []string
	// Routes sends the webhook, conversion and APIService calls for a Service, given
	// as "NAMESPACE/NAME", to a "HOST:PORT". Calls to any other Service fail, unless the cluster is Lenient.
	Routes map[string]string
	// AuditLog is a file to append an audit log to, built-in components' requests included.
	// AuditPolicy is a file with an audit.k8s.io Policy; without one, all metadata is logged.
	AuditLog, AuditPolicy string
	// NoHistory switches off the record of writes that Cluster.History reads.
	NoHistory bool
	// From makes a new cluster a twin of another. Its objects are stored as they are, before any component runs.
	From Source
	// Manifests are files and directories to apply, as Cluster.Apply does. They are read before anything starts.
	// Objects that were saved from a cluster, and so have a UID, are loaded as those of From are.
	Manifests []string
	// Stdin is read for the path "-" in Manifests.
	Stdin io.Reader
	// Behaviors are applied before the manifests. Each needs a name.
	Behaviors []behavior.PodBehavior
	// ObjectBehaviors stand in for operators. They too are applied before the manifests, and each needs a name.
	ObjectBehaviors []ObjectBehavior
	// Programs stand in for images from the start, as with Cluster.Run.
	Programs []Program
	// Faults are in force once the cluster has started.
	Faults []Fault

	// Log receives the built-in components' and etcd's messages. Kubernetes' libraries
	// log to klog, which is the whole process's.
	Log logr.Logger

	overrides envtestOverrides
}

// Etcd is an etcd cluster that one minicp has to itself: minicp follows and compacts all its keys.
type Etcd struct {
	// Servers are the members' client URLs.
	Servers []string
	// CAFile verifies the members. CertFile and KeyFile are minicp's own certificate for them.
	CAFile, CertFile, KeyFile string
}

// The components that Config.Controllers switches besides the controllers.
const (
	schedulerName = "scheduler"
	kubeletName   = "kubelet"
)

// validate checks what needs no resources, and returns which components are on.
func (c Config) validate() (map[string]bool, error) {
	if c.Nodes < NoNodes || c.Nodes > maxNodes {
		return nil, fmt.Errorf("cannot make %d nodes: ask for 0 to %d", c.Nodes, maxNodes)
	}
	names := sets.New[string]()
	if c.Nodes > 0 {
		names.Insert("node")
	}
	for _, pool := range c.NodePools {
		name := cmp.Or(pool.Name, "node")
		if pool.Count < 0 || pool.Count > maxNodes {
			return nil, fmt.Errorf("node pool %q cannot have %d nodes: ask for 0 to %d", name, pool.Count, maxNodes)
		}
		if validation.IsDNS1123Subdomain(name+"-0") != nil {
			return nil, fmt.Errorf("a node pool cannot be named %q: use lower-case letters, digits and dashes", name)
		}
		if names.Has(name) {
			return nil, fmt.Errorf("two node pools are named %q: give each a name of its own", name)
		}
		if err := pool.Validate(); err != nil {
			return nil, err
		}
		names.Insert(name)
	}
	if c.PodLimit < 0 {
		return nil, fmt.Errorf("the pod limit cannot be %d: give a count of 1 or more", c.PodLimit)
	}
	if c.Port < 0 || c.Port > 65535 {
		return nil, fmt.Errorf("there is no port %d: choose one from 1 to 65535, or 0 for any that is free", c.Port)
	}
	if _, err := netip.ParseAddr(c.BindAddress); err != nil && c.BindAddress != "" {
		return nil, fmt.Errorf("cannot listen on %q: give an IP address, such as 127.0.0.1 or 0.0.0.0", c.BindAddress)
	}
	for _, name := range c.CertificateNames {
		if _, err := netip.ParseAddr(name); err != nil && validation.IsDNS1123Subdomain(strings.ToLower(name)) != nil {
			return nil, fmt.Errorf("%q cannot be in the server's certificate: give a host name or an IP address, without a port", name)
		}
	}
	for i, fault := range c.Faults {
		if err := validateFault(fault); err != nil {
			return nil, fmt.Errorf("%w (it is number %d of %d)", err, i+1, len(c.Faults))
		}
	}
	for _, name := range c.Provisioners {
		if name != "*" && validation.IsQualifiedName(strings.ToLower(name)) != nil {
			return nil, fmt.Errorf("no StorageClass can have the provisioner %q: give a name such as ebs.csi.aws.com, or *", name)
		}
	}
	if err := admit.CheckNames(c.DisableAdmissionPlugins); err != nil {
		return nil, err
	}
	if err := c.Scheduler.Validate(); err != nil {
		return nil, err
	}
	components := []string{schedulerName, kubeletName}
	for _, controller := range controllers.All(controllers.Config{}) {
		components = append(components, controller.Name)
	}
	if c.APIOnly {
		c.Controllers = append([]string{"-*"}, c.Controllers...)
	}
	return controllers.Select(components, c.Controllers)
}
