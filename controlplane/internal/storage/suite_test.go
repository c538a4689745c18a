package storage

import (
	"context"
	"crypto/rand"
	"strconv"
	"testing"

	"github.com/go-logr/logr"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"k8s.io/apimachinery/pkg/api/apitesting"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/apis/example"
	examplev1 "k8s.io/apiserver/pkg/apis/example/v1"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/etcd3"
	suite "k8s.io/apiserver/pkg/storage/testing"
	"k8s.io/apiserver/pkg/storage/value/encrypt/identity"

	"github.com/minicp-dev/minicp/controlplane/internal/etcd"
	"github.com/minicp-dev/minicp/internal/activity"
	"github.com/minicp-dev/minicp/internal/clock"
	"github.com/minicp-dev/minicp/internal/kube"
)

// fixture is a store of example pods on a new etcd. The suite's keys lack the group.
type fixture struct {
	*store
}

const group = "/core"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startEtcd(t testing.TB) etcd.Backend {
	backend, err := etcd.Start(t.Context(), etcd.Options{Dir: t.TempDir(), NoSync: true})
	must(t, err)
	t.Cleanup(backend.Close)
	return backend
}

func startMemory(t testing.TB) etcd.Backend {
	backend := etcd.OpenMemory(etcd.NewStore())
	t.Cleanup(backend.Close)
	return backend
}

func newFixture(t testing.TB) fixture { return openFixture(t, startEtcd(t)) }

func openFixture(t testing.TB, backend etcd.Backend) fixture {
	activity := &activity.Counter{}
	hub, err := Open(t.Context(), backend, clock.New(activity, 0), activity, logr.Discard())
	must(t, err)
	t.Cleanup(hub.Close)

	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, metav1.SchemeGroupVersion)
	must(t, example.AddToScheme(scheme))
	must(t, examplev1.AddToScheme(scheme))
	resource := kube.Resource{Kind: "Pod", Namespaced: true}
	resource.Resource = "pods"
	options := hub.Options(BuiltIn{Resource: resource, Codec: apitesting.TestCodec(serializer.NewCodecFactory(scheme), examplev1.SchemeGroupVersion)})
	opened, _, err := options.Decorator(options.StorageConfig, options.ResourcePrefix, nil,
		func() runtime.Object { return &example.Pod{} }, func() runtime.Object { return &example.PodList{} }, nil,
		storage.IndexerFuncs{"spec.nodeName": func(obj runtime.Object) string { return obj.(*example.Pod).Spec.NodeName }}, nil)
	must(t, err)
	return fixture{opened.(*store)}
}

func (f fixture) Create(ctx context.Context, key string, obj, out runtime.Object, ttl uint64) error {
	return f.store.Create(ctx, group+key, obj, out, ttl)
}

func (f fixture) Get(ctx context.Context, key string, options storage.GetOptions, out runtime.Object) error {
	return f.store.Get(ctx, group+key, options, out)
}

func (f fixture) GetList(ctx context.Context, key string, options storage.ListOptions, out runtime.Object) error {
	return f.store.GetList(ctx, group+key, options, out)
}

func (f fixture) Watch(ctx context.Context, key string, options storage.ListOptions) (watch.Interface, error) {
	return f.store.Watch(ctx, group+key, options)
}

func (f fixture) GuaranteedUpdate(ctx context.Context, key string, out runtime.Object, ignoreNotFound bool,
	preconditions *storage.Preconditions, update storage.UpdateFunc, suggestion runtime.Object,
) error {
	return f.store.GuaranteedUpdate(ctx, group+key, out, ignoreNotFound, preconditions, update, suggestion)
}

func (f fixture) Delete(ctx context.Context, key string, out runtime.Object, preconditions *storage.Preconditions,
	validate storage.ValidateObjectFunc, suggestion runtime.Object, options storage.DeleteOptions,
) error {
	return f.store.Delete(ctx, group+key, out, preconditions, validate, suggestion, options)
}

func (f fixture) increase(ctx context.Context, t *testing.T) int64 {
	key := "/elsewhere/" + rand.Text()
	response, err := f.hub.backend.Client().Kubernetes.OptimisticPut(ctx, key, nil, 0, kubernetes.PutOptions{})
	must(t, err)
	return response.Revision
}

func (f fixture) compact(ctx context.Context, t *testing.T, version string) {
	revision, err := strconv.ParseInt(version, 10, 64)
	must(t, err)
	_, err = f.hub.client.Compact(ctx, revision)
	must(t, err)
	// Kubernetes' compactor writes a key of its own, and the suite counts on that revision.
	f.increase(ctx, t)
	f.hub.history.compacted.Store(revision)
	f.cache.journal.mu.Lock()
	defer f.cache.journal.mu.Unlock()
	f.cache.journal.oldestRevision = revision
}

// UpdatePrefixTransformer puts a transformer under the library's store. It starts from an
// empty prefix, as the hub reads the stored bytes as they are.
func (f fixture) UpdatePrefixTransformer(modify suite.PrefixTransformerModifier) func() {
	original := f.Interface
	transformed, err := etcd3.New(f.hub.client, &f.hub.history, f.codec, f.newObject, func() runtime.Object { return &example.PodList{} },
		Root, f.prefix, f.cache.resource.GroupResource(), modify(suite.NewPrefixTransformer(nil, false)), etcd3.NewDefaultLeaseManagerConfig(),
		sharingDecoder{etcd3.NewDefaultDecoder(f.codec, f.Versioner()), f.store}, f.Versioner())
	if err != nil {
		panic(err)
	}
	f.Interface = transformed
	return func() { f.Interface = original }
}

// TestLibrarySuite runs k8s.io/apiserver's storage tests on both backends. These cannot apply:
//
//   - TransformationFailure, WatchError, WatchErrorIsBlockingFurtherEvents, GetListWithErrorAggregation and
//     GetListWithoutErrorAggregation make the transformer fail. Lists and watches come from the hub, which has none.
//   - WatchWithUnsafeDelete, DeleteExpectedTransformOrDecodeError and the two Delete...MissingExpectedTransformOrDecodeError
//     tests are about deleting a corrupt object through the API. minicp sets such objects aside at start instead.
//   - KeySchema needs the resource prefix "/pods", and minicp's has the group.
//   - WatchInitializationSignal is for API Priority and Fairness, which is off.
//   - OptionalTestProgressNotify is about how the library's watch cache follows etcd. The hub replaces that cache.
func TestLibrarySuite(t *testing.T) {
	type test = func(context.Context, *testing.T, fixture)
	plain := func(run func(context.Context, *testing.T, storage.Interface)) test {
		return func(ctx context.Context, t *testing.T, f fixture) { run(ctx, t, f) }
	}
	for name, run := range map[string]test{
		"Create": func(ctx context.Context, t *testing.T, f fixture) {
			suite.RunTestCreate(ctx, t, f, func(ctx context.Context, t *testing.T, key string) {
				must(t, f.Get(ctx, key, storage.GetOptions{}, &example.Pod{}))
			})
		},
		"CreateWithTTL":                              plain(suite.RunTestCreateWithTTL),
		"CreateWithKeyExist":                         plain(suite.RunTestCreateWithKeyExist),
		"Get":                                        plain(suite.RunTestGet),
		"UnconditionalDelete":                        plain(suite.RunTestUnconditionalDelete),
		"ConditionalDelete":                          plain(suite.RunTestConditionalDelete),
		"DeleteWithSuggestion":                       plain(suite.RunTestDeleteWithSuggestion),
		"DeleteWithSuggestionAndConflict":            plain(suite.RunTestDeleteWithSuggestionAndConflict),
		"DeleteWithConflict":                         plain(suite.RunTestDeleteWithConflict),
		"DeleteWithSuggestionOfDeletedObject":        plain(suite.RunTestDeleteWithSuggestionOfDeletedObject),
		"ValidateDeletionWithSuggestion":             plain(suite.RunTestValidateDeletionWithSuggestion),
		"ValidateDeletionWithOnlySuggestionValid":    plain(suite.RunTestValidateDeletionWithOnlySuggestionValid),
		"PreconditionalDeleteWithSuggestion":         plain(suite.RunTestPreconditionalDeleteWithSuggestion),
		"PreconditionalDeleteWithOnlySuggestionPass": plain(suite.RunTestPreconditionalDeleteWithOnlySuggestionPass),
		"GuaranteedUpdateWithTTL":                    plain(suite.RunTestGuaranteedUpdateWithTTL),
		"GuaranteedUpdateWithConflict":               plain(suite.RunTestGuaranteedUpdateWithConflict),
		"GuaranteedUpdateWithSuggestionAndConflict":  plain(suite.RunTestGuaranteedUpdateWithSuggestionAndConflict),
		"GuaranteedUpdate": func(ctx context.Context, t *testing.T, f fixture) {
			suite.RunTestGuaranteedUpdate(ctx, t, f, func(ctx context.Context, t *testing.T, key string) {
				must(t, f.Get(ctx, key, storage.GetOptions{}, &example.Pod{}))
			})
		},
		"GuaranteedUpdateChecksStoredData": func(ctx context.Context, t *testing.T, f fixture) {
			suite.RunTestGuaranteedUpdateChecksStoredData(ctx, t, f)
		},
		"ListResourceVersionMatch": func(ctx context.Context, t *testing.T, f fixture) { suite.RunTestListResourceVersionMatch(ctx, t, f) },
		"Stats": func(ctx context.Context, t *testing.T, f fixture) {
			suite.RunTestStats(ctx, t, f, f.codec, identity.NewEncryptCheckTransformer(), false)
		},
		"CompactRevision": func(ctx context.Context, t *testing.T, f fixture) {
			suite.RunTestCompactRevision(ctx, t, f, f.increase, f.compact)
		},
		"List": func(ctx context.Context, t *testing.T, f fixture) {
			suite.RunTestList(ctx, t, f, f.compact, false, nil)
		},
		"ConsistentList": func(ctx context.Context, t *testing.T, f fixture) {
			suite.RunTestConsistentList(ctx, t, f, f.increase, false, true, false)
		},
		"GetListNonRecursive": func(ctx context.Context, t *testing.T, f fixture) {
			suite.RunTestGetListNonRecursive(ctx, t, f.increase, f)
		},
		"GetListRecursivePrefix": plain(suite.RunTestGetListRecursivePrefix),
		"ListContinuation":       func(ctx context.Context, t *testing.T, f fixture) { suite.RunTestListContinuation(ctx, t, f, nil) },
		"ListPaginationRareObject": func(ctx context.Context, t *testing.T, f fixture) {
			suite.RunTestListPaginationRareObject(ctx, t, f, nil)
		},
		"ListContinuationWithFilter": func(ctx context.Context, t *testing.T, f fixture) {
			suite.RunTestListContinuationWithFilter(ctx, t, f, nil)
		},
		"ListInconsistentContinuation": func(ctx context.Context, t *testing.T, f fixture) {
			suite.RunTestListInconsistentContinuation(ctx, t, f, f.compact)
		},
		"ListPaging":          plain(suite.RunTestListPaging),
		"NamespaceScopedList": plain(suite.RunTestNamespaceScopedList),

		"Watch": plain(suite.RunTestWatch),
		"WatchFromZero": func(ctx context.Context, t *testing.T, f fixture) {
			suite.RunTestWatchFromZero(ctx, t, f, f.compact)
		},
		"DeleteTriggerWatch":                 plain(suite.RunTestDeleteTriggerWatch),
		"WatchFromNonZero":                   plain(suite.RunTestWatchFromNonZero),
		"DelayedWatchDelivery":               plain(suite.RunTestDelayedWatchDelivery),
		"WatchContextCancel":                 plain(suite.RunTestWatchContextCancel),
		"WatcherTimeout":                     plain(suite.RunTestWatcherTimeout),
		"WatchDeleteEventObjectHaveLatestRV": plain(suite.RunTestWatchDeleteEventObjectHaveLatestRV),
		"ClusterScopedWatch":                 plain(suite.RunTestClusterScopedWatch),
		"NamespaceScopedWatch":               plain(suite.RunTestNamespaceScopedWatch),
		"WatchDispatchBookmarkEvents": func(ctx context.Context, t *testing.T, f fixture) {
			suite.RunTestWatchDispatchBookmarkEvents(ctx, t, f, true)
		},
		"WatchBookmarksWithCorrectResourceVersion": plain(suite.RunTestOptionalWatchBookmarksWithCorrectResourceVersion),
		"SendInitialEventsBackwardCompatibility":   plain(suite.RunSendInitialEventsBackwardCompatibility),
		"WatchSemantics":                           plain(suite.RunWatchSemantics),
		"WatchSemanticInitialEventsExtended":       plain(suite.RunWatchSemanticInitialEventsExtended),
		"WatchListMatchSingle":                     plain(suite.RunWatchListMatchSingle),
	} {
		for backend, start := range map[string]func(testing.TB) etcd.Backend{"etcd": startEtcd, "memory": startMemory} {
			t.Run(name+"/"+backend, func(t *testing.T) {
				// These switch feature gates, which are the whole process's. Get's object expires, so it must not queue.
				if name != "Get" && name != "WatchSemantics" && name != "WatchSemanticInitialEventsExtended" && name != "WatchListMatchSingle" {
					t.Parallel()
				}
				run(t.Context(), t, openFixture(t, start(t)))
			})
		}
	}
}

// TestSlowWatch has one client stop reading while more changes come than stay decoded.
func TestSlowWatch(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t), t.Context()
	w, err := f.Watch(ctx, "/pods/", storage.ListOptions{Recursive: true, Predicate: storage.Everything})
	must(t, err)
	const count = journalDecoded + 500
	for i := range count {
		name := strconv.Itoa(i)
		must(t, f.Create(ctx, "/pods/a/"+name, &example.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: name}}, &example.Pod{}, 0))
	}
	for i := range count {
		event := <-w.ResultChan()
		if pod, ok := event.Object.(*example.Pod); !ok || event.Type != watch.Added || pod.Name != strconv.Itoa(i) {
			t.Fatalf("event %d is %s %v", i, event.Type, event.Object)
		}
	}
}

func TestJournalExpiresWhatItDrops(t *testing.T) {
	var j journal
	for revision := range int64(journalChanges + 10) {
		j.append(change{revision: revision + 1})
	}
	if _, oldestRevision := j.read(0, nil); oldestRevision != 10 {
		t.Errorf("a reader at the start is told that the journal begins after %d, want 10", oldestRevision)
	}
	position, _ := j.seek(10)
	if changes, _ := j.read(position, nil); len(changes) != readBatch || changes[0].revision != 11 {
		t.Errorf("a reader after revision 10 gets %d changes from %d", len(changes), changes[0].revision)
	}
}
