package storage

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage"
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
	afterWrite func(context.Context, runtime.Object)
	// ctx ends when the store is destroyed, and its watches with it.
	ctx context.Context
}

func (s *store) Create(ctx context.Context, key string, obj, out runtime.Object, ttl uint64) error {
	restampCreation(s.hub.clock, obj)
	return s.written(ctx, out, s.Interface.Create(ctx, key, obj, out, ttl))
}

func (s *store) GuaranteedUpdate(ctx context.Context, key string, out runtime.Object, ignoreNotFound bool,
	preconditions *storage.Preconditions, update storage.UpdateFunc, suggestion runtime.Object,
) error {
	err := s.Interface.GuaranteedUpdate(ctx, key, out, ignoreNotFound, preconditions, restamped(s.hub.clock, update), suggestion)
	return s.written(ctx, out, err)
}

func (s *store) Delete(ctx context.Context, key string, out runtime.Object, preconditions *storage.Preconditions,
	validate storage.ValidateObjectFunc, suggestion runtime.Object, options storage.DeleteOptions,
) error {
	return s.written(ctx, out, s.Interface.Delete(ctx, key, out, preconditions, validate, suggestion, options))
}

func (s *store) written(ctx context.Context, result runtime.Object, err error) error {
	if err == nil && s.afterWrite != nil {
		s.afterWrite(ctx, result)
	}
	return err
}
