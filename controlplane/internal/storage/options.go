package storage

import (
	"context"
	"fmt"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/etcd3"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/storagebackend/factory"
	"k8s.io/apiserver/pkg/storage/value/encrypt/identity"
	"k8s.io/client-go/tools/cache"

	"github.com/minicp-dev/minicp/controlplane/internal/storage/delta"
	"github.com/minicp-dev/minicp/internal/kube"
)

// deleteCollectionWorkers is how many deletions of one request share a commit.
const deleteCollectionWorkers = 16

// BuiltIn describes a resource that the server stores from the start.
type BuiltIn struct {
	kube.Resource
	// Codec encodes for etcd, and decodes to the type that the registry holds.
	Codec runtime.Codec
	// AfterWrite, if set, runs before a write is answered.
	AfterWrite func(ctx context.Context, result runtime.Object)
}

// Options returns what a registry needs to store a built-in resource. Opening the
// store loads the resource into its cache.
func (h *Hub) Options(resource BuiltIn) generic.RESTOptions {
	options := h.options(resource.GroupResource(), resource.Codec, resource.AfterWrite, func(newFunc func() runtime.Object, indexed storage.IndexerFuncs) (*resourceCache, error) {
		rc := &resourceCache{resource: resource.Resource, decode: decodeWith(resource.Codec, newFunc)}
		if codec, ok := resource.Codec.(untyped); ok && codec.plainProtobuf {
			rc.plainProtobuf, rc.bySize = true, map[int]delta.Base{}
		}
		// A registry declares at most one.
		for field, valueOf := range indexed {
			rc.indexedField, rc.fieldOf = field, valueOf
		}
		return rc, h.addCache(rc, h.dispatched)
	})
	options.StorageConfig.EncodeVersioner = resource.GroupVersion()
	return options
}

// CustomOptions returns what the CRD server needs to store one version of a custom resource.
func (h *Hub) CustomOptions(resource schema.GroupResource, codec runtime.Codec) generic.RESTOptions {
	return h.options(resource, codec, nil, func(func() runtime.Object, storage.IndexerFuncs) (*resourceCache, error) {
		if rc := h.cacheOf(resource); rc != nil && rc.custom {
			return rc, nil
		}
		return nil, apierrors.NewNotFound(resource, "")
	})
}

func (h *Hub) options(resource schema.GroupResource, codec runtime.Codec, afterWrite func(context.Context, runtime.Object),
	openCache func(newFunc func() runtime.Object, indexed storage.IndexerFuncs) (*resourceCache, error),
) generic.RESTOptions {
	decorate := func(config *storagebackend.ConfigForResource, prefix string, _ func(runtime.Object) (string, error),
		newFunc, newListFunc func() runtime.Object, _ storage.AttrFunc, indexed storage.IndexerFuncs, _ *cache.Indexers,
	) (storage.Interface, factory.DestroyFunc, error) {
		// The lock also waits out the dispatch of a CRD's change, which creates the cache of its resource.
		h.dispatch.Lock()
		defer h.dispatch.Unlock()
		rc, err := openCache(newFunc, indexed)
		if err != nil {
			return nil, nil, err
		}
		s := &store{
			hub: h, cache: rc, prefix: prefix, codec: config.Codec, newObject: newFunc,
			afterWrite: afterWrite, shared: &sharedObjects{}, conversionWebhook: rc.conversionWebhook,
		}
		versioner := storage.APIObjectVersioner{}
		s.Interface, err = etcd3.New(h.client, &h.history, config.Codec, newFunc, newListFunc, Root, prefix, resource,
			identity.NewEncryptCheckTransformer(), etcd3.NewDefaultLeaseManagerConfig(), sharingDecoder{etcd3.NewDefaultDecoder(config.Codec, versioner), s}, versioner)
		if err != nil {
			return nil, nil, err
		}
		var destroy context.CancelFunc
		s.ctx, destroy = context.WithCancel(h.ctx)
		if s.conversionWebhook {
			// Close does not wait for this, as nothing can cancel the library's call of a webhook.
			go s.convertAhead()
		}
		return s, factory.DestroyFunc(destroy), nil
	}
	return generic.RESTOptions{
		StorageConfig:           &storagebackend.ConfigForResource{GroupResource: resource, Config: storagebackend.Config{Codec: codec}},
		Decorator:               decorate,
		ResourcePrefix:          resourcePrefix(resource),
		EnableGarbageCollection: true,
		DeleteCollectionWorkers: deleteCollectionWorkers,
	}
}

func decodeWith(codec runtime.Codec, newObject func() runtime.Object) func([]byte) (kube.Object, error) {
	return func(data []byte) (kube.Object, error) {
		into := newObject()
		obj, _, err := codec.Decode(data, nil, into)
		if err != nil {
			return nil, err
		}
		if reflect.TypeOf(obj) != reflect.TypeOf(into) {
			return nil, fmt.Errorf("it is a %T, not a %T", obj, into)
		}
		// Decoding into a given object leaves its type set, which would defeat the detection of no-op writes.
		obj.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
		return obj.(kube.Object), nil
	}
}
