package cptest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/cptest"
)

// installLargeCRDs applies ten CRDs of about 400 KB each, shaped like those that embed a pod template.
func installLargeCRDs(cp *cptest.Cluster) {
	var leaves, groups []string
	for i := range 40 {
		leaves = append(leaves, fmt.Sprintf(`"field%d": {"type": "string", "description": %q}`, i, strings.Repeat("Some words. ", 17)))
	}
	for i := range 40 {
		groups = append(groups, fmt.Sprintf(`"group%d": {"type": "object", "properties": {%s}}`, i, strings.Join(leaves, ",")))
	}
	for i := range 10 {
		cp.ApplyYAML(fmt.Sprintf(`{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "large%[1]ds.example.com"},
			"spec": {"group": "example.com", "scope": "Namespaced", "names": {"plural": "large%[1]ds", "kind": "Large%[1]d"},
			"versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object", "properties": {%s}}}}]}}`,
			i, strings.Join(groups, ",")))
	}
}

// BenchmarkLargeCRDs times a cluster from its start to its end, with one custom resource created.
func BenchmarkLargeCRDs(b *testing.B) {
	template := cptest.NewTemplate(controlplane.Config{}, installLargeCRDs)
	for _, way := range []struct {
		name  string
		start func(testing.TB) *cptest.Cluster
	}{
		{"template", template.Start},
		{"apply", func(t testing.TB) *cptest.Cluster {
			cp := cptest.Start(t, controlplane.Config{})
			installLargeCRDs(cp)
			return cp
		}},
	} {
		b.Run(way.name, func(b *testing.B) {
			once := func() {
				t := &scoped{TB: b}
				defer t.end()
				way.start(t).ApplyYAML(`{apiVersion: example.com/v1, kind: Large0, metadata: {name: a}}`)
			}
			once()
			for b.Loop() {
				once()
			}
		})
	}
}

// scoped runs its cleanups when it is told to.
type scoped struct {
	testing.TB
	cleanups []func()
}

func (s *scoped) Cleanup(f func()) { s.cleanups = append([]func(){f}, s.cleanups...) }

func (s *scoped) end() {
	for _, f := range s.cleanups {
		f()
	}
}
