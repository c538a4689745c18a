// Package emulation turns a user's choice of version and feature gates into the settings of the process.
package emulation

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/version"
	servercompatibility "k8s.io/apiserver/pkg/util/compatibility"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/component-base/compatibility"
	"k8s.io/component-base/featuregate"

	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/suggest"
)

var versionPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^v?1\.(\d{1,3})(\.(\d+|x)([-+].*)?)?$`)
})

// ParseMinor reads a version such as 1.35 or v1.35.2, which minicp need not be able to serve.
func ParseMinor(text string) (features.Minor, bool) {
	match := versionPattern().FindStringSubmatch(strings.TrimSpace(text))
	if match == nil {
		return 0, false
	}
	minor, _ := strconv.Atoi(match[1])
	return features.Minor(minor), true
}

// ParseVersion reads a version that minicp can serve. The empty string is the newest.
func ParseVersion(text string) (features.Minor, error) {
	if text == "" {
		return features.Newest, nil
	}
	if minor, ok := ParseMinor(text); ok && minor >= features.Oldest && minor <= features.Newest {
		return minor, nil
	}
	return 0, fmt.Errorf("cannot serve Kubernetes version %q: choose one from %s to %s", text, features.Oldest, features.Newest)
}

// The two gates that switch all others of a stage.
const (
	allAlpha = "AllAlpha"
	allBeta  = "AllBeta"
)

// CheckGate rejects a gate that the version does not have, or has locked to the other value.
func CheckGate(minor features.Minor, name string, on bool) error {
	if name == allAlpha || name == allBeta {
		return nil
	}
	known, switchable := []string{allAlpha, allBeta}, []string{}
	var named *features.Gate
	for gate := range features.Gates() {
		if gate.String() == name {
			named = &gate
		}
		if state := gate.In(minor); state.Exists() {
			known = append(known, gate.String())
			if !state.Locked() {
				switchable = append(switchable, gate.String())
			}
		}
	}
	switch {
	case named == nil:
		return fmt.Errorf("unknown feature gate %q: did you mean %s?", name, suggest.Nearest(name, known))
	case !named.In(minor).Exists():
		return fmt.Errorf("Kubernetes %s has no feature gate %s%s; the nearest name is %s", minor, name, switchableIn(*named), suggest.Nearest(name, known))
	case named.In(minor).Locked() && named.In(minor).Default() != on:
		return fmt.Errorf("feature gate %s is locked to %t in Kubernetes %s%s; the nearest name that is not locked is %s",
			name, !on, minor, switchableIn(*named), suggest.Nearest(name, switchable))
	}
	return nil
}

func switchableIn(gate features.Gate) string {
	var versions []string
	for minor := features.Oldest; minor <= features.Newest; minor++ {
		if state := gate.In(minor); state.Exists() && !state.Locked() {
			versions = append(versions, minor.String())
		}
	}
	if len(versions) == 0 {
		return ""
	}
	return " (it can be switched in " + strings.Join(versions, ", ") + ")"
}

// Resolve returns a version's gates with some switched. Those that minicp cannot honour keep their defaults, and are named in the warnings.
func Resolve(minor features.Minor, switches map[string]bool) (set features.Set, warnings []string, _ error) {
	set = features.Defaults(minor)
	if len(switches) == 0 {
		return set, nil, nil
	}
	for _, name := range slices.Sorted(maps.Keys(switches)) {
		if err := CheckGate(minor, name, switches[name]); err != nil {
			return set, nil, err
		}
	}
	wanted, err := libraryGates(minor, switches)
	if err != nil {
		return set, nil, fmt.Errorf("these feature gates cannot be combined in Kubernetes %s: %w", minor, err)
	}
	var unsupported, storedOnly []string
	for gate := range features.Gates() {
		if !gate.In(minor).Exists() || wanted.Enabled(featuregate.Feature(gate.String())) == set.Enabled(gate) {
			continue
		}
		switch support := SupportOf(gate); {
		case support == Unsupported:
			unsupported = append(unsupported, gate.String())
			continue
		case support == FieldsOnly && !set.Enabled(gate):
			storedOnly = append(storedOnly, gate.String())
		}
		set = set.With(gate, !set.Enabled(gate))
	}
	if len(unsupported) > 0 {
		warnings = append(warnings, "minicp cannot honour these feature gates, and ignores them: "+strings.Join(unsupported, ", "))
	}
	if len(storedOnly) > 0 {
		warnings = append(warnings, "minicp stores the fields of these feature gates, but does not act on them: "+strings.Join(storedOnly, ", "))
	}
	return set, warnings, nil
}

// libraryGates lets k8s.io/component-base apply the switches, which expands AllAlpha and AllBeta and checks dependencies.
func libraryGates(minor features.Minor, switches map[string]bool) (featuregate.FeatureGate, error) {
	specs := map[featuregate.Feature]featuregate.FeatureSpec{}
	for gate := range features.Gates() {
		state := gate.In(minor)
		if !state.Exists() {
			continue
		}
		spec := featuregate.FeatureSpec{Default: state.Default(), LockToDefault: state.Locked()}
		switch state.Stage() {
		case string(featuregate.Alpha):
			spec.PreRelease = featuregate.Alpha
		case string(featuregate.Beta):
			spec.PreRelease = featuregate.Beta
		case string(featuregate.Deprecated):
			spec.PreRelease = featuregate.Deprecated
		}
		specs[featuregate.Feature(gate.String())] = spec
	}
	gates := featuregate.NewVersionedFeatureGate(version.MajorMinor(1, uint(minor)))
	err := errors.Join(gates.Add(specs), gates.SetFromMapWithLogger(logr.Discard(), switches))
	// Check dependencies here: the library would also compare stages, which hold only across all versions.
	for _, d := range minor.Dependencies() {
		on := func(gate features.Gate) bool {
			return gate.In(minor).Exists() && gates.Enabled(featuregate.Feature(gate.String()))
		}
		if err == nil && on(d.Gate) && !on(d.Needs) {
			err = fmt.Errorf("%s is on and needs %s, which is off", d.Gate, d.Needs)
		}
	}
	return gates, err
}

// adopted is the set of the process's first cluster.
var adopted struct {
	sync.Mutex
	set *features.Set
}

// Adopt makes a set the process's, in minicp and in Kubernetes' libraries. After the first call, it only accepts an equal one.
func Adopt(set features.Set) error {
	adopted.Lock()
	defer adopted.Unlock()
	if adopted.set != nil {
		return checkSame(adopted.set, &set)
	}
	// A program that uses the defaults finds the libraries' globals untouched.
	if set != features.Defaults(features.Newest) {
		if err := configureLibraries(&set); err != nil {
			return fmt.Errorf("setting up Kubernetes' libraries for %s: %w", set.Version(), err)
		}
		features.Use(set)
	}
	adopted.set = &set
	return nil
}

func checkSame(have, want *features.Set) error {
	const advice = "the version and the feature gates are the whole process's, so give every cluster the same, or use another process"
	if have.Version() != want.Version() {
		return fmt.Errorf("cannot serve Kubernetes %s, as this process has started a cluster of %s: %s", want.Version(), have.Version(), advice)
	}
	for gate := range features.Gates() {
		if on := want.Enabled(gate); on != have.Enabled(gate) {
			return fmt.Errorf("cannot run with %s=%t, as this process has started a cluster with %[1]s=%[3]t: %s", gate, on, !on, advice)
		}
	}
	return nil
}

// configureLibraries sets the emulated version, which also selects the CEL environment, and the gates that k8s.io/apiserver reads.
func configureLibraries(set *features.Set) error {
	minor := set.Version()
	emulated := version.MajorMinor(1, uint(minor))
	effective := servercompatibility.DefaultComponentGlobalsRegistry.EffectiveVersionFor(compatibility.DefaultKubeComponent).(compatibility.MutableEffectiveVersion)
	effective.SetEmulationVersion(emulated)
	effective.SetMinCompatibilityVersion(emulated.SubtractMinor(1))

	gates := feature.DefaultMutableFeatureGate
	if err := gates.(featuregate.MutableVersionedFeatureGateWithLogger).SetEmulationVersionWithLogger(logr.Discard(), emulated); err != nil {
		return err
	}
	specs, switched := gates.GetAll(), map[string]bool{}
	for gate := range features.Gates() {
		spec, known := specs[featuregate.Feature(gate.String())]
		if on := set.Enabled(gate); known && !spec.LockToDefault && on != gate.In(minor).Default() {
			switched[gate.String()] = on
		}
	}
	return gates.(featuregate.MutableFeatureGateWithLogger).SetFromMapWithLogger(logr.Discard(), switched)
}
