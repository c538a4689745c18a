package profile

import (
	"cmp"
	"fmt"
	"slices"

	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/engine"
	"github.com/minicp-dev/minicp/scheduler/internal/plugins"
	"github.com/minicp-dev/minicp/scheduler/internal/volumes"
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
	general := slices.DeleteFunc(s.apply(s.MultiPoint, s.known), func(entry engine.Scorer) bool { return !implements(entry.Plugin) })
	var first []engine.Scorer
	for _, wanted := range point.Enabled {
		if at := slices.IndexFunc(general, named(wanted.Name)); at >= 0 {
			first = append(first, general[at])
			general = slices.Delete(general, at, at+1)
		}
	}
	return s.apply(point, append(first, general...))
}

func pluginsAt[T framework.Plugin](s pluginSets, point configv1.PluginSet) (list []T) {
	for _, entry := range s.at(point, is[T]) {
		list = append(list, entry.Plugin.(T))
	}
	return list
}

func (s pluginSets) check() error {
	anyone := func(framework.Plugin) bool { return true }
	nobody := func(framework.Plugin) bool { return false }
	only := func(step builtinStep) func(framework.Plugin) bool {
		return func(plugin framework.Plugin) bool { return plugin.Name() == step.Name() }
	}
	prebinds := func(plugin framework.Plugin) bool {
		return is[framework.PreBindPlugin](plugin) || is[volumes.Binding](plugin)
	}
	for _, point := range []struct {
		name       string
		set        configv1.PluginSet
		implements func(framework.Plugin) bool
	}{
		{"multiPoint", s.MultiPoint, anyone},
		{"preEnqueue", s.PreEnqueue, is[framework.PreEnqueuePlugin]},
		{"queueSort", s.QueueSort, only(prioritySort)},
		{"preFilter", s.PreFilter, is[framework.FilterPlugin]},
		{"filter", s.Filter, is[framework.FilterPlugin]},
		{"postFilter", s.PostFilter, is[framework.PostFilterPlugin]},
		{"preScore", s.PreScore, scores},
		{"score", s.Score, scores},
		{"reserve", s.Reserve, is[volumes.Binding]},
		{"permit", s.Permit, nobody},
		{"preBind", s.PreBind, prebinds},
		{"bind", s.Bind, only(defaultBinder)},
		{"postBind", s.PostBind, nobody},
		{"placementGenerate", s.PlacementGenerate, nobody},
		{"placementScore", s.PlacementScore, nobody},
		{"podGroupPostFilter", s.PodGroupPostFilter, nobody},
	} {
		if err := s.checkSet(point.set, point.implements); err != nil {
			return fmt.Errorf("plugins.%s: %w", point.name, err)
		}
	}
	if len(s.at(s.QueueSort, only(prioritySort))) == 0 {
		return fmt.Errorf("%s cannot be disabled", prioritySort)
	}
	if len(s.at(s.Bind, only(defaultBinder))) == 0 {
		return fmt.Errorf("%s cannot be disabled", defaultBinder)
	}
	filters := s.at(s.Filter, is[framework.FilterPlugin])
	return cmp.Or(
		inseparable("preFilter", s.PreFilter, "filter", filters, anyone),
		inseparable("preScore", s.PreScore, "score", s.at(s.Score, scores), anyone),
		inseparable("reserve", s.Reserve, "filter", filters, is[volumes.Binding]),
		inseparable("preBind", s.PreBind, "filter", filters, is[volumes.Binding]),
	)
}

func (s pluginSets) checkSet(set configv1.PluginSet, implements func(framework.Plugin) bool) error {
	for i, wanted := range set.Enabled {
		switch at := slices.IndexFunc(s.known, named(wanted.Name)); {
		case at < 0:
			return fmt.Errorf("minicp has no plugin %q", wanted.Name)
		case is[plugins.Unimplemented](s.known[at].Plugin):
			return fmt.Errorf("minicp does not implement %s: take it out", wanted.Name)
		case !implements(s.known[at].Plugin):
			return fmt.Errorf("minicp does not implement %s at this extension point", wanted.Name)
		case ptr.Deref(wanted.Weight, 0) < 0:
			return fmt.Errorf("the weight of %s is negative", wanted.Name)
		case slices.ContainsFunc(set.Enabled[:i], func(p configv1.Plugin) bool { return p.Name == wanted.Name }):
			return fmt.Errorf("%s is enabled twice", wanted.Name)
		}
	}
	return nil
}

// inseparable rejects to switch off a step that minicp runs as part of another.
func inseparable(step string, set configv1.PluginSet, whole string, running []engine.Scorer, concerned func(framework.Plugin) bool) error {
	for _, entry := range running {
		enabled := slices.ContainsFunc(set.Enabled, func(p configv1.Plugin) bool { return p.Name == entry.Name() })
		if concerned(entry.Plugin) && disables(set, entry.Name()) && !enabled && !is[plugins.Unimplemented](entry.Plugin) {
			return fmt.Errorf("plugins.%s: %s cannot be disabled there alone: disable it under %s too", step, entry.Name(), whole)
		}
	}
	return nil
}
