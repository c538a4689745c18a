package apiserver

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/storagebackend/factory"
	"k8s.io/client-go/tools/cache"

	"github.com/minicp-dev/minicp/controlplane/internal/crdschema"
	"github.com/minicp-dev/minicp/controlplane/internal/inmemory"
	"github.com/minicp-dev/minicp/controlplane/internal/process"
)

// crdControllersAgent is the user agent of the library's controllers. The part before the slash names their field manager.
const crdControllersAgent = "kube-apiserver/apiextensions"

// crdSchemas is shared by all clusters of a process.
var crdSchemas = crdschema.NewTable()

// openOnce lets a second registry use the store that the first has opened.
func openOnce(options generic.RESTOptions) generic.RESTOptions {
	var opened storage.Interface
	open := options.Decorator
	options.Decorator = func(config *storagebackend.ConfigForResource, prefix string, key func(runtime.Object) (string, error),
		newObject, newList func() runtime.Object, attributes storage.AttrFunc, triggers storage.IndexerFuncs, indexers *cache.Indexers,
	) (_ storage.Interface, destroy factory.DestroyFunc, err error) {
		if opened != nil {
			return opened, func() {}, nil
		}
		opened, destroy, err = open(config, prefix, key, newObject, newList, attributes, triggers, indexers)
		return opened, destroy, err
	}
	return options
}

// addRoutes serves CRDs with packed schemas, in front of the library's own routes, which know nothing of those.
func (c *crdServer) addRoutes() error {
	storages, err := crdSchemas.Storage(c.options)
	if err != nil {
		return err
	}
	for packed, routes := range map[bool]resourceRoutes{false: c.server.routes, true: c.controllerRoutes} {
		group := c.server.groupVersion(apiextensionsv1.SchemeGroupVersion, storages, crdSchemas.Scheme(), codecs())
		group.Serializer, group.TypeConverter = crdSchemas.Codecs(packed), crdSchemas.TypeConverter(models)
		routes.add(group)
	}
	return nil
}

// serve sends the library's controllers to their own routes, and takes the schemas out of
// an apply patch, which the library would parse twice as YAML.
func (c *crdServer) serve(next http.Handler) http.Handler {
	controllers := c.controllerRoutes.serve(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if info, _ := request.RequestInfoFrom(r.Context()); info.APIGroup != apiextensionsv1.GroupName || info.APIVersion != "v1" {
			next.ServeHTTP(w, r)
			return
		}
		if _, builtIn := inmemory.UserFrom(r.Context()); builtIn && r.UserAgent() == crdControllersAgent {
			controllers.ServeHTTP(w, r)
			return
		}
		// An audit log records the patch as the handler reads it.
		if strings.HasPrefix(r.Header.Get("Content-Type"), string(types.ApplyYAMLPatchType)) && c.server.options.Audit == nil {
			// A read error is ignored here, since the handler gets it again from the same body.
			body, _ := io.ReadAll(io.LimitReader(r.Body, process.MaxRequestBytes))
			if len(body) < process.MaxRequestBytes && bytes.HasPrefix(body, []byte(`{"`)) {
				short, release := crdSchemas.Lend(body)
				defer release()
				// In YAML, what looks like a schema may be part of a string.
				if json.Valid(short) {
					body = short
				}
			}
			r.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body), r.Body))
		}
		next.ServeHTTP(w, r)
	})
}
