package apiserver

import (
	"runtime"
	"strconv"

	"k8s.io/apimachinery/pkg/version"
	"k8s.io/component-base/compatibility"

	"github.com/minicp-dev/minicp/internal/features"
)

// GitVersion is the release whose API is served. It has build metadata
// rather than a suffix, which Helm would take for a pre-release.
func GitVersion() string { return "v" + features.Version().Release().String() + "+minicp" }

// servedVersion reports the chosen version as the binary's own, since clients such as Helm ignore the emulated one.
type servedVersion struct{ compatibility.EffectiveVersion }

func effectiveVersion() compatibility.EffectiveVersion {
	return servedVersion{compatibility.NewEffectiveVersionFromString(features.Version().Release().String(), "", "")}
}

func (servedVersion) Info() *version.Info {
	minor := int(features.Version())
	return &version.Info{
		Major: "1", Minor: strconv.Itoa(minor), EmulationMajor: "1", EmulationMinor: strconv.Itoa(minor),
		MinCompatibilityMajor: "1", MinCompatibilityMinor: strconv.Itoa(minor - 1),
		GitVersion: GitVersion(), GoVersion: runtime.Version(), Compiler: runtime.Compiler, Platform: runtime.GOOS + "/" + runtime.GOARCH,
	}
}
