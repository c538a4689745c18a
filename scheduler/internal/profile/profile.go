// Package profile turns a KubeSchedulerConfiguration into the profiles that the
// engine runs, and rejects by name whatever minicp could not honour.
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

	"github.com/minicp-dev/minicp/internal/saturate"
	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/cache"
	"github.com/minicp-dev/minicp/scheduler/internal/engine"
	"github.com/minicp-dev/minicp/scheduler/internal/extender"
	"github.com/minicp-dev/minicp/scheduler/internal/preemption"
	"github.com/minicp-dev/minicp/scheduler/internal/volumes"
)

// maxSeconds keeps durations far from overflow.
const maxSeconds = 365 * 24 * 60 * 60

// Dependencies is what plugins are built from.
type Dependencies struct {
	Cache     *cache.Cache
	Storage   *volumes.Storage
	Informers informers.SharedInformerFactory
	// Extra are the user's own plugins.
	Extra []framework.Plugin
	Seed  uint64
	Log   logr.Logger
}

// Profile is an engine for one scheduler name.
type Profile struct {
	*engine.Engine
	// BindsVolumes is set if VolumeBinding is on. A pod waits VolumeTimeout for its volumes.
	BindsVolumes  bool
	VolumeTimeout time.Duration
}

// Settings is a configuration, ready to run.
type Settings struct {
	Profiles                   map[string]*Profile
	Extenders                  []*extender.Extender
	InitialBackoff, MaxBackoff time.Duration
}

// Build checks a configuration and creates its plugins.
func Build(config *configv1.KubeSchedulerConfiguration, deps Dependencies) (*Settings, error) {
	initial, limit := ptr.Deref(config.PodInitialBackoffSeconds, 1), ptr.Deref(config.PodMaxBackoffSeconds, 10)
	if initial <= 0 || limit < initial || limit > maxSeconds {
		return nil, errors.New("podInitialBackoffSeconds must be above 0, and podMaxBackoffSeconds from there to a year")
	}
	settings := &Settings{
		Profiles:       map[string]*Profile{},
		InitialBackoff: saturate.Seconds(initial), MaxBackoff: saturate.Seconds(limit),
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
	arguments, err := parseArguments(wanted.PluginConfig)
	if err != nil {
		return nil, err
	}
	known, err := b.plugins(arguments)
	if err != nil {
		return nil, err
	}
	sets := pluginSets{known: known, Plugins: ptr.Deref(wanted.Plugins, configv1.Plugins{})}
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
	p.DefaultPreemptionOnly = len(p.PostFilters) == 1 && is[*preemption.Plugin](p.PostFilters[0]) && len(b.extenders) == 0
	for _, e := range b.extenders {
		p.Extenders = append(p.Extenders, e)
	}
	return &Profile{
		Engine:        engine.New(p, b.Cache, b.Seed),
		BindsVolumes:  slices.ContainsFunc(p.Filters, func(plugin framework.FilterPlugin) bool { return is[volumes.Binding](plugin) }),
		VolumeTimeout: saturate.Seconds(ptr.Deref(arguments.volumeBinding.BindTimeoutSeconds, 600)),
	}, nil
}
