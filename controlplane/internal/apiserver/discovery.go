package apiserver

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"sync"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/apiserver/pkg/endpoints/discovery/aggregated"
	"k8s.io/apiserver/pkg/endpoints/handlers/negotiation"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"

	"github.com/minicp-dev/minicp/controlplane/internal/aggregate"
)

// topPriority is that of the first built-in group. Clients resolve a bare resource name by priority.
const topPriority = 18000

// discovery is the aggregated discovery document. It also indexes its entries,
// for the unaggregated /apis list and for requests that wait for a CRD to be served.
type discovery struct {
	aggregated.ResourceManager
	source aggregated.Source
	*listing
}

type listing struct {
	core apidiscoveryv2.APIVersionDiscovery

	mu         sync.Mutex
	versions   map[schema.GroupVersion]indexEntry
	priorities map[string]int
	changed    broadcast
	// onLocal is called for each change to a built-in or CRD-defined API.
	onLocal func(schema.GroupVersion)
}

type indexEntry struct {
	source aggregated.Source
	apidiscoveryv2.APIVersionDiscovery
}

func newDiscovery() *discovery {
	return &discovery{aggregated.NewResourceManager("apis"), aggregated.BuiltinSource, &listing{
		versions: map[schema.GroupVersion]indexEntry{}, priorities: map[string]int{}, onLocal: func(schema.GroupVersion) {},
	}}
}

func (d *discovery) WithSource(source aggregated.Source) aggregated.ResourceManager {
	return &discovery{d.ResourceManager.WithSource(source), source, d.listing}
}

func (d *discovery) AddGroupVersion(group string, entry apidiscoveryv2.APIVersionDiscovery) {
	d.ResourceManager.AddGroupVersion(group, entry)
	d.mu.Lock()
	defer d.mu.Unlock()
	defer d.changed.notify()
	key := schema.GroupVersion{Group: group, Version: entry.Version}
	if other, taken := d.versions[key]; !taken || other.source == aggregated.AggregatorSource || other.source == d.source {
		d.versions[key] = indexEntry{d.source, entry}
		d.notifyLocal(key)
	}
	if d.source != aggregated.BuiltinSource {
		return
	}
	if d.priorities[group] == 0 {
		d.priorities[group] = topPriority - 100*len(d.priorities)
		if group == apiextensionsv1.GroupName {
			// This group is installed first, but must not get the highest priority.
			d.priorities[group] = topPriority / 2
		}
	}
	d.ResourceManager.SetGroupVersionPriority(metav1.GroupVersion(key), d.priorities[group], 15)
}

func (d *discovery) RemoveGroupVersion(gone metav1.GroupVersion) {
	d.ResourceManager.RemoveGroupVersion(gone)
	d.mu.Lock()
	defer d.mu.Unlock()
	defer d.changed.notify()
	key := schema.GroupVersion(gone)
	if entry, listed := d.versions[key]; listed && entry.source == d.source {
		delete(d.versions, key)
		d.notifyLocal(key)
	}
}

func (d *discovery) notifyLocal(key schema.GroupVersion) {
	if d.source != aggregated.AggregatorSource {
		d.onLocal(key)
	}
}

// subscribe reports the local APIs that there are, and then each change to one.
func (l *listing) subscribe(onLocal func(schema.GroupVersion)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.onLocal = onLocal
	for key := range l.versions {
		onLocal(key)
	}
}

func (l *listing) local(key schema.GroupVersion) (aggregate.Local, bool) {
	if key.Group == "" {
		return aggregate.Local{BuiltIn: true, Priority: topPriority}, key.Version == l.core.Version
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	entry, served := l.versions[key]
	return aggregate.Local{BuiltIn: entry.source == aggregated.BuiltinSource, Priority: l.priorities[key.Group]},
		served && entry.source != aggregated.AggregatorSource
}

func (l *listing) resources(key schema.GroupVersion) []apidiscoveryv2.APIResourceDiscovery {
	if key.Group == "" && key.Version == l.core.Version {
		return l.core.Resources
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.versions[key].Resources
}

func (l *listing) groups() (groups []metav1.APIGroup) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, key := range slices.SortedFunc(maps.Keys(l.versions), func(a, b schema.GroupVersion) int {
		return cmp.Or(cmp.Compare(l.priorities[b.Group], l.priorities[a.Group]), cmp.Compare(a.Group, b.Group),
			version.CompareKubeAwareVersionStrings(b.Version, a.Version))
	}) {
		entry := metav1.GroupVersionForDiscovery{GroupVersion: key.String(), Version: key.Version}
		if len(groups) == 0 || groups[len(groups)-1].Name != key.Group {
			groups = append(groups, metav1.APIGroup{Name: key.Group, PreferredVersion: entry})
		}
		last := &groups[len(groups)-1]
		last.Versions = append(last.Versions, entry)
	}
	return groups
}

func (l *listing) group(name string) (metav1.APIGroup, bool) {
	groups := l.groups()
	if i := slices.IndexFunc(groups, func(group metav1.APIGroup) bool { return group.Name == name }); i >= 0 {
		return groups[i], true
	}
	return metav1.APIGroup{}, false
}

func (l *listing) groupList() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		responsewriters.WriteObjectNegotiated(codecs(), negotiation.DefaultEndpointRestrictions, schema.GroupVersion{},
			w, r, http.StatusOK, &metav1.APIGroupList{Groups: l.groups()}, false)
	})
}

// mapper implements the two look-ups that admission policies need: RESTMapping and KindsFor.
func (l *listing) mapper() meta.RESTMapper { return kindMapper{meta.MultiRESTMapper{}, l} }

type kindMapper struct {
	meta.RESTMapper
	listing *listing
}

func (m kindMapper) RESTMapping(kind schema.GroupKind, versions ...string) (*meta.RESTMapping, error) {
	for _, version := range versions {
		key := kind.WithVersion(version).GroupVersion()
		for _, resource := range m.listing.resources(key) {
			if resource.ResponseKind == nil || resource.ResponseKind.Kind != kind.Kind {
				continue
			}
			mapping := &meta.RESTMapping{Resource: key.WithResource(resource.Resource), GroupVersionKind: key.WithKind(kind.Kind), Scope: meta.RESTScopeRoot}
			if resource.Scope == apidiscoveryv2.ScopeNamespace {
				mapping.Scope = meta.RESTScopeNamespace
			}
			return mapping, nil
		}
	}
	return nil, &meta.NoKindMatchError{GroupKind: kind, SearchedVersions: versions}
}

func (m kindMapper) KindsFor(wanted schema.GroupVersionResource) ([]schema.GroupVersionKind, error) {
	for _, resource := range m.listing.resources(wanted.GroupVersion()) {
		if resource.Resource == wanted.Resource && resource.ResponseKind != nil {
			return []schema.GroupVersionKind{wanted.GroupVersion().WithKind(resource.ResponseKind.Kind)}, nil
		}
	}
	return nil, &meta.NoResourceMatchError{PartialResource: wanted}
}

// broadcast wakes every goroutine that waits for the next change.
type broadcast struct {
	mu   sync.Mutex
	next chan struct{}
}

func (b *broadcast) wait() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next == nil {
		b.next = make(chan struct{})
	}
	return b.next
}

func (b *broadcast) notify() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next != nil {
		close(b.next)
		b.next = nil
	}
}
