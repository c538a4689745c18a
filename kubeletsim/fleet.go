// Package kubeletsim is a fleet of hollow kubelets. They register nodes, renew leases and update pod statuses as a
// kubelet would, but run no images. It is not part of minicp's stable API.
//
// When the scheduler binds a pod, podChanged queues it. planPod calls life.Step, which admits the pod and computes its
// status, and updateStatus writes that. The pod is synced again on its next event or deadline.
package kubeletsim

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-logr/logr"
	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/minicp-dev/minicp/internal/clock"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/imported"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/reconcile"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
	"github.com/minicp-dev/minicp/kubeletsim/containers"
	"github.com/minicp-dev/minicp/kubeletsim/internal/allocation"
	"github.com/minicp-dev/minicp/kubeletsim/internal/checkpoint"
	"github.com/minicp-dev/minicp/kubeletsim/internal/commands"
)

// Config configures a Fleet.
type Config struct {
	// Version is what the nodes report as their kubelet's.
	Version string
	// Name, if set, limits the fleet to the nodes that were registered under that name. An unnamed fleet manages all
	// other nodes, except those that opt out.
	Name string
	// Checkpoint is the file that keeps probe state. Without one it is kept in memory only.
	Checkpoint string
	// ProbeState is the result of an earlier ExportProbeState. It is used only if Checkpoint is empty.
	ProbeState []byte
	// Behaviors is the informer of PodBehaviors, if the server has them.
	Behaviors cache.SharedIndexInformer
	// ControllerAttachDetach makes pods wait until the attach-detach controller has attached their CSI volumes.
	ControllerAttachDetach bool
	// TrustBundles makes pods wait for their ClusterTrustBundles, which not every server has.
	TrustBundles bool
	// DeviceClaims makes pods wait until their ResourceClaims are reserved for them. Not every server has those either.
	DeviceClaims bool
	// Runtime runs scripts and programs. Without one, they have the default behavior.
	Runtime *containers.Runtime
	// IgnoreCommands gives every container the default behavior, whatever its command is.
	IgnoreCommands bool
	// IgnoreReadinessGates takes every gate to be open, for a cluster in which nothing would open it.
	IgnoreReadinessGates bool
	// EndlessJobs keeps the pods of Jobs running, unless a behavior says otherwise.
	EndlessJobs bool
	// Lenient starts pods without their missing Secrets and ConfigMaps.
	Lenient bool
	// SkipProbeDelays lets startup and readiness probes pass as soon as their timelines do.
	SkipProbeDelays bool
}

// Fleet simulates the kubelets of many nodes, without a goroutine per node or pod.
type Fleet struct {
	env          component.Env
	config       Config
	began        time.Time
	nodes        informer.Cache[*corev1.Node]
	leases       informer.Cache[*coordinationv1.Lease]
	pods         informer.Cache[*corev1.Pod]
	configMaps   informer.Cache[*corev1.ConfigMap]
	secrets      informer.Cache[*corev1.Secret]
	trustBundles informer.Cache[*certificatesv1.ClusterTrustBundle]
	claims       informer.Cache[*corev1.PersistentVolumeClaim]
	deviceClaims informer.Cache[*resourcev1.ResourceClaim]
	podsOn       func(node string) []*corev1.Pod
	nodeRunner   *reconcile.Runner[string]
	podRunner    *reconcile.Runner[kube.Key]
	// unhealthyRunner repeats Unhealthy events. It uses Heartbeat timers, so an advance of the clock does not stop for
	// each one.
	unhealthyRunner *reconcile.Runner[kube.Key]
	rules           behavior.Rules
	checkpoints     *checkpoint.Store
	loss            error
	addresses       *addresses
	allocations     allocation.Manager
	images          imageCache
	attachable      *attachableVolumes // nil without ControllerAttachDetach
	// needObjects has the pods that wait for a ConfigMap, Secret or claim, by namespace. needResources has those that
	// wait for free resources, by node.
	needObjects, needResources waiters

	mu           sync.Mutex
	restarted    map[string]time.Time // when each kubelet was last restarted, if it was
	forgetProbes sets.Set[types.UID]  // pods whose probe results the next sync discards
	preempted    sets.Set[types.UID]  // the pods that must stop for a critical one
	// replaced has, for each pod with a status update in flight, the resourceVersion that the update replaces.
	replaced map[types.UID]string
}

// New returns a fleet, and registers its event handlers. Call Close after Run.
func New(env component.Env, config Config) *Fleet {
	core := env.Informers.Core().V1()
	f := &Fleet{
		env: env, config: config, began: env.Clock.Now(), addresses: newAddresses(),
		nodes: informer.CacheOf[*corev1.Node](core.Nodes()), pods: informer.CacheOf[*corev1.Pod](core.Pods()),
		configMaps: informer.CacheOf[*corev1.ConfigMap](core.ConfigMaps()), secrets: informer.CacheOf[*corev1.Secret](core.Secrets()),
		claims:    informer.CacheOf[*corev1.PersistentVolumeClaim](core.PersistentVolumeClaims()),
		leases:    informer.CacheOf[*coordinationv1.Lease](env.Informers.Coordination().V1().Leases()),
		restarted: map[string]time.Time{}, forgetProbes: sets.New[types.UID](), preempted: sets.New[types.UID](), replaced: map[types.UID]string{},
	}
	f.checkpoints, f.loss = checkpoint.Open(config.Checkpoint, env.Log)
	if config.Checkpoint == "" && config.ProbeState != nil {
		f.loss = f.checkpoints.Import(config.ProbeState)
	}
	f.podsOn = f.pods.Index("kubelet-node", func(pod *corev1.Pod) []string {
		if pod.Spec.NodeName == "" {
			return nil
		}
		return []string{pod.Spec.NodeName}
	})
	f.nodeRunner = reconcile.NewRunner(env, reconcile.Options{Workers: 16, TimerClass: clock.Renewal}, f.planNode)
	f.podRunner = reconcile.NewRunner(env, reconcile.Options{Workers: 48, ToleratesStaleCaches: true}, f.planPod)
	f.unhealthyRunner = reconcile.NewRunner(env, reconcile.Options{Workers: 1, TimerClass: clock.Heartbeat, ToleratesStaleCaches: true}, f.planUnhealthy)

	if f.rules.EndlessJobs = config.EndlessJobs; config.IgnoreCommands {
		f.config.Runtime = nil
	} else if f.rules.Commands = commands.New(nil); config.Runtime != nil {
		f.rules.Commands = config.Runtime.Connect(containers.Kubelets{
			Sync: f.podRunner.Add, Running: func(node string) bool { return f.activeNode(node) != nil },
		})
	}
	if config.Behaviors != nil {
		informer.CacheFor[*behavior.PodBehavior](config.Behaviors).OnChange(f.ruleChanged)
	}
	f.nodes.OnChange(f.nodeChanged)
	f.nodes.OnChange(f.nodeResourcesChanged)
	f.pods.OnChange(f.podChanged)
	wakeOnChange(f, f.configMaps)
	wakeOnChange(f, f.secrets)
	wakeOnChange(f, f.claims)
	if config.TrustBundles {
		f.watchTrustBundles()
	}
	if config.DeviceClaims {
		f.watchDeviceClaims()
	}
	if config.ControllerAttachDetach {
		f.watchAttachableVolumes()
	}
	return f
}

// Warning returns an error if probe state was lost, and nil otherwise. The caches must be synced.
func (f *Fleet) Warning() error {
	if f.loss == nil || errors.Is(f.loss, checkpoint.ErrMissing) && !f.anyProbed() {
		return nil
	}
	return fmt.Errorf("probe state was recovered from the pods' statuses, without its counts: %w", f.loss)
}

func (f *Fleet) anyProbed() bool {
	for _, pod := range f.pods.List() {
		for _, c := range pod.Spec.Containers {
			if (c.ReadinessProbe != nil || c.LivenessProbe != nil || c.StartupProbe != nil) &&
				pod.Status.Phase == corev1.PodRunning && !imported.Frozen(pod) && f.activeNode(pod.Spec.NodeName) != nil {
				return true
			}
		}
	}
	return false
}

// Run works until ctx ends. The caches must be synced.
func (f *Fleet) Run(ctx context.Context) {
	gone := f.checkpoints.UIDs()
	for _, pod := range f.pods.List() {
		gone.Delete(pod.UID)
	}
	for uid := range gone {
		f.forgetPod(uid)
	}
	component.Group{f.nodeRunner, f.podRunner, f.unhealthyRunner, f.checkpoints}.Run(ctx)
}

// Close writes the checkpoint a last time.
func (f *Fleet) Close() error { return f.checkpoints.Close() }

// ExportProbeState returns what the checkpoint holds, for a snapshot.
func (f *Fleet) ExportProbeState() ([]byte, error) { return f.checkpoints.Export() }

// ReadProbeState is ExportProbeState for the checkpoint file of a fleet that is not running.
func ReadProbeState(path string) ([]byte, error) {
	store, loss := checkpoint.Open(path, logr.Discard())
	if errors.Is(loss, checkpoint.ErrMissing) {
		loss = nil
	}
	state, err := store.Export()
	return state, errors.Join(loss, err, store.Close())
}

// ImportProbeState adds exported state to the checkpoint file of a fleet that is not running.
func ImportProbeState(path string, state []byte) error {
	store, loss := checkpoint.Open(path, logr.Discard())
	if errors.Is(loss, checkpoint.ErrMissing) {
		loss = nil
	}
	return errors.Join(loss, store.Import(state), store.Close())
}

func (f *Fleet) ruleChanged(old, current *behavior.PodBehavior) {
	f.rules.Follow(old, current)
	for _, pod := range f.pods.List() {
		if pod.Spec.NodeName != "" && !podstate.Finished(pod) && (old != nil && old.Covers(pod) || current != nil && current.Covers(pod)) {
			f.podRunner.Add(kube.KeyOf(pod))
		}
	}
}

func wakeOnChange[T kube.Pointer](f *Fleet, objects informer.Cache[T]) {
	objects.OnChange(func(old, current T) { f.needObjects.wake(informer.Latest(old, current).GetNamespace(), f.podRunner) })
}
