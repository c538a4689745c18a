package apiserver

import (
	"maps"
	"net/http"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/minicp-dev/minicp/controlplane/internal/inmemory"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/internal/features"
)

// A resource that the version, a gate or the runtime config switches off is hidden: clients find no trace of it.
// Its store stays open, so its objects are kept, and built-in components can use it as ever.

// Serves tells whether clients can use a built-in resource.
func (s *Server) Serves(resource schema.GroupVersionResource) bool { return !s.hidden[resource] }

// hide fills in s.hidden, and returns the storage that is left for clients.
func (s *Server) hide(declarations []registry.Declaration) registry.Served {
	config, set := s.options.RuntimeConfig, features.Current()
	s.hidden = map[schema.GroupVersionResource]bool{crdResource: !config.enables(crdResource), apiServiceResource: !config.enables(apiServiceResource)}
	declared := make(map[schema.GroupVersionResource]registry.Declaration, len(declarations))
	for _, declaration := range declarations {
		resource := declaration.Resource()
		if _, extended := declared[resource]; !extended {
			declared[resource] = declaration
		}
		if !needsOf(declaration, "").MetBy(set) || !config.enables(resource) {
			s.hidden[resource] = true
		}
	}
	public := registry.Served{}
	for version, storages := range s.served {
		public[version] = maps.Clone(storages)
		maps.DeleteFunc(public[version], func(name string, _ rest.Storage) bool {
			plural, subresource, _ := strings.Cut(name, "/")
			resource := version.WithResource(plural)
			return s.hidden[resource] || !needsOf(declared[resource], subresource).MetBy(set)
		})
	}
	return public
}

// addHiddenRoutes takes all the storage of a group version.
func (s *Server) addHiddenRoutes(group endpoints.APIGroupVersion, all map[string]rest.Storage) {
	group.Storage = map[string]rest.Storage{}
	for name, storage := range all {
		if plural, _, _ := strings.Cut(name, "/"); s.hidden[group.GroupVersion.WithResource(plural)] {
			group.Storage[name] = storage
		}
	}
	s.hiddenRoutes.add(&group)
}

// serveHidden lets built-in components reach the hidden resources.
func (s *Server) serveHidden(next http.Handler) http.Handler {
	hidden := s.hiddenRoutes.serve(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, builtIn := inmemory.UserFrom(r.Context()); builtIn {
			hidden.ServeHTTP(w, r)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

// idleAdmission names the plugins whose configuration is hidden. What is stored of it must have no effect.
func (s *Server) idleAdmission() (names []string) {
	for name, resource := range map[string]string{
		"MutatingAdmissionPolicy": "mutatingadmissionpolicies", "MutatingAdmissionWebhook": "mutatingwebhookconfigurations",
		"ValidatingAdmissionPolicy": "validatingadmissionpolicies", "ValidatingAdmissionWebhook": "validatingwebhookconfigurations",
	} {
		if !s.Serves(admissionv1.SchemeGroupVersion.WithResource(resource)) {
			names = append(names, name)
		}
	}
	return names
}
