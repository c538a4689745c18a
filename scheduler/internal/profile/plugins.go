package profile

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/devices"
	"github.com/minicp-dev/minicp/scheduler/internal/engine"
	"github.com/minicp-dev/minicp/scheduler/internal/plugins"
	"github.com/minicp-dev/minicp/scheduler/internal/preemption"
	"github.com/minicp-dev/minicp/scheduler/internal/volumes"
)

// builtinStep is a plugin that a configuration can name, but that has no code of its own.
type builtinStep string

func (f builtinStep) Name() string { return string(f) }

const (
	prioritySort  builtinStep = "PrioritySort"
	defaultBinder builtinStep = "DefaultBinder"
	// These two act only on pod groups, which GangScheduling rejects.
	placementGenerator builtinStep = "TopologyPlacementGenerator"
	podGroupPodsCount  builtinStep = "PodGroupPodsCount"
)

// plugins returns every plugin with its default weight, in Kubernetes' order, and then the user's.
func (b *builder) plugins(args *arguments) ([]engine.Scorer, error) {
	fit := plugins.NodeResourcesFit{Ignored: args.fit.IgnoredResources, IgnoredGroups: args.fit.IgnoredResourceGroups, Devices: b.Inventory}
	if len(b.ignoredResources) > 0 {
		// As in kube-scheduler, the extenders' list replaces the plugin's own.
		fit.Ignored = b.ignoredResources
	}
	if strategy := args.fit.ScoringStrategy; strategy != nil {
		fit.Strategy = plugins.Strategy{Type: strategy.Type, Resources: strategy.Resources}
		if ratio := strategy.RequestedToCapacityRatio; ratio != nil {
			fit.Strategy.Shape = ratio.Shape
		}
	}
	spread := &plugins.PodTopologySpread{Cache: b.Cache, DefaultSelector: plugins.DefaultSelector(b.Informers), Defaults: args.spread.DefaultConstraints}
	if args.spread.DefaultingType != configv1.ListDefaulting {
		spread.Defaults, spread.SystemDefaults = plugins.SystemSpread(), true
	}
	affinity := &plugins.InterPodAffinity{
		Cache: b.Cache, Namespaces: informer.CacheOf[*corev1.Namespace](b.Informers.Core().V1().Namespaces()),
		HardWeight: ptr.Deref(args.podAffinity.HardPodAffinityWeight, 1), IgnoreOthers: args.podAffinity.IgnorePreferredTermsOfExistingPods,
	}
	preempt := &preemption.Plugin{
		Budgets:       informer.CacheOf[*policyv1.PodDisruptionBudget](b.Informers.Policy().V1().PodDisruptionBudgets()).InNamespace,
		Nomination:    b.Cache.Nomination,
		MinPercentage: int(ptr.Deref(args.preemption.MinCandidateNodesPercentage, 10)),
		MinNodes:      int(ptr.Deref(args.preemption.MinCandidateNodesAbsolute, 100)),
		Random:        rand.New(rand.NewPCG(b.Seed, 1)),
	}
	for _, e := range b.extenders {
		preempt.Extenders = append(preempt.Extenders, e)
	}

	var all []engine.Scorer
	add := func(weight int64, some ...framework.Plugin) {
		for _, plugin := range some {
			all = append(all, engine.Scorer{Plugin: plugin, Weight: weight})
		}
	}
	add(1, plugins.SchedulingGates{}, prioritySort, plugins.NodeName{}, plugins.NodeUnschedulable{})
	add(3, plugins.TaintToleration{})
	add(2, plugins.NodeAffinity{Added: ptr.Deref(args.nodeAffinity.AddedAffinity, corev1.NodeAffinity{})})
	add(1, plugins.NodePorts{}, fit)
	add(1, volumes.Restrictions{Storage: b.Storage}, volumes.Limits{Storage: b.Storage},
		volumes.Binding{Storage: b.Storage, Shape: args.volumeBinding.Shape}, volumes.Zone{Storage: b.Storage})
	add(2, spread, affinity, b.dynamicResources(&args.devices))
	add(1, plugins.GangScheduling(), preempt)
	add(1, plugins.BalancedAllocation{Resources: args.balanced.Resources}, plugins.ImageLocality{Cache: b.Cache}, defaultBinder)
	add(1, plugins.NodeDeclaredFeatures{}, placementGenerator, podGroupPodsCount)
	for _, plugin := range b.Extra {
		switch {
		case plugin == nil || plugin.Name() == "":
			return nil, errors.New("a plugin in Config.Plugins is nil or has no name")
		case slices.ContainsFunc(all, named(plugin.Name())):
			return nil, fmt.Errorf("there is a plugin named %s already", plugin.Name())
		case !is[framework.PreEnqueuePlugin](plugin) && !is[framework.FilterPlugin](plugin) && !is[framework.PostFilterPlugin](plugin) &&
			!is[framework.ScorePlugin](plugin) && !is[framework.PreBindPlugin](plugin):
			return nil, fmt.Errorf("plugin %s implements none of package framework's plugin interfaces", plugin.Name())
		}
		add(1, plugin)
	}
	return all, nil
}

func (b *builder) dynamicResources(args *configv1.DynamicResourcesArgs) *devices.Plugin {
	plugin := &devices.Plugin{
		Inventory: b.Inventory, Now: b.Now, BindingTimeout: ptr.Deref(args.BindingTimeout, metav1.Duration{Duration: 10 * time.Minute}).Duration,
	}
	if features.Enabled(features.DRASchedulerFilterTimeout) {
		plugin.FilterTimeout = ptr.Deref(args.FilterTimeout, metav1.Duration{Duration: 10 * time.Second}).Duration
	}
	return plugin
}

func is[T framework.Plugin](plugin framework.Plugin) bool {
	_, ok := plugin.(T)
	return ok
}

func scores(plugin framework.Plugin) bool {
	return is[framework.ScorePlugin](plugin) || is[engine.NodeLocalScorer](plugin)
}

func named(name string) func(engine.Scorer) bool {
	return func(entry engine.Scorer) bool { return entry.Name() == name }
}
