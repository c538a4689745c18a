package storage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/storage"

	"github.com/minicp-dev/minicp/controlplane/internal/storage/watchfault"
)

const (
	bookmarkEvery = time.Minute
	// lastBookmarkLead is how long before its timeout a watch gets a bookmark to resume from.
	lastBookmarkLead = 2 * time.Second
)

// watcher follows a journal for one client.
type watcher struct {
	selection
	events chan watch.Event
	// largeQueued is full while events holds a largeEvent: a stalled watch queues only one.
	largeQueued  chan struct{}
	ctx          context.Context
	cancel       context.CancelFunc
	subscription *subscription
	// revision is the last one that the client knows.
	revision int64
	// after is the revision that the watch started from.
	after int64
}

func (w *watcher) ResultChan() <-chan watch.Event { return w.events }

func (w *watcher) Stop() { w.cancel() }

func (s *store) Watch(ctx context.Context, key string, options storage.ListOptions) (watch.Interface, error) {
	from, err := s.Versioner().ParseResourceVersion(options.ResourceVersion)
	if err != nil {
		return nil, err
	}
	w := &watcher{events: make(chan watch.Event, 64), largeQueued: make(chan struct{}, 1), revision: int64(from)}
	if w.selection, err = s.selection(key, options); err != nil {
		return nil, err
	}
	initial, marked := from == 0, false
	if asked := options.SendInitialEvents; asked != nil {
		initial, marked = *asked, *asked && options.Predicate.AllowWatchBookmarks
	}

	// A watch that cannot start reports that as an ERROR event, as clients expect.
	var (
		existing []version
		position int64
		startErr error
	)
	if initial || from == 0 {
		if err := s.RequestWatchProgress(ctx); err != nil {
			return nil, err
		}
		state := w.snapshot()
		w.revision, position = state.revision, state.position
		if int64(from) > w.revision {
			startErr = storage.NewTooLargeResourceVersionError(from, uint64(w.revision), 1)
		}
		if initial {
			// The snapshot itself would keep every object alive for as long as a client stalls.
			existing = slices.Collect(state.ascend(w.scope, w.key))
		}
	} else {
		var oldestRevision int64
		if position, oldestRevision = s.cache.journal.seek(w.revision); w.revision < oldestRevision {
			startErr = w.expired(oldestRevision)
		}
	}

	w.subscription = s.cache.journal.subscribe(w.selection, position)
	w.after = w.revision
	w.ctx, w.cancel = context.WithCancel(ctx)
	unlink := context.AfterFunc(s.ctx, w.cancel)
	go func() {
		defer close(w.events)
		defer s.cache.journal.unsubscribe(w.subscription)
		defer unlink()
		defer w.cancel()
		err := startErr
		if err == nil {
			err = w.sendInitial(existing, marked)
		}
		if err == nil {
			err = w.follow()
		}
		if err != nil && w.ctx.Err() == nil {
			status, ok := errors.AsType[*apierrors.StatusError](err)
			if !ok {
				status = apierrors.NewInternalError(err)
			}
			_ = w.send(watch.Error, &status.ErrStatus)
		}
	}()
	return w, nil
}

func (w *watcher) expired(oldestRevision int64) error {
	return apierrors.NewResourceExpired(fmt.Sprintf("too old resource version: %d (%d)", w.revision, oldestRevision))
}

func (w *watcher) send(kind watch.EventType, obj runtime.Object) error {
	if _, large := obj.(largeEvent); large {
		select {
		case w.largeQueued <- struct{}{}:
		case <-w.ctx.Done():
			return w.ctx.Err()
		}
	}
	select {
	case w.events <- watch.Event{Type: kind, Object: obj}:
		return nil
	case <-w.ctx.Done():
		return w.ctx.Err()
	}
}

func (w *watcher) sendInitial(existing []version, marked bool) error {
	for i, v := range existing {
		existing[i] = version{}
		obj, err := w.selectAt(v, v.stored.ModRevision)
		if obj != nil {
			err = w.send(watch.Added, obj)
		}
		if err != nil {
			return err
		}
	}
	if !marked {
		return nil
	}
	end := w.store.newObject()
	if err := storage.AnnotateInitialEventsEndBookmark(end); err != nil {
		return err
	}
	return w.sendBookmark(end)
}

func (w *watcher) sendBookmark(obj runtime.Object) error {
	if err := w.store.Versioner().UpdateObject(obj, uint64(w.revision)); err != nil {
		return err
	}
	return w.send(watch.Bookmark, obj)
}

func (w *watcher) nextBookmark() <-chan time.Time {
	wait := bookmarkEvery
	if deadline, ok := w.ctx.Deadline(); ok && time.Until(deadline) > lastBookmarkLead {
		wait = min(wait, time.Until(deadline)-lastBookmarkLead)
	}
	if !w.predicate.AllowWatchBookmarks {
		return nil
	}
	return time.After(wait)
}

func (w *watcher) follow() error {
	var (
		buffer     []change
		bookmarked int64
	)
	bookmark, faults := w.nextBookmark(), watchfault.FromContext(w.ctx)
	for {
		// Read the revision first. If the journal then has nothing new, a bookmark may carry it.
		dispatched := w.store.hub.revision()
		changes, oldestRevision := w.store.cache.journal.next(w.subscription, buffer)
		if oldestRevision != 0 {
			return w.expired(oldestRevision)
		}
		if len(changes) > 0 {
			if ended, err := watchfault.BeforeSend(w.ctx, faults); ended {
				return err
			}
		}
		for _, c := range changes {
			if err := w.sendChange(c); err != nil {
				return err
			}
		}
		if len(changes) > 0 {
			clear(changes)
			buffer = changes
			continue
		}
		if bookmark == nil && w.predicate.AllowWatchBookmarks {
			if w.revision, bookmark = max(w.revision, dispatched), w.nextBookmark(); w.revision != bookmarked || !w.store.hub.SkipsRepeatedBookmarks {
				bookmarked = w.revision
				if err := w.sendBookmark(w.store.newObject()); err != nil {
					return err
				}
			}
		}
		select {
		case <-w.subscription.wake:
		case err := <-faults.End():
			return err
		case <-bookmark:
			bookmark = nil
		case <-w.ctx.Done():
			return w.ctx.Err()
		}
	}
}

func (w *watcher) sendChange(c change) error {
	// A watch may start at a version that is still to come.
	if c.revision <= w.after || !w.mayConcern(c) {
		return nil
	}
	w.revision = c.revision
	current, err := w.selectAt(c.current, c.revision)
	if err != nil {
		return err
	}
	if current != nil && c.old.stored != nil && w.predicate.Empty() {
		return w.send(watch.Modified, current)
	}
	switch old, err := w.selectAt(c.old, c.revision); {
	case err != nil:
		return err
	case current != nil && old != nil:
		return w.send(watch.Modified, current)
	case current != nil:
		return w.send(watch.Added, current)
	case old != nil:
		return w.send(watch.Deleted, old)
	}
	return nil
}
