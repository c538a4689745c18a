package apiserver

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/emicklei/go-restful/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints"
	genericdiscovery "k8s.io/apiserver/pkg/endpoints/discovery"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	genericapiserver "k8s.io/apiserver/pkg/server"

	"github.com/minicp-dev/minicp/internal/features"
)

// resourceRoutes compiles the routes of a resource when it gets its first request. Compiling them
// all would be the slowest step of a start, and two fifths of an idle cluster's heap.
// A request is also matched against the routes of its own resource alone.
type resourceRoutes map[schema.GroupVersionResource]func() (*restful.Container, error)

func (routes resourceRoutes) add(group *endpoints.APIGroupVersion) {
	for name := range group.Storage {
		if !strings.Contains(name, "/") {
			routes[group.GroupVersion.WithResource(name)] = sync.OnceValues(func() (*restful.Container, error) { return compileResource(*group, name) })
		}
	}
}

func compileResource(group endpoints.APIGroupVersion, resource string) (*restful.Container, error) {
	group.Storage = maps.Clone(group.Storage)
	maps.DeleteFunc(group.Storage, func(name string, _ rest.Storage) bool {
		return name != resource && !strings.HasPrefix(name, resource+"/")
	})
	return compile(&group)
}

func compile(group *endpoints.APIGroupVersion) (*restful.Container, error) {
	// This container answers a wrong method or media type as the server's own does.
	container := genericapiserver.NewAPIServerHandler("minicp", codecs(), func(handler http.Handler) http.Handler { return handler }, nil).GoRestfulContainer
	if _, _, err := group.InstallREST(container); err != nil {
		return nil, fmt.Errorf("installing %s: %w", group.GroupVersion, err)
	}
	return container, nil
}

// serve passes to next what is not a request for one of the resources.
func (routes resourceRoutes) serve(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		info, _ := request.RequestInfoFrom(r.Context())
		compiled := routes[schema.GroupVersionResource{Group: info.APIGroup, Version: info.APIVersion, Resource: info.Resource}]
		if compiled == nil || (info.APIPrefix == "api") != (info.APIGroup == "") {
			next.ServeHTTP(w, r)
		} else if container, err := compiled(); err != nil {
			reject(w, r, err)
		} else {
			container.Dispatch(w, r)
		}
	})
}

// describe returns the discovery entries that compiling a group version would, and registers its kinds as that would.
func describe(group *endpoints.APIGroupVersion) (resources []metav1.APIResource, _ error) {
	for _, name := range slices.Sorted(maps.Keys(group.Storage)) {
		storage := group.Storage[name]
		kind, err := endpoints.GetResourceKind(group.GroupVersion, storage, group.Typer)
		if err != nil {
			return nil, err
		}
		plural, subresource, _ := strings.Cut(name, "/")
		group.EquivalentResourceRegistry.RegisterKindFor(group.GroupVersion.WithResource(plural), subresource, kind)
		resource := metav1.APIResource{Name: name, Kind: kind.Kind, Namespaced: group.Storage[plural].(rest.Scoper).NamespaceScoped(), Verbs: verbsOf(storage)}
		if provider, ok := storage.(rest.KindProvider); ok {
			resource.Kind = provider.Kind()
		}
		if implements[rest.GroupVersionKindProvider](storage) {
			resource.Group, resource.Version, resource.Kind = kind.Group, kind.Version, kind.Kind
		}
		if provider, ok := storage.(rest.ShortNamesProvider); ok {
			resource.ShortNames = provider.ShortNames()
		}
		if provider, ok := storage.(rest.CategoriesProvider); ok {
			resource.Categories = provider.Categories()
		}
		if subresource == "" {
			resource.SingularName = storage.(rest.SingularNameProvider).GetSingularName()
		}
		if resource.StorageVersionHash, err = storageVersionHash(storage, group.Typer); err != nil {
			return nil, err
		}
		resources = append(resources, resource)
	}
	return resources, nil
}

func storageVersionHash(storage rest.Storage, typer runtime.ObjectTyper) (string, error) {
	provider, ok := storage.(rest.StorageVersionProvider)
	if !ok || provider.StorageVersion() == nil || !features.Enabled(features.StorageVersionHash) {
		return "", nil
	}
	kinds, _, err := typer.ObjectKinds(storage.New())
	stored, _ := provider.StorageVersion().KindForGroupVersionKinds(kinds)
	return genericdiscovery.StorageVersionHash(stored.Group, stored.Version, stored.Kind), err
}

var verbOfMethod = map[string]string{
	http.MethodGet: "get", http.MethodPost: "create", http.MethodPut: "update", http.MethodPatch: "patch", http.MethodDelete: "delete",
}

func verbsOf(storage rest.Storage) []string {
	has := map[string]bool{
		"create":           implements[rest.Creater](storage) || implements[rest.NamedCreater](storage), //nolint:misspell // the library's name
		"delete":           implements[rest.GracefulDeleter](storage),
		"deletecollection": implements[rest.CollectionDeleter](storage),
		"get":              implements[rest.Getter](storage) || implements[rest.GetterWithOptions](storage),
		"list":             implements[rest.Lister](storage),
		"patch":            implements[rest.Patcher](storage),
		"update":           implements[rest.Updater](storage),
		"watch":            implements[rest.Watcher](storage),
	}
	if connecter, ok := storage.(rest.Connecter); ok {
		for _, method := range connecter.ConnectMethods() {
			has[verbOfMethod[method]] = true
		}
	}
	verbs := slices.Sorted(maps.Keys(has))
	return slices.DeleteFunc(verbs, func(verb string) bool { return verb == "" || !has[verb] })
}

func implements[T any](storage rest.Storage) bool {
	_, ok := storage.(T)
	return ok
}
