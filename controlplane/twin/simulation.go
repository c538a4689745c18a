package twin

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/internal/etcd"
	"github.com/minicp-dev/minicp/controlplane/internal/harness"
	"github.com/minicp-dev/minicp/controlplane/readiness"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/recorder"
	"github.com/minicp-dev/minicp/scheduler"
)

// state is a cluster that is not running. Any number of simulations may start from it.
type state struct {
	store *etcd.Store
	// inMemory is the state that is not in the store. It is nil until a cluster has run on the store.
	inMemory *harness.State
	origin   time.Time
	depth    int64
	// schedulers names those that have placed the source's pods.
	schedulers []string
	// pending has the pods without a node, once a cluster has run on the store.
	pending sets.Set[types.UID]
}

// mode says how a simulation differs from the usual one.
type mode struct {
	// paused runs nothing but a scheduler that only explains.
	paused bool
	// jobsFinish lets the pods of Jobs complete at once. Otherwise they run for ever, and so need their room.
	jobsFinish bool
	// noPreemption switches preemption off.
	noPreemption bool
}

// idleControllers change nothing that a question is about, or would do so with time alone.
var idleControllers = []string{
	"-cronjob", "-horizontalpodautoscaling", "-ttl-after-finished", "-clusterrole-aggregation", "-csr-approving", "-csr-cleaner", "-csr-signing",
	"-endpoints", "-endpointslice", "-endpointslice-mirroring", "-legacy-serviceaccount-token-cleaner", "-node-ipam", "-object-behavior",
	"-root-ca-cert-publisher", "-service-cidr", "-service-lb", "-serviceaccount-token", "-storage-version-migrator", "-ttl", "-validatingadmissionpolicy-status",
}

// simulation is a running cluster in virtual time.
type simulation struct {
	cluster   *controlplane.Cluster
	env       component.Env
	scheduler *scheduler.Scheduler
	readiness *readiness.Client
	state     *state
	// before is the summary at the start of an experiment.
	before summary
	// removedNodes are not used again, as a DaemonSet backs off from a node on which its pod has failed.
	removedNodes map[string]bool

	mu sync.Mutex
	// podChanges counts the pods that have come, gone, been placed or changed their readiness.
	podChanges int
	// seen has every pod that has existed, as it was last.
	seen map[types.UID]*corev1.Pod
	// lost has the pods that an owner would replace, if it ran here.
	lost []*corev1.Pod
}

// start runs a cluster on a copy of a state.
func (t *Twin) start(ctx context.Context, from *state, m mode) (*simulation, error) {
	s := &simulation{
		state: &state{store: from.store.Clone(), inMemory: &harness.State{}, origin: from.origin, depth: from.depth + 1, schedulers: from.schedulers},
		seen:  map[types.UID]*corev1.Pod{}, removedNodes: map[string]bool{},
	}
	hooks := &harness.Simulation{Origin: from.origin, Epoch: s.state.depth, Paused: m.paused, EndlessJobs: !m.jobsFinish, KeepEvent: func(event recorder.Event) bool {
		// Diagnoses read these.
		return event.Type == corev1.EventTypeWarning && slices.Contains([]string{"FailedCreate", "FailedBinding", "FailedResourceClaimCreation", "FailedAttachVolume", "ProvisioningFailed"}, event.Reason)
	}}
	config := controlplane.Config{
		Nodes: controlplane.NoNodes, Controllers: idleControllers, Seed: 1, NoHistory: true, Lenient: !m.paused || t.dryRun, PodLimit: math.MaxInt32,
		Scheduler: t.options.Scheduler,
	}
	if m.paused {
		config.Controllers = []string{"scheduler"}
	}
	config.Scheduler.Configuration = schedulerConfiguration(config.Scheduler.Configuration, from.schedulers, m)
	var err error
	s.cluster, err = controlplane.Start(harness.NewContext(ctx, harness.Options{Store: s.state.store, From: from.inMemory, SaveTo: s.state.inMemory, Simulation: hooks}), config)
	if err != nil {
		return nil, err
	}
	s.env, s.scheduler = hooks.Env, hooks.Scheduler
	if s.readiness, err = readiness.New(s.env.Config); err == nil {
		informer.CacheOf[*corev1.Pod](s.env.Informers.Core().V1().Pods()).OnChange(s.podChanged)
		err = s.cluster.Settle(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, s.cluster.Close())
	}
	return s, nil
}

// schedulerConfiguration adds a default profile for each scheduler that has none, as its pods would otherwise never be replaced.
func schedulerConfiguration(given *configv1.KubeSchedulerConfiguration, names []string, m mode) *configv1.KubeSchedulerConfiguration {
	config := cmp.Or(given.DeepCopy(), &configv1.KubeSchedulerConfiguration{})
	if len(config.Profiles) == 0 {
		config.Profiles = []configv1.KubeSchedulerProfile{{}}
	}
	config.Profiles[0].SchedulerName = cmp.Or(config.Profiles[0].SchedulerName, new(corev1.DefaultSchedulerName))
	for _, name := range names {
		if !slices.ContainsFunc(config.Profiles, func(p configv1.KubeSchedulerProfile) bool { return ptr.Deref(p.SchedulerName, "") == name }) {
			config.Profiles = append(config.Profiles, configv1.KubeSchedulerProfile{SchedulerName: &name})
		}
	}
	for i := range config.Profiles {
		if profile := &config.Profiles[i]; m.noPreemption {
			profile.Plugins = cmp.Or(profile.Plugins, &configv1.Plugins{})
			profile.Plugins.PostFilter.Enabled = nil
			profile.Plugins.PostFilter.Disabled = append(profile.Plugins.PostFilter.Disabled, configv1.Plugin{Name: "DefaultPreemption"})
		}
	}
	for i := range config.Extenders {
		// It would bind the pod in the real cluster.
		config.Extenders[i].BindVerb = ""
	}
	return config
}

// close may be called more than once. A cluster in memory has nothing to lose, so its error is of no interest.
func (s *simulation) close() { _ = s.cluster.Close() }

// save stops the simulation, and returns what it has come to.
func (s *simulation) save() *state {
	s.state.pending = sets.New[types.UID]()
	for _, pod := range s.pendingPods() {
		s.state.pending.Insert(pod.UID)
	}
	s.close()
	return s.state
}

// write makes changes as one step, to which the components react only afterwards.
func (s *simulation) write(ctx context.Context, change func(client kubernetes.Interface) error) (err error) {
	s.env.Turns.Write(ctx, func() { err = change(s.env.Client()) })
	return cmp.Or(err, s.cluster.Settle(ctx))
}

func (s *simulation) create(ctx context.Context, obj kube.Object) error {
	return s.write(ctx, func(kubernetes.Interface) error {
		_, err := s.env.API.Create(ctx, obj)
		return err
	})
}

// update changes a copy of an object, and stores that.
func update[T kube.Pointer](ctx context.Context, s *simulation, obj T, change func(T)) error {
	return s.write(ctx, func(kubernetes.Interface) error {
		latest, err := s.env.API.Get(ctx, obj)
		if err == nil {
			changed := latest.DeepCopyObject().(T)
			change(changed)
			_, err = s.env.API.Update(ctx, changed, "")
		}
		return err
	})
}

func (s *simulation) changes() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.podChanges
}

// everSeen returns a pod even if it has gone, or nil.
func (s *simulation) everSeen(uid types.UID) *corev1.Pod {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.seen[uid]
}

func (s *simulation) podChanged(old, pod *corev1.Pod) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if pod != nil {
		s.seen[pod.UID] = pod
	}
	if old == nil || pod == nil || old.Spec.NodeName != pod.Spec.NodeName || podstate.Ready(old) != podstate.Ready(pod) || podstate.Active(old) != podstate.Active(pod) {
		s.podChanges++
	}
	if old != nil && podstate.Active(old) && (pod == nil || pod.DeletionTimestamp != nil) && ownerIsAbsent(old) {
		s.lost = append(s.lost, old)
	}
}
