package storage

import (
	"bytes"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage"
)

// selection is the objects that a list or a watch is about.
type selection struct {
	store     *store
	key       []byte
	recursive bool
	predicate storage.SelectionPredicate
}

func (s *store) selection(key string, options storage.ListOptions) (selection, error) {
	key, err := storage.PrepareKey(s.prefix, key, options.Recursive)
	return selection{s, []byte(Root + key), options.Recursive, options.Predicate}, err
}

func (s selection) covers(key []byte) bool {
	return bytes.HasPrefix(key, s.key) && (s.recursive || len(key) == len(s.key))
}

// selectObject returns the version's object if it is selected. The caller may change its
// top level, as encoding does, and nothing below.
func (s selection) selectObject(v version) (runtime.Object, error) {
	if v.stored == nil || v.object != nil && !s.mayMatch(v.object) {
		return nil, nil
	}
	var obj runtime.Object = v.object
	shared := v.object != nil && !s.store.cache.custom
	if !shared {
		var err error
		if obj, err = s.store.decode(v); err != nil {
			return nil, err
		}
	}
	if matches, err := s.predicate.Matches(obj); !matches || err != nil {
		return nil, err
	}
	if shared {
		obj = shallowCopy(obj)
	}
	return obj, nil
}

// mayMatch is a cheap pre-filter that avoids building the field set of most objects.
func (s selection) mayMatch(obj runtime.Object) bool {
	if selector := s.predicate.Label; selector != nil && !selector.Matches(labels.Set(obj.(metav1.Object).GetLabels())) {
		return false
	}
	if s.predicate.Field == nil || s.store.cache.custom {
		return true
	}
	for field, valueOf := range s.store.indexed {
		if wanted, exact := s.predicate.Field.RequiresExactMatch(field); exact && valueOf(obj) != wanted {
			return false
		}
	}
	return true
}

func (s *store) decode(v version) (runtime.Object, error) {
	obj, err := runtime.Decode(s.codec, v.stored.Value)
	if err != nil {
		return nil, storage.NewInternalError(fmt.Errorf("reading %s: %w", v.stored.Key, err))
	}
	return obj, s.Versioner().UpdateObject(obj, uint64(v.stored.ModRevision))
}

func shallowCopy(obj runtime.Object) runtime.Object {
	value := reflect.New(reflect.TypeOf(obj).Elem())
	value.Elem().Set(reflect.ValueOf(obj).Elem())
	return value.Interface().(runtime.Object)
}

// snapshot returns the covered objects in key order, at a revision at least as new as
// any earlier read or write, and the journal position that follows that revision.
func (s selection) snapshot(ctx context.Context) (versions []version, revision, position int64, err error) {
	hub, rc := s.store.hub, s.store.cache
	if err := s.store.RequestWatchProgress(ctx); err != nil {
		return nil, 0, 0, err
	}
	hub.dispatch.Lock()
	if s.recursive {
		for _, v := range rc.latest.byName {
			if s.covers(v.stored.Key) {
				versions = append(versions, v)
			}
		}
	} else if v, found := rc.latest.byName[strings.TrimPrefix(string(s.key), rc.prefix)]; found {
		versions = []version{v}
	}
	revision = hub.dispatched
	position, _ = rc.journal.seek(revision)
	hub.dispatch.Unlock()
	slices.SortFunc(versions, func(a, b version) int { return bytes.Compare(a.stored.Key, b.stored.Key) })
	return versions, revision, position, nil
}

// GetList serves a list of the latest state from the cache if it fits in one page.
// Lists at an older revision and paged lists are read from etcd.
func (s *store) GetList(ctx context.Context, key string, options storage.ListOptions, out runtime.Object) error {
	past, _, err := storage.ValidateListOptions(Root+s.prefix, s.Versioner(), options)
	if err != nil || past != 0 || options.Predicate.Continue != "" {
		return s.listFromEtcd(ctx, key, options, out)
	}
	selected, err := s.selection(key, options)
	if err != nil {
		return err
	}
	versions, revision, _, err := selected.snapshot(ctx)
	if err != nil {
		return err
	}
	if least, _ := s.Versioner().ParseResourceVersion(options.ResourceVersion); least > uint64(revision) {
		return storage.NewTooLargeResourceVersionError(least, uint64(revision), 1)
	}
	var items []runtime.Object
	for _, v := range versions {
		obj, err := selected.selectObject(v)
		if err != nil {
			return err
		} else if obj == nil {
			continue
		}
		if items = append(items, obj); int64(len(items)) == options.Predicate.Limit {
			return s.listFromEtcd(ctx, key, options, out)
		}
	}
	if err := meta.SetList(out, items); err != nil {
		return err
	}
	return s.Versioner().UpdateList(out, uint64(revision), "", nil)
}

// listFromEtcd waits for the cache to catch up before it answers, so that a later get from the cache is not older.
func (s *store) listFromEtcd(ctx context.Context, key string, options storage.ListOptions, out runtime.Object) error {
	if err := s.Interface.GetList(ctx, key, options, out); err != nil || !s.hub.backend.Private() {
		return err
	}
	return s.RequestWatchProgress(ctx)
}

// RequestWatchProgress returns once the hub has all that etcd has.
func (s *store) RequestWatchProgress(ctx context.Context) error {
	revision, err := s.hub.currentRevision(ctx)
	if err != nil {
		return err
	}
	return s.hub.waitFor(ctx, revision)
}
