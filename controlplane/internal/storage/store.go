package storage

import (
	"context"
	"reflect"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/etcd3"

	"github.com/minicp-dev/minicp/controlplane/internal/storage/restamp"
)

// store is what a registry gets: the library's etcd store for writes and for the
// past, and the hub's feed for lists and watches. It owns no goroutine but its watches'.
type store struct {
	storage.Interface
	hub        *Hub
	feed       *feed
	prefix     string
	codec      runtime.Codec
	newObject  func() runtime.Object
	indexed    storage.IndexerFuncs
	large      *largeObjects
	afterWrite func(context.Context, runtime.Object)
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
	return s.write(ctx, out, func() error {
		return s.Interface.GuaranteedUpdate(ctx, key, out, ignoreNotFound, preconditions, restamp.Update(s.hub.clock, update), suggestion)
	})
}

func (s *store) Delete(ctx context.Context, key string, out runtime.Object, preconditions *storage.Preconditions,
	validate storage.ValidateObjectFunc, suggestion runtime.Object, options storage.DeleteOptions,
) error {
	return s.write(ctx, out, func() error { return s.Interface.Delete(ctx, key, out, preconditions, validate, suggestion, options) })
}

func (s *store) write(ctx context.Context, result runtime.Object, do func() error) error {
	if !s.feed.custom && result != nil {
		s.feed.results.Store(result, nil)
		defer s.feed.results.Delete(result)
	}
	err := do()
	if err == nil && s.afterWrite != nil {
		s.afterWrite(ctx, result)
	}
	return err
}

// sharingDecoder spares a request the decoding that the hub has done. As with a list's
// items, only the top level of a write's result is the caller's own. All else is a copy.
type sharingDecoder struct {
	etcd3.Decoder
	feed *feed
}

func (d sharingDecoder) Decode(data []byte, into runtime.Object, revision int64) error {
	if _, isResult := d.feed.results.Load(into); isResult {
		if obj := d.feed.journal.decoded(revision); obj != nil {
			assign(into, obj)
			return storage.APIObjectVersioner{}.UpdateObject(into, uint64(revision))
		}
	}
	if !d.feed.custom {
		if obj := d.feed.present.storedAs(data, revision).object; reflect.TypeOf(obj) == reflect.TypeOf(into) {
			assign(into, obj.DeepCopyObject())
			return nil
		}
	}
	return d.Decoder.Decode(data, into, revision)
}

func assign(into, from runtime.Object) {
	reflect.ValueOf(into).Elem().Set(reflect.ValueOf(from).Elem())
}
