package storage

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/storagebackend/factory"
	"k8s.io/client-go/tools/cache"

	"github.com/minicp-dev/minicp/controlplane/internal/storage/crd"
	"github.com/minicp-dev/minicp/internal/kube"
)

// Damaged is a stored value that is not the object that its key names.
type Damaged struct {
	Key      string
	Value    []byte
	Revision int64
	Err      error
}

func checkName(obj kube.Object, name string) error {
	if actual := cache.MetaObjectToName(obj).String(); actual != name {
		return fmt.Errorf("it holds an object named %q", actual)
	}
	return nil
}

// noteDamaged records a value that a cache has to leave out. The dispatch lock is held.
func (h *Hub) noteDamaged(stored *mvccpb.KeyValue, err error) {
	key := string(stored.Key)
	h.log.Error(err, "Cannot decode a stored object", "key", key)
	h.damaged[key] = Damaged{Key: key, Value: stored.Value, Revision: stored.ModRevision, Err: err}
}

// Damaged returns the values that the caches have left out, in key order.
func (h *Hub) Damaged() []Damaged {
	h.dispatch.Lock()
	defer h.dispatch.Unlock()
	return slices.SortedFunc(maps.Values(h.damaged), func(a, b Damaged) int { return strings.Compare(a.Key, b.Key) })
}

// Remove deletes a damaged value from etcd, unless it has changed since.
func (h *Hub) Remove(ctx context.Context, d Damaged) error {
	_, err := h.client.Kubernetes.OptimisticDelete(ctx, d.Key, d.Revision, kubernetes.DeleteOptions{})
	return err
}

// Verifier finds the damaged values that a hub would, without one. The zero value
// takes every key for a custom resource's.
type Verifier struct {
	builtIn map[string]func([]byte) (kube.Object, error) // by key prefix
}

// Add declares how a built-in resource is stored.
func (v *Verifier) Add(resource schema.GroupResource, codec runtime.Codec, newObject func() runtime.Object) {
	if v.builtIn == nil {
		v.builtIn = map[string]func([]byte) (kube.Object, error){}
	}
	v.builtIn[Root+resourcePrefix(resource)+"/"] = decodeWith(codec, newObject)
}

// Options stands in for Hub.Options. Opening the store adds its resource, and gives a store that cannot be used.
func (v *Verifier) Options(resource BuiltIn) generic.RESTOptions {
	return generic.RESTOptions{
		StorageConfig:  &storagebackend.ConfigForResource{GroupResource: resource.GroupResource()},
		ResourcePrefix: resourcePrefix(resource.GroupResource()),
		Decorator: func(_ *storagebackend.ConfigForResource, _ string, _ func(runtime.Object) (string, error),
			newObject, _ func() runtime.Object, _ storage.AttrFunc, _ storage.IndexerFuncs, _ *cache.Indexers,
		) (storage.Interface, factory.DestroyFunc, error) {
			v.Add(resource.GroupResource(), resource.Codec, newObject)
			return &store{}, func() {}, nil
		},
	}
}

// Verify tells why a stored value is damaged, if it is.
func (v *Verifier) Verify(key string, value []byte) error {
	prefix := prefixOf(key)
	if prefix == "" {
		return nil
	}
	decode := v.builtIn[prefix]
	if decode == nil {
		decode = crd.DecodeMetadata
	}
	obj, err := decode(value)
	if err != nil {
		return err
	}
	return checkName(obj, key[len(prefix):])
}
