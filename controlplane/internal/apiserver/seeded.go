package apiserver

import (
	"context"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/storagebackend/factory"
	"k8s.io/client-go/tools/cache"

	"github.com/minicp-dev/minicp/controlplane/internal/inmemory"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/internal/requestcount"
	"github.com/minicp-dev/minicp/internal/seed"
)

// betweenTurns serves a seeded cluster's writes from outside between the turns of its built-in components.
func (s *Server) betweenTurns(next http.Handler, isLongRunning request.LongRunningRequestCheck) http.Handler {
	if s.options.Env.Turns == nil {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		info, _ := request.RequestInfoFrom(r.Context())
		if _, builtIn := inmemory.UserFrom(r.Context()); builtIn || info == nil || !waitsForTurns(info) || isLongRunning(r, info) {
			next.ServeHTTP(w, r)
			return
		}
		s.options.Env.Turns.Write(r.Context(), func() { next.ServeHTTP(w, r) })
	})
}

// waitsForTurns leaves out what decides nothing, such as the renewal of a leader's lease, and the bindings that an
// extender sends during the scheduler's turn.
func waitsForTurns(info *request.RequestInfo) bool {
	switch info.APIGroup {
	case "authentication.k8s.io", "authorization.k8s.io", "coordination.k8s.io":
		return false
	}
	return info.IsResourceRequest && requestcount.IsWrite(info.Verb) && info.Resource != "events" && info.Subresource != "binding"
}

// seededNames generates the names of custom resources, for which the library's registry has no hook.
type seededNames struct {
	namingAdmission
	seed *seed.Source
}

func (n seededNames) Admit(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	err := n.namingAdmission.Admit(ctx, a, o)
	if obj, ok := a.GetObject().(metav1.Object); ok && err == nil && obj.GetName() == "" && obj.GetGenerateName() != "" {
		obj.SetName(registry.GenerateName(n.seed, a.GetKind().Kind, obj.GetGenerateName()))
	}
	return err
}

// withSeededUIDs does the same for their UIDs.
func withSeededUIDs(options generic.RESTOptions, source *seed.Source) generic.RESTOptions {
	if source == nil {
		return options
	}
	open := options.Decorator
	options.Decorator = func(config *storagebackend.ConfigForResource, prefix string, key func(runtime.Object) (string, error),
		newObject, newList func() runtime.Object, attributes storage.AttrFunc, triggers storage.IndexerFuncs, indexers *cache.Indexers,
	) (storage.Interface, factory.DestroyFunc, error) {
		store, destroy, err := open(config, prefix, key, newObject, newList, attributes, triggers, indexers)
		return seededUIDs{store, config.GroupResource, source}, destroy, err
	}
	return options
}

type seededUIDs struct {
	storage.Interface
	resource schema.GroupResource
	seed     *seed.Source
}

func (s seededUIDs) setUID(obj runtime.Object) {
	meta := obj.(metav1.Object)
	meta.SetUID(s.seed.UID(s.resource.String(), meta.GetNamespace(), meta.GetName()))
}

func (s seededUIDs) Create(ctx context.Context, key string, obj, out runtime.Object, ttl uint64) error {
	s.setUID(obj)
	return s.Interface.Create(ctx, key, obj, out, ttl)
}

func (s seededUIDs) GuaranteedUpdate(ctx context.Context, key string, out runtime.Object, ignoreNotFound bool,
	preconditions *storage.Preconditions, update storage.UpdateFunc, suggestion runtime.Object,
) error {
	return s.Interface.GuaranteedUpdate(ctx, key, out, ignoreNotFound, preconditions, func(old runtime.Object, response storage.ResponseMeta) (runtime.Object, *uint64, error) {
		obj, ttl, err := update(old, response)
		if err == nil && response.ResourceVersion == 0 {
			s.setUID(obj)
		}
		return obj, ttl, err
	}, suggestion)
}
