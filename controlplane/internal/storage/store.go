package storage

import (
	"context"
	"reflect"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/etcd3"

	"github.com/minicp-dev/minicp/controlplane/internal/process"
	"github.com/minicp-dev/minicp/controlplane/internal/storage/restamp"
	"github.com/minicp-dev/minicp/controlplane/internal/storage/shallow"
)

// store is a registry's storage.Interface. Writes go to the
// library's etcd store. Lists and watches are served from the hub's cache.
type store struct {
	storage.Interface
	hub       *Hub
	cache     *resourceCache
	prefix    string
	codec     runtime.Codec
	newObject func() runtime.Object
	shared    *sharedObjects
	// conversionWebhook tells that decoding a custom resource may call a webhook.
	conversionWebhook bool
	afterWrite        func(context.Context, runtime.Object)
	// ctx ends when the store is destroyed, and its watches with it.
	ctx context.Context
}

func (s *store) Create(ctx context.Context, key string, obj, out runtime.Object, ttl uint64) error {
	restamp.Creation(s.hub.clock, obj)
	return s.write(ctx, out, func() error { return s.Interface.Create(ctx, key, obj, out, ttl) })
}

func (s *store) GuaranteedUpdate(ctx context.Context, key string, out runtime.Object, ignoreNotFound bool,
	preconditions *storage.Preconditions, update storage.UpdateFunc, suggestion runtime.Object,
) error {
	stamped := restamp.Update(s.hub.clock, update)
	update = stamped
	if !s.cache.custom && !shallow.Allowed(ctx) {
		update = func(existing runtime.Object, response storage.ResponseMeta) (runtime.Object, *uint64, error) {
			return stamped(existing.DeepCopyObject(), response)
		}
	}
	return s.write(ctx, out, func() error {
		return s.Interface.GuaranteedUpdate(ctx, key, out, ignoreNotFound, preconditions, update, suggestion)
	})
}

func (s *store) Get(ctx context.Context, key string, options storage.GetOptions, out runtime.Object) error {
	err := s.Interface.Get(ctx, key, options, out)
	if err == nil && !s.cache.custom && !shallow.Allowed(ctx) {
		assign(out, out.DeepCopyObject())
	}
	return err
}

func (s *store) Delete(ctx context.Context, key string, out runtime.Object, preconditions *storage.Preconditions,
	validate storage.ValidateObjectFunc, suggestion runtime.Object, options storage.DeleteOptions,
) error {
	return s.write(ctx, out, func() error { return s.Interface.Delete(ctx, key, out, preconditions, validate, suggestion, options) })
}

func (s *store) write(ctx context.Context, result runtime.Object, do func() error) error {
	process.GrowStack()
	if !s.cache.custom && result != nil {
		s.cache.results.Store(result, nil)
		defer s.cache.results.Delete(result)
	}
	err := do()
	if err == nil && s.afterWrite != nil {
		s.afterWrite(ctx, result)
	}
	return err
}

// sharingDecoder reuses the objects that the hub has already decoded. Of a built-in kind it makes a
// shallow copy. The store deep-copies that for a get or an update, but the caller of a write may change only the top level of its result.
type sharingDecoder struct {
	etcd3.Decoder
	store *store
}

func (d sharingDecoder) Decode(data []byte, into runtime.Object, revision int64) error {
	rc := d.store.cache
	if _, isResult := rc.results.Load(into); isResult {
		if obj := rc.journal.decoded(revision); obj != nil {
			assign(into, obj)
			return storage.APIObjectVersioner{}.UpdateObject(into, uint64(revision))
		}
	}
	// As in Kubernetes, every read of a single object calls the conversion webhook.
	if v := rc.latest.storedAs(data, revision); v.stored != nil && !d.store.conversionWebhook {
		if obj, err := d.store.object(v); err == nil && reflect.TypeOf(obj) == reflect.TypeOf(into) {
			if rc.custom {
				obj = obj.DeepCopyObject()
			}
			assign(into, obj)
			return nil
		}
	}
	return d.Decoder.Decode(data, into, revision)
}

func assign(into, from runtime.Object) {
	reflect.ValueOf(into).Elem().Set(reflect.ValueOf(from).Elem())
}
