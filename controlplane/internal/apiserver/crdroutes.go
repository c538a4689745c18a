package apiserver

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/endpoints"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/minicp-dev/minicp/controlplane/internal/crdschema"
	"github.com/minicp-dev/minicp/controlplane/internal/inmemory"
	"github.com/minicp-dev/minicp/controlplane/internal/process"
)

// crdControllersAgent is the user agent of the library's controllers. The part before the slash names their field manager.
const crdControllersAgent = "kube-apiserver/apiextensions"

// crdSchemas is shared by all clusters of a process.
var crdSchemas = crdschema.NewTable()

// install serves CRDs. The library's controllers have routes of their own, which leave the schemas packed.
func (c *crdServer) install() error {
	groupOf := func(packed bool) *endpoints.APIGroupVersion {
		group := c.server.groupVersion(apiextensionsv1.SchemeGroupVersion, c.storages, crdSchemas.Scheme(), codecs())
		group.Serializer, group.TypeConverter = crdSchemas.Codecs(packed), crdSchemas.TypeConverter(models)
		return group
	}
	c.controllerRoutes.add(groupOf(true))
	if c.server.hidden[crdResource] {
		c.server.hiddenRoutes.add(groupOf(false))
		return nil
	}
	return c.server.installVersion(groupOf(false))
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
