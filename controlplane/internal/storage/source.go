package storage

import (
	"context"
	"fmt"
	"reflect"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/client/v3/kubernetes"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/utils/clock"
)

// source is the storage under a watch cache. It lists from etcd, but its watch is
// a subscription to the hub.
type source struct {
	storage.Interface
	hub     *Hub
	feed    *feed
	codec   runtime.Codec
	newFunc func() runtime.Object
}

// EnableResourceSizeEstimation declines: the estimates serve only priority and fairness.
func (s *source) EnableResourceSizeEstimation(storage.KeysFunc) error { return nil }

// GetCurrentResourceVersion starts a consistent read, which then waits for the
// watch cache to reach that version. It would ask for progress only every 100 ms.
func (s *source) GetCurrentResourceVersion(ctx context.Context) (uint64, error) {
	version, err := s.Interface.GetCurrentResourceVersion(ctx)
	if err != nil {
		return 0, err
	}
	return version, s.RequestWatchProgress(ctx)
}

func (s *source) RequestWatchProgress(ctx context.Context) error {
	if err := s.hub.CatchUp(ctx); err != nil {
		return err
	}
	s.hub.dispatch.Lock()
	defer s.hub.dispatch.Unlock()
	for subscriber := range s.feed.subscribers {
		subscriber.pushProgress(s.hub.seen)
	}
	return nil
}

// Watch is called by the watch cache alone, for the whole resource.
func (s *source) Watch(ctx context.Context, _ string, options storage.ListOptions) (watch.Interface, error) {
	initial := options.SendInitialEvents != nil && *options.SendInitialEvents
	from, err := s.Versioner().ParseResourceVersion(options.ResourceVersion)
	if err != nil {
		return nil, err
	}
	s.hub.dispatch.Lock()
	defer s.hub.dispatch.Unlock()
	if !initial && int64(from) < s.feed.changedAt {
		return nil, apierrors.NewResourceExpired(fmt.Sprintf("too old resource version: %d (%d)", from, s.feed.changedAt))
	}
	sub := &subscription{source: s, result: make(chan watch.Event, 16), pending: make(chan struct{}, 1), revision: int64(from)}
	ctx, sub.cancel = context.WithCancel(ctx)
	if initial {
		if err := sub.pushSnapshot(); err != nil {
			sub.cancel()
			return nil, err
		}
	}
	sub.pushProgress(s.hub.seen)
	s.feed.subscribers.Insert(sub)
	go sub.run(ctx)
	return sub, nil
}

// change is one entry of a subscription. A bookmark has only a revision in stored.
type change struct {
	kind   watch.EventType
	stored *mvccpb.KeyValue
	// object is the feed's: the new one, or the last one for a deletion.
	object runtime.Object
}

// subscription buffers changes without bound, so that a watch cache that waits
// for a conversion webhook holds up nobody else.
type subscription struct {
	source  *source
	result  chan watch.Event
	pending chan struct{}
	cancel  context.CancelFunc
	// revision is that of the last change pushed, guarded by the dispatch lock.
	revision int64

	mu    sync.Mutex
	queue []change
}

// endOfSnapshot is the bookmark that ends the initial events.
const endOfSnapshot watch.EventType = "END"

func (s *subscription) ResultChan() <-chan watch.Event { return s.result }

func (s *subscription) Stop() { s.cancel() }

func (s *subscription) push(c change) {
	s.revision = c.stored.ModRevision
	s.mu.Lock()
	s.queue = append(s.queue, c)
	s.mu.Unlock()
	select {
	case s.pending <- struct{}{}:
	default:
	}
}

func (s *subscription) pushProgress(revision int64) {
	if revision > s.revision {
		s.push(change{kind: watch.Bookmark, stored: &mvccpb.KeyValue{ModRevision: revision}})
	}
}

// pushSnapshot dates the snapshot from the resource's last change, so that a watch
// can start from any version since, although the watch cache did not exist then.
func (s *subscription) pushSnapshot() error {
	feed := s.source.feed
	if feed.custom {
		err := feed.scan(feed.hub.seen, func(stored *mvccpb.KeyValue) error {
			s.push(change{kind: watch.Added, stored: stored})
			return nil
		})
		if err != nil {
			return err
		}
	} else {
		unused := &mvccpb.KeyValue{}
		for _, obj := range feed.indexer.List() {
			s.push(change{kind: watch.Added, stored: unused, object: obj.(runtime.Object)})
		}
	}
	s.push(change{kind: endOfSnapshot, stored: &mvccpb.KeyValue{ModRevision: feed.changedAt}})
	return nil
}

func (s *subscription) run(ctx context.Context) {
	hub := s.source.hub
	defer func() {
		hub.dispatch.Lock()
		defer hub.dispatch.Unlock()
		s.source.feed.subscribers.Delete(s)
		close(s.result)
	}()
	for {
		select {
		case <-s.pending:
		case <-ctx.Done():
			return
		}
		s.mu.Lock()
		changes := s.queue
		s.queue = nil
		s.mu.Unlock()
		for _, c := range changes {
			event, err := s.source.event(ctx, c)
			if err != nil {
				event = watch.Event{Type: watch.Error, Object: &apierrors.NewInternalError(err).ErrStatus}
			}
			select {
			case s.result <- event:
			case <-ctx.Done():
				return
			}
			if err != nil {
				return
			}
		}
	}
}

func (s *source) event(ctx context.Context, c change) (event watch.Event, err error) {
	event = watch.Event{Type: c.kind, Object: c.object}
	switch {
	case c.kind == watch.Bookmark:
		event.Object = s.newFunc()
	case c.kind == endOfSnapshot:
		event = watch.Event{Type: watch.Bookmark, Object: s.newFunc()}
		err = storage.AnnotateInitialEventsEndBookmark(event.Object)
	case s.feed.custom && c.kind == watch.Deleted:
		event.Object, err = s.lastStored(ctx, c.stored)
	case s.feed.custom:
		event.Object, err = runtime.Decode(s.codec, c.stored.Value)
	case c.kind == watch.Deleted:
		event.Object = shallowCopy(c.object)
	default:
		return event, nil
	}
	if err != nil {
		return event, fmt.Errorf("at revision %d: %w", c.stored.ModRevision, err)
	}
	return event, s.Versioner().UpdateObject(event.Object, uint64(c.stored.ModRevision))
}

// releasingClock is the real clock for a watch cache. Each consistent read leaves
// a goroutine waiting three seconds on After, which must not outlive the store.
type releasingClock struct {
	clock.RealClock
	stopped context.Context
}

func (c releasingClock) After(d time.Duration) <-chan time.Time {
	fired := make(chan time.Time, 1)
	timeout, cancel := context.WithTimeout(c.stopped, d)
	context.AfterFunc(timeout, func() {
		cancel()
		fired <- time.Now()
	})
	return fired
}

func (s *source) lastStored(ctx context.Context, deletion *mvccpb.KeyValue) (runtime.Object, error) {
	before, err := s.hub.backend.Client().Kubernetes.Get(ctx, string(deletion.Key), kubernetes.GetOptions{Revision: deletion.ModRevision - 1})
	if err != nil {
		return nil, err
	}
	return runtime.Decode(s.codec, before.KV.GetValue())
}

func shallowCopy(obj runtime.Object) runtime.Object {
	value := reflect.New(reflect.TypeOf(obj).Elem())
	value.Elem().Set(reflect.ValueOf(obj).Elem())
	return value.Interface().(runtime.Object)
}
