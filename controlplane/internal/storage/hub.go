// Package storage puts a watch cache in front of every resource's etcd store.
//
// The Hub follows all of etcd with one watch and dispatches each change in revision
// order. A write is answered only after its change has been dispatched, so whatever
// it configures is in force for the next request.
//
// For example, a client creates pod default/web:
//
//  1. The store puts it in etcd, which answers with revision 42. The request now waits.
//  2. The hub's watch receives revision 42, and finds the pods' resourceCache by the key's prefix.
//  3. The cache decodes the pod, records it as the latest version and appends the change to its journal.
//  4. It updates the informers' indexer and calls their handlers, such as the scheduler's.
//  5. The hub marks revision 42 as dispatched, and the request is answered.
//
// Each watch that the change can concern is woken, and reads it from the journal on its own goroutine, at its own pace.
package storage

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/go-logr/logr"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/client/v3/kubernetes"

	"github.com/minicp-dev/minicp/controlplane/internal/etcd"
	"github.com/minicp-dev/minicp/internal/activity"
	"github.com/minicp-dev/minicp/internal/cause"
	"github.com/minicp-dev/minicp/internal/clock"
	"github.com/minicp-dev/minicp/internal/kube"
)

// Root is the prefix of every key. A resource's keys start with Root/GROUP/PLURAL/,
// with "core" for the group that has no name.
const Root = "/registry"

// maxWrites bounds the writes in flight to fewer than the 128 changes that etcd buffers
// for a watcher. A watcher whose buffer overflows gets no events for up to 100 ms.
const maxWrites = 120

var errClosed = errors.New("the cluster has stopped")

// Hub owns the stores of one cluster.
type Hub struct {
	// Record, if set before the first write, is told of each one.
	Record func(context.Context, Write)
	// SkipsRepeatedBookmarks, if set before the first watch, leaves out a bookmark whose revision is that of the
	// one before. A quiet day in a bubble would have 1,440 of them for each watch.
	SkipsRepeatedBookmarks bool
	// Cause is the change whose handlers are running.
	Cause cause.Tracker

	backend        etcd.Backend
	client         *kubernetes.Client // tracks writes
	clock          *clock.Clock
	activity       *activity.Counter
	log            logr.Logger
	ctx            context.Context
	stop           context.CancelCauseFunc
	workers        sync.WaitGroup
	writes         chan struct{}
	observed       atomic.Int64 // the highest revision that etcd has returned to any request
	dispatching    atomic.Int64 // the revision being dispatched, or else the last one
	history        history
	sortsInformers bool
	lost           atomic.Pointer[error] // why the hub is not following etcd, if it is not

	// dispatch is held while a change is dispatched. Take it to add a handler or read the caches between two changes.
	dispatch  sync.Mutex
	observers []func(kube.Resource, kube.Object, kube.Object)
	damaged   map[string]Damaged // by key

	mu         sync.RWMutex
	dispatched int64 // written under both locks
	waiters    []waiter
	caches     map[string]*resourceCache // by key prefix; written under both locks
}

type waiter struct {
	revision int64
	reached  chan struct{}
}

// Open starts to follow the backend.
func Open(ctx context.Context, backend etcd.Backend, clock *clock.Clock, activity *activity.Counter, log logr.Logger) (*Hub, error) {
	h := &Hub{
		backend: backend, clock: clock, activity: activity, log: log,
		writes: make(chan struct{}, maxWrites), caches: map[string]*resourceCache{}, damaged: map[string]Damaged{},
	}
	h.client = &kubernetes.Client{Client: backend.Client().Client, Kubernetes: trackedKV{backend.Client().Kubernetes, h}}
	h.history.due = make(chan compaction, 1)
	var err error
	if h.dispatched, err = h.currentRevision(ctx); err != nil {
		return nil, err
	}
	h.ctx, h.stop = context.WithCancelCause(context.Background())
	changes, err := backend.Watch(h.ctx, h.dispatched)
	if err != nil {
		h.stop(err)
		return nil, err
	}
	h.history.mark = h.dispatched
	h.dispatching.Store(h.dispatched)
	h.workers.Go(func() { h.follow(changes) })
	h.workers.Go(h.compact)
	return h, nil
}

// Close stops every store. The backend stays open.
func (h *Hub) Close() {
	h.stop(errClosed)
	h.workers.Wait()
	h.detectMutations()
}

func (h *Hub) currentRevision(ctx context.Context) (int64, error) {
	response, err := h.backend.Client().Kubernetes.Get(ctx, Root, kubernetes.GetOptions{})
	return response.Revision, err
}

func (h *Hub) deliver(events []*mvccpb.Event) {
	if len(events) == 0 {
		return
	}
	h.dispatch.Lock()
	defer h.dispatch.Unlock()
	for _, event := range events {
		h.dispatching.Store(event.Kv.ModRevision)
		h.history.note(event.Kv)
		if rc := h.caches[prefixOf(string(event.Kv.Key))]; rc != nil {
			h.Cause.Set(event.Kv.ModRevision)
			rc.apply(event)
		}
	}
	h.Cause.Set(0)
	h.markDispatched(events[len(events)-1].Kv.ModRevision)
}

// prefixOf cuts a key after its group and resource.
func prefixOf(key string) string {
	end := len(Root)
	for range 2 {
		if end >= len(key) {
			return ""
		}
		next := strings.IndexByte(key[end+1:], '/')
		if next < 0 {
			return ""
		}
		end += 1 + next
	}
	return key[:end+1]
}

func (h *Hub) markDispatched(revision int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.dispatched = revision
	h.waiters = slices.DeleteFunc(h.waiters, func(w waiter) bool {
		if w.revision > revision {
			return false
		}
		close(w.reached)
		return true
	})
}

func (h *Hub) revision() int64 {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.dispatched
}

// waitFor returns once every change up to the revision has been dispatched.
func (h *Hub) waitFor(ctx context.Context, revision int64) error {
	h.mu.Lock()
	if h.dispatched >= revision {
		h.mu.Unlock()
		return nil
	}
	reached := make(chan struct{})
	h.waiters = append(h.waiters, waiter{revision, reached})
	h.mu.Unlock()
	select {
	case <-reached:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-h.ctx.Done():
		return context.Cause(h.ctx)
	}
}

// CatchUp returns once the informers have seen every revision that etcd has returned to a request.
func (h *Hub) CatchUp(ctx context.Context) error { return h.waitFor(ctx, h.observed.Load()) }
