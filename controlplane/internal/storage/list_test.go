package storage

import (
	"fmt"
	"io"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/apis/example"
	"k8s.io/apiserver/pkg/storage"
)

func podPredicate(label labels.Set, field fields.Set) storage.SelectionPredicate {
	return storage.SelectionPredicate{Label: label.AsSelector(), Field: field.AsSelector(), GetAttrs: func(obj runtime.Object) (labels.Set, fields.Set, error) {
		pod := obj.(*example.Pod)
		return pod.Labels, fields.Set{"spec.nodeName": pod.Spec.NodeName}, nil
	}}
}

func (f fixture) putPod(t *testing.T, namespace, name, node, app string) {
	t.Helper()
	must(t, f.GuaranteedUpdate(t.Context(), "/pods/"+namespace+"/"+name, &example.Pod{}, true, nil,
		func(runtime.Object, storage.ResponseMeta) (runtime.Object, *uint64, error) {
			return &example.Pod{
				ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: labels.Set{"app": app}}, Spec: example.PodSpec{NodeName: node},
			}, nil, nil
		}, nil))
}

// unreadable stands in for the etcd store, and panics if a list reaches it.
type unreadable struct{ storage.Interface }

func (unreadable) Versioner() storage.Versioner { return storage.APIObjectVersioner{} }

func TestPagesFromTheCacheAreThoseOfEtcd(t *testing.T) {
	t.Parallel()
	f, random := newFixture(t), rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	write := func() {
		namespace, name := pick("a", "a-b", "b"), strconv.Itoa(random.IntN(12))
		if random.IntN(4) > 0 {
			f.putPod(t, namespace, name, pick("", "n", "n1"), pick("x", "y"))
			return
		}
		err := f.Delete(t.Context(), "/pods/"+namespace+"/"+name, &example.Pod{}, nil, storage.ValidateAllObjectFunc, nil, storage.DeleteOptions{})
		if !storage.IsNotFound(err) {
			must(t, err)
		}
	}
	cacheOnly := *f.store
	cacheOnly.Interface = unreadable{}
	for round := range 150 {
		key, label, field := group+"/pods/"+pick("", "a", "b", "c"), labels.Set{}, fields.Set{}
		if random.IntN(3) == 0 {
			label["app"] = "x"
		}
		if random.IntN(3) == 0 {
			field["spec.nodeName"] = pick("", "n", "n1")
		}
		options := storage.ListOptions{Recursive: true, Predicate: podPredicate(label, field)}
		options.Predicate.Limit = random.Int64N(6)
		for more := true; more; more = options.Predicate.Continue != "" {
			write()
			write()
			var got, want example.PodList
			must(t, cacheOnly.GetList(t.Context(), key, options, &got))
			must(t, f.Interface.GetList(t.Context(), key, options, &want))
			options.Predicate.Continue = want.Continue
			if len(field) > 0 && got.Continue == "" {
				// The index knows that no pod of the node follows. etcd's next page has to be empty.
				want.Continue = ""
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Fatalf("round %d, %s with %v and %v (-etcd +cache):\n%s", round, key, label, field, diff)
			}
		}
	}
}

func TestAListExaminesOnlyWhatItReturns(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for i := range 100 {
		f.putPod(t, "a", strconv.Itoa(i), fmt.Sprint("n", i%25), "x")
	}
	for _, test := range []struct {
		key         string
		field       fields.Set
		limit, want int64
	}{{"/pods/", nil, 1, 1}, {"/pods/empty", nil, 0, 0}, {"/pods/", fields.Set{"spec.nodeName": "n1"}, 0, 4}} {
		selected, err := f.selection(group+test.key, storage.ListOptions{Recursive: true, Predicate: podPredicate(nil, test.field)})
		must(t, err)
		counter := &countingSelector{Selector: labels.Everything()}
		selected.predicate.Label, selected.predicate.Limit = counter, test.limit
		items, _, err := selected.page(t.Context(), selected.snapshot(), selected.key)
		must(t, err)
		if int64(len(items)) != test.want || counter.calls > 2*test.want {
			t.Errorf("%+v: %d items after %d matches", test, len(items), counter.calls)
		}
	}
}

type countingSelector struct {
	labels.Selector
	calls int64
}

func (c *countingSelector) Matches(labels.Labels) bool {
	c.calls++
	return true
}

func TestAChangeWakesOnlyTheWatchesThatItCanConcern(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.putPod(t, "a", "web", "n1", "x")
	subscribe := func(key string, recursive bool, label labels.Set, field fields.Set) *subscription {
		selected, err := f.selection(group+key, storage.ListOptions{Recursive: recursive, Predicate: podPredicate(label, field)})
		must(t, err)
		return f.cache.journal.subscribe(selected, selected.snapshot().position)
	}
	onNode := func(name string) *subscription {
		return subscribe("/pods/", true, nil, fields.Set{"spec.nodeName": name})
	}
	ofApp := func(name string) *subscription { return subscribe("/pods/", true, labels.Set{"app": name}, nil) }
	concerned := []*subscription{
		subscribe("/pods/", true, nil, nil), subscribe("/pods/a", true, nil, nil), subscribe("/pods/a/web", false, nil, nil),
		onNode("n1"), onNode("n2"), ofApp("x"), ofApp("y"),
	}
	others := []*subscription{subscribe("/pods/b", true, nil, nil), subscribe("/pods/a/we", false, nil, nil), onNode(""), onNode("n3"), ofApp("z")}
	f.putPod(t, "a", "web", "n2", "y")
	for i, sub := range concerned {
		if changes, _ := f.cache.journal.next(sub, nil); len(sub.wake) != 1 || len(changes) != 1 {
			t.Errorf("concerned watch %d has %d wake-ups and %d changes", i, len(sub.wake), len(changes))
		}
	}
	for i, sub := range others {
		if len(sub.wake) != 0 {
			t.Errorf("other watch %d was woken", i)
		}
	}
}

func TestWatchesEncodeAnEventOnceForEachFormat(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	watches := []<-chan watch.Event{f.watchAll(t), f.watchAll(t), f.watchAll(t), f.watchAll(t)}
	f.createPod(t, "pod", 0)
	var events []watch.Event
	for _, w := range watches {
		events = append(events, <-w)
	}
	encodings := 0
	for i, format := range []runtime.Identifier{"json", "protobuf", "json", "protobuf"} {
		must(t, events[i].Object.(runtime.CacheableObject).CacheEncode(format, func(runtime.Object, io.Writer) error {
			encodings++
			return nil
		}, io.Discard))
	}
	if encodings != 2 {
		t.Errorf("four watches in two formats took %d encodings", encodings)
	}
}
