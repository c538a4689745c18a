package controlplane

import (
	"maps"
	"slices"
	"strings"

	"github.com/minicp-dev/minicp/controlplane/internal/emulation"
	"github.com/minicp-dev/minicp/internal/switches"
)

// versionFlags are kube-apiserver's flags for the version, the gates and the APIs. Suites pass them for
// other API servers too, so what is wrong with them gets a warning and never fails the start.
type versionFlags struct {
	versions, gates, apis []string
}

func (f *versionFlags) addTo(list func(into *[]string, name, usage string)) {
	list(&f.versions, "emulated-version", "the version of Kubernetes to serve")
	list(&f.gates, "feature-gates", "feature gates to switch, as NAME=true or NAME=false")
	list(&f.apis, "runtime-config", "APIs to switch, as GROUP/VERSION=false or GROUP/VERSION/RESOURCE=false")
}

func (f versionFlags) apply(config *Config, warn func(format string, args ...any)) {
	for _, text := range f.versions {
		if _, err := emulation.ParseVersion(strings.TrimPrefix(text, "kube=")); err != nil {
			warn("--emulated-version is ignored: %v", err)
		} else {
			config.KubernetesVersion = strings.TrimPrefix(text, "kube=")
		}
	}
	// usable keeps the entries that parse and pass the check.
	usable := func(flag string, entries []string, check func(name string, on bool) error) switches.Map {
		var kept switches.Map
		for _, entry := range entries {
			if err := kept.Set(entry); err != nil {
				warn("part of --%s is ignored: %v", flag, err)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(kept)) {
			if err := check(name, kept[name]); err != nil {
				warn("part of --%s is ignored: %v", flag, err)
				delete(kept, name)
			}
		}
		return kept
	}
	minor, _ := emulation.ParseVersion(config.KubernetesVersion)
	config.FeatureGates = usable("feature-gates", f.gates, func(name string, on bool) error { return emulation.CheckGate(minor, name, on) })
	if _, _, err := config.resolveFeatures(); err != nil {
		warn("--feature-gates is ignored: %v", err)
		config.FeatureGates = nil
	}
	config.RuntimeConfig = usable("runtime-config", f.apis, func(name string, on bool) error {
		alone := *config
		alone.RuntimeConfig = map[string]bool{name: on}
		_, _, err := alone.resolveFeatures()
		return err
	})
	_, warnings, _ := config.resolveFeatures()
	for _, warning := range warnings {
		warn("%s", warning)
	}
}
