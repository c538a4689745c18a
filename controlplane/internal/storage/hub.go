// Package storage is the one decorator that every resource's store goes through.
//
// A hub follows all of etcd with one watch. It decodes each change once, and in
// revision order hands it to the shared informers, their handlers and the
// journals that watches read. A write returns only after that, so whatever a write configures is in
// force for the next request.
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
	"github.com/minicp-dev/minicp/internal/clock"
	"github.com/minicp-dev/minicp/internal/kube"
)

// Root is the prefix of every key. A resource's keys start with Root/GROUP/PLURAL/,
// with "core" for the group that has no name.
const Root = "/registry"

// maxWrites in flight is below the 128 changes that etcd buffers for a watcher.
// One that overflows is left behind for up to 100 ms.
const maxWrites = 120

var errClosed = errors.New("the cluster has stopped")

// Hub owns the stores of one cluster.
type Hub struct {
	backend  etcd.Backend
	client   *kubernetes.Client // tracks writes
	clock    *clock.Clock
	activity *activity.Counter
	log      logr.Logger
	ctx      context.Context
	stop     context.CancelCauseFunc
	workers  sync.WaitGroup
	writes   chan struct{}
	written  atomic.Int64 // the highest revision that etcd has told a request of
	begun    atomic.Int64 // the highest revision that any feed may show
	history  history
	lost     atomic.Pointer[error] // why the hub is not following etcd, if it is not

	// dispatch is held while a change is handed out, and to join in between two changes.
	dispatch  sync.Mutex
	observers []func(kube.Resource, kube.Object, kube.Object)
	damaged   map[string]Damaged // by key

	mu      sync.RWMutex
	seen    int64 // written under both locks
	waiters []waiter
	feeds   map[string]*feed // by key prefix; written under both locks
}

type waiter struct {
	revision int64
	reached  chan struct{}
}

// Open starts to follow the backend.
func Open(ctx context.Context, backend etcd.Backend, clock *clock.Clock, activity *activity.Counter, log logr.Logger) (*Hub, error) {
	h := &Hub{
		backend: backend, clock: clock, activity: activity, log: log,
		writes: make(chan struct{}, maxWrites), feeds: map[string]*feed{}, damaged: map[string]Damaged{},
	}
	h.client = &kubernetes.Client{Client: backend.Client().Client, Kubernetes: trackedKV{backend.Client().Kubernetes, h}}
	h.history.due = make(chan int64, 1)
	var err error
	if h.seen, err = h.currentRevision(ctx); err != nil {
		return nil, err
	}
	h.ctx, h.stop = context.WithCancelCause(context.Background())
	changes, err := backend.Watch(h.ctx, h.seen)
	if err != nil {
		h.stop(err)
		return nil, err
	}
	h.history.mark = h.seen
	h.begun.Store(h.seen)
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
		h.begun.Store(event.Kv.ModRevision)
		h.history.note(event.Kv)
		if feed := h.feeds[prefixOf(string(event.Kv.Key))]; feed != nil {
			feed.apply(event)
		}
	}
	h.advance(events[len(events)-1].Kv.ModRevision)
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

func (h *Hub) advance(revision int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.seen = revision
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
	return h.seen
}

// reach returns once every change up to the revision has been handed out.
func (h *Hub) reach(ctx context.Context, revision int64) error {
	h.mu.Lock()
	if h.seen >= revision {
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

// CatchUp returns once the informers show all that any request has been told of.
func (h *Hub) CatchUp(ctx context.Context) error { return h.reach(ctx, h.written.Load()) }
