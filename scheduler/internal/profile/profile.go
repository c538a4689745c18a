// Package profile validates a KubeSchedulerConfiguration, and turns it into the profiles that the engine runs.
package profile

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/podresources"
	"github.com/minicp-dev/minicp/internal/saturate"
	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/cache"
	"github.com/minicp-dev/minicp/scheduler/internal/devices"
	"github.com/minicp-dev/minicp/scheduler/internal/engine"
	"github.com/minicp-dev/minicp/scheduler/internal/extender"
	"github.com/minicp-dev/minicp/scheduler/internal/preemption"
	"github.com/minicp-dev/minicp/scheduler/internal/volumes"
)

// Dependencies is what plugins are built from.
type Dependencies struct {
	Cache     *cache.Cache
	Storage   *volumes.Storage
	Inventory *devices.Inventory
	Now       func() time.Time
	Informers informers.SharedInformerFactory
	// Extra are the user's own plugins.
	Extra []framework.Plugin
	Seed  uint64
	Log   logr.Logger
}

// Profile is an engine for one scheduler name.
type Profile struct {
	*engine.Engine
	// BindsVolumes is set if VolumeBinding runs at filter, reserve and preBind. A pod waits VolumeTimeout for its
	// volumes.
	BindsVolumes  bool
	VolumeTimeout time.Duration
	// Devices is set if DynamicResources runs at those points.
	Devices *devices.Plugin
}

// Settings is a configuration, ready to run.
type Settings struct {
	Profiles                   map[string]*Profile
	Extenders                  []*extender.Extender
	InitialBackoff, MaxBackoff time.Duration
	// HasCustomFilters is set if there are extenders or custom plugins, which may read any field of a node.
	HasCustomFilters bool
}

// Build checks a configuration and creates its plugins.
func Build(config *configv1.KubeSchedulerConfiguration, deps Dependencies) (*Settings, error) {
	initial, limit := ptr.Deref(config.PodInitialBackoffSeconds, 1), ptr.Deref(config.PodMaxBackoffSeconds, 10)
	if initial <= 0 || limit < initial {
		return nil, errors.New("podInitialBackoffSeconds must be above 0, and podMaxBackoffSeconds at least as long")
	}
	if ptr.Deref(config.Parallelism, 1) <= 0 {
		return nil, errors.New("parallelism must be above 0")
	}
	settings := &Settings{
		Profiles:       map[string]*Profile{},
		InitialBackoff: saturate.Seconds(initial), MaxBackoff: saturate.Seconds(limit),
		HasCustomFilters: len(config.Extenders)+len(deps.Extra) > 0,
	}
	b := builder{Dependencies: deps, percentage: config.PercentageOfNodesToScore}
	if err := b.addExtenders(config.Extenders); err != nil {
		return nil, err
	}
	settings.Extenders = b.extenders
	profiles := config.Profiles
	if len(profiles) == 0 {
		profiles = make([]configv1.KubeSchedulerProfile, 1)
	}
	for i, wanted := range profiles {
		name := ptr.Deref(wanted.SchedulerName, "")
		if wanted.SchedulerName == nil && len(profiles) == 1 {
			name = corev1.DefaultSchedulerName
		}
		if name == "" || settings.Profiles[name] != nil {
			return nil, fmt.Errorf("profiles[%d] needs a schedulerName of its own", i)
		}
		built, err := b.build(name, wanted)
		if err != nil {
			return nil, fmt.Errorf("profile %q: %w", name, err)
		}
		settings.Profiles[name] = built
	}
	return settings, nil
}

type builder struct {
	Dependencies
	percentage *int32
	extenders  []*extender.Extender
	// ignoredResources are the resources that extenders account for.
	ignoredResources []string
}

// addExtenders puts the ignorable ones last, so that they see the fewest nodes.
func (b *builder) addExtenders(configs []configv1.Extender) error {
	var ignorable []*extender.Extender
	for i, config := range configs {
		built, err := extender.New(config, b.Log)
		if err != nil {
			return fmt.Errorf("extenders[%d]: %w", i, err)
		}
		if config.BindVerb != "" && slices.ContainsFunc(configs[:i], func(other configv1.Extender) bool { return other.BindVerb != "" }) {
			return fmt.Errorf("extenders[%d]: only one extender may have a bindVerb", i)
		}
		for _, managed := range config.ManagedResources {
			if !podresources.IsExtended(corev1.ResourceName(managed.Name)) {
				return fmt.Errorf("extenders[%d]: the managed resource %q is not an extended resource", i, managed.Name)
			}
			if managed.IgnoredByScheduler {
				b.ignoredResources = append(b.ignoredResources, managed.Name)
			}
		}
		if config.Ignorable {
			ignorable = append(ignorable, built)
		} else {
			b.extenders = append(b.extenders, built)
		}
	}
	b.extenders = append(b.extenders, ignorable...)
	return nil
}

func (b *builder) build(name string, wanted configv1.KubeSchedulerProfile) (*Profile, error) {
	percentage := ptr.Deref(wanted.PercentageOfNodesToScore, ptr.Deref(b.percentage, 0))
	if err := within("percentageOfNodesToScore", percentage, 0, 100); err != nil {
		return nil, err
	}
	sets := pluginSets{Plugins: ptr.Deref(wanted.Plugins, configv1.Plugins{})}
	if !features.Enabled(features.DynamicResourceAllocation) {
		sets.MultiPoint.Disabled = append(slices.Clip(sets.MultiPoint.Disabled), configv1.Plugin{Name: devices.Name})
	}
	arguments, err := parseArguments(wanted.PluginConfig, sets.enables)
	if err != nil {
		return nil, err
	}
	if sets.known, err = b.plugins(arguments); err != nil {
		return nil, err
	}
	if err := sets.check(); err != nil {
		return nil, err
	}
	p := &engine.Profile{
		Name: name, PercentageOfNodes: int(percentage),
		PreEnqueuePlugins: pluginsAt[framework.PreEnqueuePlugin](sets, sets.PreEnqueue),
		Filters:           pluginsAt[framework.FilterPlugin](sets, sets.Filter),
		PostFilters:       pluginsAt[framework.PostFilterPlugin](sets, sets.PostFilter),
		PreBinders:        pluginsAt[framework.PreBindPlugin](sets, sets.PreBind),
		Scorers:           sets.at(sets.Score, scores),
	}
	p.FilterErr, p.ScoreErr = sets.missingPreFilter(), sets.missingPreScore()
	p.DefaultPreemptionOnly = len(p.PostFilters) == 1 && is[*preemption.Plugin](p.PostFilters[0]) && len(b.extenders) == 0
	for _, e := range b.extenders {
		p.Extenders = append(p.Extenders, e)
	}
	built := &Profile{
		Engine:        engine.New(p, b.Cache, b.Seed),
		BindsVolumes:  sets.binds(volumes.Binding{}.Name()),
		VolumeTimeout: saturate.Seconds(ptr.Deref(arguments.volumeBinding.BindTimeoutSeconds, 600)),
	}
	resources := sets.known[slices.IndexFunc(sets.known, named(devices.Name))].Plugin.(*devices.Plugin)
	if sets.binds(devices.Name) {
		built.Devices = resources
	}
	if sets.runsAt(sets.PostFilter, devices.Name) {
		p.Deallocator = resources
	}
	return built, nil
}
