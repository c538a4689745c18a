package profile

import (
	"fmt"
	"slices"

	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/engine"
)

// pluginSets applies a profile's "plugins" to the known ones, which are all on by default.
type pluginSets struct {
	configv1.Plugins
	known []engine.Scorer
}

// apply drops what a set disables. What it enables takes its weight, and goes last unless it is there.
func (s pluginSets) apply(set configv1.PluginSet, list []engine.Scorer) []engine.Scorer {
	list = slices.DeleteFunc(slices.Clone(list), func(entry engine.Scorer) bool { return disables(set, entry.Name()) })
	for _, wanted := range set.Enabled {
		at := slices.IndexFunc(list, named(wanted.Name))
		if at < 0 {
			at, list = len(list), append(list, s.known[slices.IndexFunc(s.known, named(wanted.Name))])
		}
		list[at].Weight = int64(max(ptr.Deref(wanted.Weight, 1), 1))
	}
	return list
}

func disables(set configv1.PluginSet, name string) bool {
	return slices.ContainsFunc(set.Disabled, func(p configv1.Plugin) bool { return p.Name == name || p.Name == "*" })
}

// at returns the plugins at one extension point. Those that it names come before the rest of multiPoint's.
func (s pluginSets) at(point configv1.PluginSet, implements func(framework.Plugin) bool) []engine.Scorer {
	general := s.apply(s.MultiPoint, s.known)
	var first []engine.Scorer
	for _, wanted := range point.Enabled {
		if at := slices.IndexFunc(general, named(wanted.Name)); at >= 0 {
			first = append(first, general[at])
			general = slices.Delete(general, at, at+1)
		}
	}
	return slices.DeleteFunc(s.apply(point, append(first, general...)), func(entry engine.Scorer) bool { return !implements(entry.Plugin) })
}

func pluginsAt[T framework.Plugin](s pluginSets, point configv1.PluginSet) (list []T) {
	for _, entry := range s.at(point, is[T]) {
		list = append(list, entry.Plugin.(T))
	}
	return list
}

// runsAt reports whether a plugin is enabled at an extension point, provided that it implements that point.
func (s pluginSets) runsAt(point configv1.PluginSet, name string) bool {
	return lists(point, name) || !disables(point, name) && (lists(s.MultiPoint, name) || !disables(s.MultiPoint, name))
}

func lists(set configv1.PluginSet, name string) bool {
	return slices.ContainsFunc(set.Enabled, func(p configv1.Plugin) bool { return p.Name == name })
}

// enables reports whether multiPoint or any extension point enables a plugin.
func (s pluginSets) enables(name string) bool {
	return !disables(s.MultiPoint, name) || slices.ContainsFunc(s.points(), func(point extensionPoint) bool { return lists(point.set, name) })
}

// binds reports whether a plugin that writes what it has chosen runs at all the points that this takes.
func (s pluginSets) binds(name string) bool {
	return s.runsAt(s.Filter, name) && s.runsAt(s.Reserve, name) && s.runsAt(s.PreBind, name)
}

// extensionPoint says which plugins a configuration may enable at one extension point.
type extensionPoint struct {
	name string
	set  configv1.PluginSet
	// implements picks the plugins by their Go type. It may be nil.
	implements func(framework.Plugin) bool
	// others implement the point in kube-scheduler. Here they do that work elsewhere, or have none to do.
	others []string
}

func (s pluginSets) points() []extensionPoint {
	return []extensionPoint{
		{"multiPoint", s.MultiPoint, is[framework.Plugin], nil},
		{"preEnqueue", s.PreEnqueue, is[framework.PreEnqueuePlugin], []string{"DefaultPreemption", "GangScheduling"}},
		{"queueSort", s.QueueSort, nil, []string{prioritySort.Name()}},
		{"preFilter", s.PreFilter, is[framework.FilterPlugin], nil},
		{"filter", s.Filter, is[framework.FilterPlugin], nil},
		{"postFilter", s.PostFilter, is[framework.PostFilterPlugin], []string{"DynamicResources"}},
		{"preScore", s.PreScore, scores, nil},
		{"score", s.Score, scores, nil},
		{"reserve", s.Reserve, nil, []string{"VolumeBinding", "DynamicResources"}},
		{"permit", s.Permit, nil, []string{"GangScheduling"}},
		{"preBind", s.PreBind, is[framework.PreBindPlugin], []string{"VolumeBinding", "DynamicResources"}},
		{"bind", s.Bind, nil, []string{defaultBinder.Name()}},
		{"postBind", s.PostBind, nil, nil},
		{"placementGenerate", s.PlacementGenerate, nil, []string{placementGenerator.Name()}},
		{"placementScore", s.PlacementScore, nil, []string{"NodeResourcesFit", podGroupPodsCount.Name()}},
		{"podGroupPostFilter", s.PodGroupPostFilter, nil, []string{"DefaultPreemption", "DynamicResources"}},
	}
}

func (s pluginSets) check() error {
	for _, point := range s.points() {
		if err := s.checkPoint(point); err != nil {
			return fmt.Errorf("plugins.%s: %w", point.name, err)
		}
	}
	if !s.runsAt(s.QueueSort, prioritySort.Name()) {
		return fmt.Errorf("%s cannot be disabled", prioritySort)
	}
	if !s.runsAt(s.Bind, defaultBinder.Name()) {
		return fmt.Errorf("%s cannot be disabled", defaultBinder)
	}
	return nil
}

func (s pluginSets) checkPoint(point extensionPoint) error {
	for i, wanted := range point.set.Enabled {
		switch at := slices.IndexFunc(s.known, named(wanted.Name)); {
		case at < 0:
			return fmt.Errorf("minicp has no plugin %q", wanted.Name)
		case !slices.Contains(point.others, wanted.Name) && (point.implements == nil || !point.implements(s.known[at].Plugin)):
			return fmt.Errorf("%s does not implement this extension point", wanted.Name)
		case ptr.Deref(wanted.Weight, 0) < 0:
			return fmt.Errorf("the weight of %s is negative", wanted.Name)
		case lists(configv1.PluginSet{Enabled: point.set.Enabled[:i]}, wanted.Name):
			return fmt.Errorf("%s is enabled twice", wanted.Name)
		}
	}
	return nil
}

// missingPreFilter returns the error that pods get if a filter runs without the PreFilter whose result it reads.
// kube-scheduler starts with such a profile, and then fails in this way.
func (s pluginSets) missingPreFilter() error {
	for _, name := range []string{"NodePorts", "NodeResourcesFit", "VolumeRestrictions", "VolumeBinding", "PodTopologySpread", "InterPodAffinity", "DynamicResources", "NodeDeclaredFeatures"} {
		if s.runsAt(s.Filter, name) && !s.runsAt(s.PreFilter, name) {
			return fmt.Errorf("running %q filter plugin: its PreFilter has not run: enable it under preFilter, or disable it under filter", name)
		}
	}
	return nil
}

// missingPreScore is missingPreFilter for the score plugins.
func (s pluginSets) missingPreScore() error {
	for _, name := range []string{"TaintToleration", "PodTopologySpread", "InterPodAffinity"} {
		if s.runsAt(s.Score, name) && !s.runsAt(s.PreScore, name) {
			return fmt.Errorf("running Score plugins: plugin %q failed: its PreScore has not run: enable it under preScore, or disable it under score", name)
		}
	}
	return nil
}
