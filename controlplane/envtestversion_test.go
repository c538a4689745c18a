package controlplane

import (
	"fmt"
	"maps"
	"strings"
	"testing"
)

func TestEnvtestWarnsOfVersionFlagsAndKeepsTheRest(t *testing.T) {
	t.Parallel()
	var (
		config   Config
		warnings strings.Builder
	)
	versionFlags{
		versions: []string{"kube=1.35", "1.20"},
		gates:    []string{"kube:EnvFiles=false", "NoSuchGate=true", "JobManagedBy=false", "ImageVolume=perhaps", "MemoryQoS=true"},
		apis:     []string{"batch/v1=false", "example.com/v1=true", "resource.k8s.io/v1beta1"},
	}.apply(&config, func(format string, args ...any) { fmt.Fprintf(&warnings, format+"\n", args...) })
	if config.KubernetesVersion != "1.35" || !maps.Equal(config.FeatureGates, map[string]bool{"EnvFiles": false, "MemoryQoS": true}) ||
		!maps.Equal(config.RuntimeConfig, map[string]bool{"batch/v1": false, "resource.k8s.io/v1beta1": true}) {
		t.Errorf("kept %s with %v and %v", config.KubernetesVersion, config.FeatureGates, config.RuntimeConfig)
	}
	for _, name := range []string{"1.20", "NoSuchGate", "JobManagedBy is locked", "ImageVolume=perhaps", "MemoryQoS", "example.com/v1", "resource.k8s.io/v1beta1"} {
		if !strings.Contains(warnings.String(), name) {
			t.Errorf("no warning names %s:\n%s", name, &warnings)
		}
	}
}
