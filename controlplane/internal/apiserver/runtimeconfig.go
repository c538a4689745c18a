package apiserver

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	metricsv1 "k8s.io/metrics/pkg/apis/metrics/v1"

	"github.com/minicp-dev/minicp/controlplane/control"
	"github.com/minicp-dev/minicp/controlplane/internal/auth"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/suggest"
)

// RuntimeConfig switches APIs on and off, with the keys of kube-apiserver's --runtime-config: api/all, api/ga,
// GROUP/VERSION and GROUP/VERSION/RESOURCE. The core group's are v1 and v1/RESOURCE. The most specific key wins.
type RuntimeConfig map[string]bool

var (
	crdResource        = apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")
	apiServiceResource = apiregistrationv1.SchemeGroupVersion.WithResource("apiservices")

	unstableKey = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^api/(alpha|beta)$|^[^/]+/v\d+(alpha|beta)\d+(/|$)`) })
)

// canonicalKey drops the prefixes that kube-apiserver accepts for the core group.
func canonicalKey(key string) string {
	for _, prefix := range []string{"api/", "/"} {
		if rest, found := strings.CutPrefix(key, prefix); found && (rest == "v1" || strings.HasPrefix(rest, "v1/")) {
			return rest
		}
	}
	return key
}

func (c RuntimeConfig) enables(resource schema.GroupVersionResource) bool {
	version := resource.GroupVersion().String()
	keys := []string{version + "/" + resource.Resource, version, "api/ga", "api/all"}
	// In Kubernetes other servers have these, so the wildcards do not cover them.
	if resource.Group == control.GroupVersion.Group || resource.Group == metricsv1.GroupName {
		keys = keys[:2]
	}
	for _, wanted := range keys {
		for key, on := range c {
			if canonicalKey(key) == wanted {
				return on
			}
		}
	}
	return true
}

func needsOf(declaration registry.Declaration, subresource string) registry.Needs {
	if versioned, ok := declaration.(registry.Versioned); ok {
		return versioned.NeedsOf(subresource)
	}
	return registry.Needs{}
}

// switchable returns the needs of the resources that each key stands for.
func switchable() map[string][]registry.Needs {
	byKey := map[string][]registry.Needs{}
	add := func(resource schema.GroupVersionResource, needs registry.Needs) {
		version := resource.GroupVersion().String()
		for _, key := range []string{version + "/" + resource.Resource, version, "api/ga", "api/all"} {
			byKey[key] = append(byKey[key], needs)
		}
	}
	add(crdResource, registry.Needs{})
	add(apiServiceResource, registry.Needs{})
	for _, declaration := range append(kinds.All(), auth.Declarations(nil, nil)...) {
		if resource := declaration.Resource(); resource.Group != control.GroupVersion.Group {
			add(resource, needsOf(declaration, ""))
		}
	}
	return byKey
}

// Check rejects keys that name nothing, or switch on what the version or its gates lack. The warnings name
// the APIs that Kubernetes would serve with these settings, and minicp does not.
func (c RuntimeConfig) Check(set *features.Set) (warnings []string, _ error) {
	if len(c) == 0 {
		return nil, nil
	}
	known := switchable()
	var unstable []string
	for _, key := range slices.Sorted(maps.Keys(c)) {
		needs, found := known[canonicalKey(key)]
		switch {
		case strings.HasPrefix(key, control.GroupVersion.Group+"/"):
			return nil, fmt.Errorf("the runtime config cannot switch %s: minicp's commands need that group", key)
		case !found && unstableKey().MatchString(key), key == "api/all":
			if c[key] {
				unstable = append(unstable, key)
			}
		case !found:
			return nil, fmt.Errorf("unknown API %q in the runtime config: did you mean %s?", key, suggest.Nearest(key, slices.Sorted(maps.Keys(known))))
		case !c[key] || slices.ContainsFunc(needs, func(n registry.Needs) bool { return n.MetBy(set) }):
		case set.Version() < needs[0].Since:
			return nil, fmt.Errorf("the runtime config cannot switch %s on: it came with Kubernetes %s, and this is %s", key, needs[0].Since, set.Version())
		default:
			warnings = append(warnings, fmt.Sprintf("%s stays off, as it needs the feature gates %v", key, needs[0].Gates))
		}
	}
	if len(unstable) > 0 {
		warnings = append(warnings, "minicp serves no alpha or beta API versions, though the runtime config asks for them: "+strings.Join(unstable, ", "))
	}
	return warnings, nil
}

// GatesWithoutAPI names the gates that are switched on, but whose resources the version has only in an alpha or beta API version.
func GatesWithoutAPI(set *features.Set) (names []string) {
	if *set == features.Defaults(set.Version()) {
		return nil
	}
	for _, declaration := range kinds.All() {
		needs := needsOf(declaration, "")
		for _, gate := range needs.Gates {
			if set.Version() < needs.Since && set.Enabled(gate) && !gate.In(set.Version()).Default() && !slices.Contains(names, gate.String()) {
				names = append(names, gate.String())
			}
		}
	}
	return names
}
