package storage

import (
	"context"
	"fmt"
	"runtime/debug"
	"strconv"
	"sync"
	"sync/atomic"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/client-go/tools/cache"

	"github.com/minicp-dev/minicp/controlplane/internal/storage/delta"
	"github.com/minicp-dev/minicp/internal/kube"
)

const (
	// loadPage is how many objects are read from etcd at a time.
	loadPage       = 5000
	sizeClassBytes = 256
)

// resourceCache is the cache of one resource. Its handlers are guarded by the hub's dispatch lock.
type resourceCache struct {
	hub      *Hub
	resource kube.Resource
	prefix   string
	// custom is set for a custom resource. The hub decodes only the metadata of its
	// objects, and leaves the rest to the stores, which may have to call a webhook.
	custom bool
	// conversionWebhook is guarded by the dispatch lock.
	conversionWebhook bool
	// indexedField is the field selector that has an index, such as spec.nodeName, and fieldOf reads it.
	indexedField string
	fieldOf      storage.IndexerFunc
	decode       func(data []byte) (kube.Object, error)

	loaded   atomic.Bool
	indexer  cache.Indexer
	latest   *latest
	results  sync.Map // the out parameters of the writes in flight
	journal  journal
	handlers []*registration
	// plainProtobuf is set if decode does no more than unmarshal, so that package delta can take its place.
	plainProtobuf bool
	// bySize has the latest small object of each size class. Objects of one size are often alike, such as the
	// running pods of a workload.
	bySize map[int]delta.Base
}

func resourcePrefix(resource schema.GroupResource) string {
	if resource.Group == "" {
		return "/core/" + resource.Resource
	}
	return "/" + resource.Group + "/" + resource.Resource
}

// Key is where an object is stored. namespace is empty for a cluster-scoped one.
func Key(resource schema.GroupResource, namespace, name string) string {
	return Root + resourcePrefix(resource) + "/" + cache.NewObjectName(namespace, name).String()
}

// addCache loads a cache as of the revision. The caller holds the dispatch lock.
func (h *Hub) addCache(rc *resourceCache, revision int64) error {
	rc.hub, rc.prefix = h, Root+resourcePrefix(rc.resource.GroupResource())+"/"
	rc.indexer = cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	rc.latest = newLatest(rc.fieldOf != nil)
	h.mu.Lock()
	h.caches[rc.prefix] = rc
	h.mu.Unlock()
	err := rc.load(revision)
	rc.loaded.Store(err == nil)
	return err
}

func (h *Hub) cacheOf(resource schema.GroupResource) *resourceCache {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.caches[Root+resourcePrefix(resource)+"/"]
}

// scan reads the resource's stored objects as of a revision.
func (rc *resourceCache) scan(revision int64, visit func(*mvccpb.KeyValue)) error {
	options := kubernetes.ListOptions{Revision: revision, Limit: loadPage}
	for {
		ctx, cancel := context.WithTimeout(rc.hub.ctx, readTimeout)
		page, err := rc.hub.backend.Client().Kubernetes.List(ctx, rc.prefix, options)
		cancel()
		if err != nil {
			return fmt.Errorf("reading %s: %w", rc.resource.GroupResource(), err)
		}
		for _, stored := range page.Kvs {
			visit(stored)
		}
		if len(page.Kvs) < loadPage {
			return nil
		}
		options.Continue = string(page.Kvs[loadPage-1].Key) + "\x00"
	}
}

// load replaces the cache with etcd's content at the revision, and publishes the differences.
func (rc *resourceCache) load(revision int64) error {
	// The differences are not in revision order, so open watches must list again.
	rc.journal.restart(revision)
	gone := sets.KeySet(rc.latest.byName)
	err := rc.scan(revision, func(stored *mvccpb.KeyValue) {
		name := string(stored.Key[len(rc.prefix):])
		obj, err := rc.object(stored, version{})
		if err == nil {
			err = checkName(obj, name)
		}
		if err != nil {
			rc.hub.noteDamaged(stored, err)
			return
		}
		gone.Delete(name)
		rc.latest.set(name, rc.version(stored, obj))
		if old := rc.get(name); old == nil || old.GetResourceVersion() != obj.GetResourceVersion() {
			rc.publish(old, obj, revision)
		}
	})
	if err != nil {
		return err
	}
	for name := range gone {
		rc.latest.set(name, version{})
		rc.publish(rc.get(name), nil, revision)
	}
	return nil
}

func (rc *resourceCache) object(stored *mvccpb.KeyValue, old version) (obj kube.Object, err error) {
	class := len(stored.Value) / sizeClassBytes
	if rc.plainProtobuf {
		obj, _ = delta.Decode(stored.Value, delta.Base{Object: old.object, Data: old.stored.GetValue()}, rc.bySize[class]).(kube.Object)
	}
	if obj == nil {
		if obj, err = rc.decode(stored.Value); err != nil {
			return nil, err
		}
	}
	if rc.plainProtobuf && len(stored.Value) < largeObjectBytes {
		rc.bySize[class] = delta.Base{Object: obj, Data: stored.Value}
	}
	cacheQuantityStrings(obj)
	obj.SetResourceVersion(strconv.FormatInt(stored.ModRevision, 10))
	return obj, nil
}

func (rc *resourceCache) version(stored *mvccpb.KeyValue, obj kube.Object) version {
	v := version{stored: stored, object: obj}
	if rc.fieldOf != nil {
		v.field = rc.fieldOf(obj)
	}
	if rc.custom {
		v.converted = &conversions{}
	}
	return v
}

func (rc *resourceCache) get(name string) kube.Object {
	item, _, _ := rc.indexer.GetByKey(name)
	obj, _ := item.(kube.Object)
	return obj
}

func (rc *resourceCache) apply(event *mvccpb.Event) {
	name := string(event.Kv.Key[len(rc.prefix):])
	delete(rc.hub.damaged, string(event.Kv.Key))
	c := change{revision: event.Kv.ModRevision, old: rc.latest.named(name)}
	rc.detectMutation(c.old)
	if event.Type == mvccpb.PUT {
		obj, err := rc.object(event.Kv, c.old)
		if err != nil {
			rc.hub.noteDamaged(event.Kv, err)
			return
		}
		c.current = rc.version(event.Kv, obj)
	} else if c.old.stored == nil {
		return
	}
	rc.latest.set(name, c.current)
	rc.journal.append(c)
	rc.publish(c.old.object, c.current.object, c.revision)
}

// publish changes the cache and then tells the handlers. old or current is nil for a creation or a deletion.
func (rc *resourceCache) publish(old, current kube.Object, revision int64) {
	// The indexer fails only on an object without metadata.
	rc.hub.recovering(func() {
		if current == nil {
			_ = rc.indexer.Delete(old)
		} else {
			_ = rc.indexer.Update(current)
		}
	})
	rc.hub.syncCustomCache(old, current, revision)
	for _, r := range rc.handlers {
		rc.hub.recovering(func() {
			switch {
			case old == nil:
				r.handler.OnAdd(current, false)
			case current == nil:
				r.handler.OnDelete(old)
			default:
				r.handler.OnUpdate(old, current)
			}
		})
	}
	for _, observe := range rc.hub.observers {
		rc.hub.recovering(func() { observe(rc.resource, old, current) })
	}
}

// recovering keeps one handler's panic from stopping the changes to all others.
func (h *Hub) recovering(handle func()) {
	defer func() {
		if cause := recover(); cause != nil {
			h.log.Error(fmt.Errorf("panic: %v", cause), "An informer's handler failed", "stack", string(debug.Stack()))
		}
	}()
	handle()
}
