package apiserver

import (
	"runtime"

	"k8s.io/apimachinery/pkg/version"
	"k8s.io/component-base/compatibility"
)

// KubernetesVersion is the release whose API is served. It has build metadata
// rather than a suffix, which Helm would take for a pre-release.
const KubernetesVersion = "v1.37.2+minicp"

type servedVersion struct{ compatibility.EffectiveVersion }

func effectiveVersion() compatibility.EffectiveVersion {
	return servedVersion{compatibility.NewEffectiveVersionFromString("1.37.2", "", "")}
}

func (servedVersion) Info() *version.Info {
	return &version.Info{
		Major: "1", Minor: "37", EmulationMajor: "1", EmulationMinor: "37", MinCompatibilityMajor: "1", MinCompatibilityMinor: "36",
		GitVersion: KubernetesVersion, GoVersion: runtime.Version(), Compiler: runtime.Compiler, Platform: runtime.GOOS + "/" + runtime.GOARCH,
	}
}
