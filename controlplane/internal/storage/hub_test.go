package storage

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strconv"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/apis/example"
	"k8s.io/apiserver/pkg/storage"

	"github.com/minicp-dev/minicp/controlplane/internal/etcd"
	"github.com/minicp-dev/minicp/internal/mutation"
)

func (f fixture) createPod(t *testing.T, name string, bytes int) {
	t.Helper()
	pod := &example.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: name, Annotations: map[string]string{"a": strings.Repeat("a", bytes)}}}
	must(t, f.Create(t.Context(), "/pods/a/"+name, pod, &example.Pod{}, 0))
}

func (f fixture) watchAll(t *testing.T) <-chan watch.Event {
	w, err := f.Watch(t.Context(), "/pods/", storage.ListOptions{Recursive: true, Predicate: storage.Everything})
	must(t, err)
	return w.ResultChan()
}

// flakyWatches fails the first watch once it has a change to report, and the next three at once.
type flakyWatches struct {
	etcd.Backend
	failure error
	opened  int
}

func (b *flakyWatches) Watch(ctx context.Context, after int64) (etcd.Changes, error) {
	if b.opened++; b.opened > 4 {
		return b.Backend.Watch(ctx, after)
	} else if b.opened > 1 {
		return nil, rpctypes.ErrNoLeader
	}
	ctx, cancel := context.WithCancel(ctx)
	changes, err := b.Backend.Watch(ctx, after)
	return func() ([]*mvccpb.Event, error) {
		_, err := changes()
		for cancel(); err == nil; {
			_, err = changes()
		}
		return nil, b.failure
	}, err
}

func TestTheHubOutlastsFailedWatches(t *testing.T) {
	t.Parallel()
	for failure, want := range map[error]watch.EventType{rpctypes.ErrNoLeader: watch.Added, rpctypes.ErrCompacted: watch.Error} {
		f := openFixture(t, &flakyWatches{Backend: startEtcd(t), failure: failure})
		events := f.watchAll(t)
		f.createPod(t, "first", 0)
		if event := <-events; event.Type != want {
			t.Errorf("after %q a client's watch gets %s, want %s", failure, event.Type, want)
		}
		f.createPod(t, "second", 0)
		if cached := f.cache.indexer.ListKeys(); len(cached) != 2 {
			t.Errorf("after %q the cache has %v", failure, cached)
		}
	}
}

func TestAHubThatIsHeldUpIsBehind(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.hub.dispatch.Lock()
	f.increase(t.Context(), t)
	must(t, f.hub.CheckEtcd(t.Context()))
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := f.hub.CheckCaughtUp(ended); err == nil || !strings.Contains(err.Error(), "at revision 1 of 2") {
		t.Errorf("the check gives %v", err)
	}
	f.hub.dispatch.Unlock()
	must(t, f.hub.CheckCaughtUp(t.Context()))
}

func TestHistoryFromEarlierRunsIsCompacted(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		writes, bytes int
		want          int64
	}{
		"little":       {10, 0, 0},
		"many changes": {2 * compactionChanges, 0, compactionChanges + 1},
		"many bytes":   {100, 1 << 20, 101},
	} {
		backend := startEtcd(t)
		var writers errgroup.Group
		writers.SetLimit(16)
		for range test.writes {
			writers.Go(func() error {
				_, err := backend.Client().Put(t.Context(), "key", strings.Repeat("a", test.bytes))
				return err
			})
		}
		must(t, writers.Wait())
		// This commits, so that the database's size counts every write.
		_, err := backend.Client().Compact(t.Context(), 1, clientv3.WithCompactPhysical())
		must(t, err)
		hub := openFixture(t, backend).hub
		if hub.CompactEarlierRuns(t.Context()); hub.history.CompactRevision() != test.want {
			t.Errorf("%s: compacted up to %d, want %d", name, hub.history.CompactRevision(), test.want)
		}
	}
}

func TestWatchesShareALargeObjectAndQueueOnlyOne(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	watches := []<-chan watch.Event{f.watchAll(t), f.watchAll(t)}
	for i := range 5 {
		f.createPod(t, strconv.Itoa(i), largeObjectBytes)
	}
	for i := range 5 {
		encodings := 0
		for n, event := range []watch.Event{<-watches[0], <-watches[1]} {
			if queued := len(watches[n]); queued != 0 {
				t.Errorf("%d events wait behind one that has not been taken", queued)
			}
			var out bytes.Buffer
			must(t, event.Object.(runtime.CacheableObject).CacheEncode("name", func(obj runtime.Object, w io.Writer) error {
				if encodings++; encodings > 1 {
					return errors.New("the object is encoded for each watch")
				}
				_, err := io.WriteString(w, obj.(*example.Pod).Name)
				return err
			}, &out))
			if out.String() != strconv.Itoa(i) {
				t.Errorf("event %d is about %q", i, &out)
			}
		}
	}
}

func TestMain(m *testing.M) {
	mutation.Detect(true)
	m.Run()
}

func TestAMutatedCachedObjectIsDetected(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.createPod(t, "pod", 0)
	annotations := f.cache.get("a/pod").GetAnnotations()
	annotations["b"] = "mutated"
	defer delete(annotations, "b")
	defer func() {
		if report, _ := recover().(string); !strings.Contains(report, "/registry/core/pods/a/pod was mutated") {
			t.Errorf("the detector says %q", report)
		}
	}()
	f.hub.detectMutations()
}
