package apiserver

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints"
	genericdiscovery "k8s.io/apiserver/pkg/endpoints/discovery"
	"k8s.io/apiserver/pkg/endpoints/discovery/aggregated"
)

// The priorities that Kubernetes gives to the groups and versions of CRDs.
const crdGroupPriority, crdVersionPriority = 1000, 100

// publish brings the discovery of a group up to date with its CRDs.
func (c *crdServer) publish(group string) {
	// A lister does not fail.
	crds, _ := c.lister.List(labels.Everything())
	crds = slices.DeleteFunc(crds, func(crd *apiextensionsv1.CustomResourceDefinition) bool {
		return crd.Spec.Group != group || !apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established)
	})
	slices.SortFunc(crds, func(a, b *apiextensionsv1.CustomResourceDefinition) int {
		return cmp.Compare(a.Spec.Names.Plural, b.Spec.Names.Plural)
	})
	versions := map[string][]metav1.APIResource{}
	for _, crd := range crds {
		for _, version := range crd.Spec.Versions {
			if version.Served {
				versions[version.Name] = append(versions[version.Name], describeCustom(crd, version.Subresources)...)
			}
		}
	}

	c.mu.Lock()
	before := c.listed[group]
	if c.listed[group] = versions; len(versions) == 0 {
		delete(c.listed, group)
	}
	c.mu.Unlock()

	document := c.server.discovery.WithSource(aggregated.CRDSource)
	for version, listed := range versions {
		key := metav1.GroupVersion{Group: group, Version: version}
		document.AddGroupVersion(group, aggregatedEntry(key, listed))
		document.SetGroupVersionPriority(key, crdGroupPriority, crdVersionPriority)
	}
	for version := range before {
		if versions[version] == nil {
			document.RemoveGroupVersion(metav1.GroupVersion{Group: group, Version: version})
		}
	}
}

// describeCustom returns the discovery entries of one version of a custom resource.
func describeCustom(crd *apiextensionsv1.CustomResourceDefinition, subresources *apiextensionsv1.CustomResourceSubresources) []metav1.APIResource {
	names, namespaced := crd.Status.AcceptedNames, crd.Spec.Scope == apiextensionsv1.NamespaceScoped
	resource := metav1.APIResource{
		Name: names.Plural, SingularName: names.Singular, ShortNames: names.ShortNames, Categories: names.Categories, Kind: names.Kind, Namespaced: namespaced,
		Verbs: []string{"delete", "deletecollection", "get", "list", "patch", "create", "update", "watch"},
	}
	if apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Terminating) {
		resource.Verbs = []string{"delete", "deletecollection", "get", "list", "watch"}
	}
	for _, version := range crd.Spec.Versions {
		if version.Storage && version.Served {
			resource.StorageVersionHash = genericdiscovery.StorageVersionHash(crd.Spec.Group, version.Name, crd.Spec.Names.Kind)
		}
	}
	listed, verbs := []metav1.APIResource{resource}, []string{"get", "patch", "update"}
	if subresources != nil && subresources.Status != nil {
		listed = append(listed, metav1.APIResource{Name: names.Plural + "/status", Kind: names.Kind, Namespaced: namespaced, Verbs: verbs})
	}
	if subresources != nil && subresources.Scale != nil {
		listed = append(listed, metav1.APIResource{Name: names.Plural + "/scale", Group: "autoscaling", Version: "v1", Kind: "Scale", Namespaced: namespaced, Verbs: verbs})
	}
	return listed
}

// aggregatedEntry converts the entries of a version. Unlike those of built-in resources, each kind has its group and version.
func aggregatedEntry(key metav1.GroupVersion, listed []metav1.APIResource) apidiscoveryv2.APIVersionDiscovery {
	listed = slices.Clone(listed)
	for i := range listed {
		if listed[i].Version == "" {
			listed[i].Group, listed[i].Version = key.Group, key.Version
		}
	}
	// This fails only for a subresource whose scope is not its resource's.
	resources, _ := endpoints.ConvertGroupVersionIntoToDiscovery(listed)
	return apidiscoveryv2.APIVersionDiscovery{Version: key.Version, Resources: resources, Freshness: apidiscoveryv2.DiscoveryFreshnessCurrent}
}

// serveDiscovery answers /apis/GROUP and /apis/GROUP/VERSION, if CRDs define them.
func (c *crdServer) serveDiscovery(w http.ResponseWriter, r *http.Request) {
	name, version, _ := strings.Cut(strings.Trim(strings.TrimPrefix(r.URL.Path, "/apis/"), "/"), "/")
	c.mu.Lock()
	versions := c.listed[name]
	c.mu.Unlock()
	if listed := versions[version]; listed != nil {
		lister := genericdiscovery.APIResourceListerFunc(func() []metav1.APIResource { return listed })
		genericdiscovery.NewAPIVersionHandler(codecs(), schema.GroupVersion{Group: name, Version: version}, lister).ServeHTTP(w, r)
	} else if group, found := c.server.discovery.group(name); found && versions != nil && version == "" {
		genericdiscovery.NewAPIGroupHandler(codecs(), group).ServeHTTP(w, r)
	} else {
		c.server.serveUnknown(w, r)
	}
}
