package storage

import (
	"context"
	"fmt"
	"runtime/debug"
	"strconv"
	"sync"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/client/v3/kubernetes"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/minicp-dev/minicp/controlplane/internal/storage/podwire"
	"github.com/minicp-dev/minicp/internal/kube"
)

// loadPage is how many objects are read from etcd at a time.
const loadPage = 5000

// feed is the cache of one resource. Its handlers are guarded by the hub's dispatch lock.
type feed struct {
	hub      *Hub
	resource kube.Resource
	prefix   string
	// custom is set for a custom resource. Its objects are cached as metadata
	// alone, which no version or conversion webhook can change.
	custom bool
	decode func(data []byte) (kube.Object, error)

	indexer  cache.Indexer
	present  *present
	results  sync.Map // the objects that writes under way will answer with
	journal  journal
	handlers []*registration
}

func resourcePrefix(resource schema.GroupResource) string {
	if resource.Group == "" {
		return "/core/" + resource.Resource
	}
	return "/" + resource.Group + "/" + resource.Resource
}

// addFeed loads a feed as of the revision. The dispatch lock is held.
func (h *Hub) addFeed(f *feed, revision int64) error {
	f.hub, f.prefix = h, Root+resourcePrefix(f.resource.GroupResource())+"/"
	f.indexer = cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	f.present = newPresent()
	h.mu.Lock()
	h.feeds[f.prefix] = f
	h.mu.Unlock()
	return f.load(revision)
}

func (h *Hub) feedOf(resource schema.GroupResource) *feed {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.feeds[Root+resourcePrefix(resource)+"/"]
}

// scan reads the resource's stored objects as of a revision.
func (f *feed) scan(revision int64, visit func(*mvccpb.KeyValue)) error {
	options := kubernetes.ListOptions{Revision: revision, Limit: loadPage}
	for {
		ctx, cancel := context.WithTimeout(f.hub.ctx, readTimeout)
		page, err := f.hub.backend.Client().Kubernetes.List(ctx, f.prefix, options)
		cancel()
		if err != nil {
			return fmt.Errorf("reading %s: %w", f.resource.GroupResource(), err)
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

// load makes the cache what etcd held at the revision, and reports the differences.
func (f *feed) load(revision int64) error {
	// The differences come in no order that a watch could be resumed in.
	f.journal.restart(revision)
	gone := sets.KeySet(f.present.byName)
	err := f.scan(revision, func(stored *mvccpb.KeyValue) {
		name := string(stored.Key[len(f.prefix):])
		obj, err := f.object(stored, version{})
		if err == nil {
			err = checkName(obj, name)
		}
		if err != nil {
			f.hub.noteDamaged(stored, err)
			return
		}
		gone.Delete(name)
		f.present.set(name, version{stored, obj})
		if old := f.get(name); old == nil || old.GetResourceVersion() != obj.GetResourceVersion() {
			f.publish(old, obj, revision)
		}
	})
	if err != nil {
		return err
	}
	for name := range gone {
		f.present.set(name, version{})
		f.publish(f.get(name), nil, revision)
	}
	return nil
}

func (f *feed) object(stored *mvccpb.KeyValue, old version) (obj kube.Object, err error) {
	var pod *corev1.Pod
	if before, isPod := old.object.(*corev1.Pod); isPod {
		pod = podwire.DecodeNext(before, old.stored.Value, stored.Value)
	}
	if pod != nil {
		obj = pod
	} else if obj, err = f.decode(stored.Value); err != nil {
		return nil, err
	}
	cacheQuantityStrings(obj)
	obj.SetResourceVersion(strconv.FormatInt(stored.ModRevision, 10))
	return obj, nil
}

func (f *feed) get(name string) kube.Object {
	item, _, _ := f.indexer.GetByKey(name)
	obj, _ := item.(kube.Object)
	return obj
}

func (f *feed) apply(event *mvccpb.Event) {
	name := string(event.Kv.Key[len(f.prefix):])
	delete(f.hub.damaged, string(event.Kv.Key))
	c := change{revision: event.Kv.ModRevision, old: f.present.byName[name]}
	f.detectMutation(c.old)
	if event.Type == mvccpb.PUT {
		obj, err := f.object(event.Kv, c.old)
		if err != nil {
			f.hub.noteDamaged(event.Kv, err)
			return
		}
		c.current = version{event.Kv, obj}
	} else if c.old.stored == nil {
		return
	}
	f.present.set(name, c.current)
	f.journal.append(c)
	f.publish(c.old.object, c.current.object, c.revision)
}

// publish changes the cache and then tells the handlers. old or current is nil for a creation or a deletion.
func (f *feed) publish(old, current kube.Object, revision int64) {
	// The indexer fails only on an object without metadata.
	f.hub.guard(func() {
		if current == nil {
			_ = f.indexer.Delete(old)
		} else {
			_ = f.indexer.Update(current)
		}
	})
	f.hub.followDefinition(old, current, revision)
	for _, r := range f.handlers {
		f.hub.guard(func() {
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
	for _, observe := range f.hub.observers {
		f.hub.guard(func() { observe(f.resource, old, current) })
	}
}

// guard keeps one handler's panic from stopping the changes to all others.
func (h *Hub) guard(handle func()) {
	defer func() {
		if cause := recover(); cause != nil {
			h.log.Error(fmt.Errorf("panic: %v", cause), "An informer's handler failed", "stack", string(debug.Stack()))
		}
	}()
	handle()
}
