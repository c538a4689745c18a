package readiness

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
)

var (
	pods         = corev1.SchemeGroupVersion.WithResource("pods")
	claims       = corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims")
	volumes      = corev1.SchemeGroupVersion.WithResource("persistentvolumes")
	nodes        = corev1.SchemeGroupVersion.WithResource("nodes")
	events       = corev1.SchemeGroupVersion.WithResource("events")
	configMaps   = corev1.SchemeGroupVersion.WithResource("configmaps")
	secrets      = corev1.SchemeGroupVersion.WithResource("secrets")
	accounts     = corev1.SchemeGroupVersion.WithResource("serviceaccounts")
	quotas       = corev1.SchemeGroupVersion.WithResource("resourcequotas")
	replicaSets  = appsv1.SchemeGroupVersion.WithResource("replicasets")
	statefulSets = appsv1.SchemeGroupVersion.WithResource("statefulsets")
	classes      = storagev1.SchemeGroupVersion.WithResource("storageclasses")
	drivers      = storagev1.SchemeGroupVersion.WithResource("csidrivers")

	deviceClaims         = resourcev1.SchemeGroupVersion.WithResource("resourceclaims")
	deviceClaimTemplates = resourcev1.SchemeGroupVersion.WithResource("resourceclaimtemplates")
)

// object has its Go type if client-go knows one, and is unstructured otherwise.
type object interface {
	metav1.Object
	runtime.Object
}

func refOf(obj object) Ref {
	return Ref{Kind: obj.GetObjectKind().GroupVersionKind().Kind, Namespace: obj.GetNamespace(), Name: obj.GetName()}
}

type query struct {
	resource                  schema.GroupVersionResource
	namespace, labels, fields string
}

func named(resource schema.GroupVersionResource, namespace, name string) query {
	return query{resource: resource, namespace: namespace, fields: fields.OneTermEqualSelector("metadata.name", name).String()}
}

// view is a lazy cache for diagnoses. It lists each query on first use and, during a wait, watches it.
type view struct {
	ctx     context.Context
	client  *Client
	sources map[query]*source
	// changed is signalled on each watch event. It is nil in a view that does not watch.
	changed chan struct{}
	watches sync.WaitGroup
	// discovered is set once discovery has been refreshed.
	discovered bool

	// failure is the first read error of this round. depth limits the recursion through objects that block each other's
	// deletion.
	failure error
	depth   int
	// sawUnreadable is set once this round has produced an Unreadable finding.
	sawUnreadable bool
	// behaviorState is nil until this round needs it.
	behaviorState *behaviorState
	// namedQueries counts the reads by name of this round, for each resource and namespace.
	namedQueries map[query]int
}

type source struct {
	used bool
	err  error
	stop context.CancelFunc

	mu      sync.Mutex
	objects map[Ref]object
	sorted  []object
	ended   bool
}

func (v *view) source(q query) *source {
	s := v.sources[q]
	if s == nil {
		s = v.open(q)
		v.sources[q] = s
	}
	s.used = true
	if s.err != nil && v.failure == nil {
		v.failure = s.err
	}
	return s
}

func (v *view) open(q query) *source {
	s := &source{objects: map[Ref]object{}, stop: func() {}}
	resource, options := v.client.dynamic.Resource(q.resource).Namespace(q.namespace), metav1.ListOptions{LabelSelector: q.labels, FieldSelector: q.fields}
	list, err := resource.List(v.ctx, options)
	if err != nil {
		s.err, s.ended = fmt.Errorf("reading %s: %w", q.resource.GroupResource(), err), true
		return s
	}
	for i := range list.Items {
		s.apply(watch.Added, &list.Items[i])
	}
	if v.changed == nil {
		return s
	}
	ctx, stop := context.WithCancel(v.ctx)
	s.stop, options.ResourceVersion = stop, list.GetResourceVersion()
	v.watches.Go(func() {
		if changes, err := resource.Watch(ctx, options); err == nil {
			for change := range changes.ResultChan() {
				obj, ok := change.Object.(*unstructured.Unstructured)
				if !ok || change.Type == watch.Error {
					break
				}
				s.apply(change.Type, obj)
				v.signal()
			}
			changes.Stop()
		}
		// Pause, so that a watch that fails at once does not cause a busy loop of lists.
		if pause(ctx, retryPause) {
			s.mu.Lock()
			s.ended = true
			s.mu.Unlock()
			v.signal()
		}
	})
	return s
}

func (v *view) signal() {
	select {
	case v.changed <- struct{}{}:
	default:
	}
}

func (s *source) apply(change watch.EventType, raw *unstructured.Unstructured) {
	var obj object = raw
	if blank, err := scheme.Scheme.New(raw.GroupVersionKind()); err == nil {
		if typed, ok := blank.(object); ok && runtime.DefaultUnstructuredConverter.FromUnstructured(raw.Object, typed) == nil {
			obj = typed
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	key := Ref{Namespace: obj.GetNamespace(), Name: obj.GetName()}
	s.sorted = nil
	if change == watch.Deleted {
		delete(s.objects, key)
	} else {
		s.objects[key] = obj
	}
}

// prune begins a round of diagnosis. It drops the sources that the last round did not use, and those whose watch has
// ended, so that they are listed again. Sources whose list failed are dropped only if failedToo is set.
func (v *view) prune(failedToo bool) {
	maps.DeleteFunc(v.sources, func(_ query, s *source) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		drop := !s.used || (s.ended && (s.err == nil || failedToo))
		s.used = false
		if drop {
			s.stop()
		}
		return drop
	})
	v.failure, v.sawUnreadable, v.behaviorState, v.namedQueries = nil, false, nil, nil
}

// incomplete reports whether any read, even an optional one, failed with a transient error.
func (v *view) incomplete() bool {
	for _, s := range v.sources {
		if s.used && s.err != nil && transient(s.err, true) {
			return true
		}
	}
	return false
}

func (v *view) close() {
	for _, s := range v.sources {
		s.stop()
	}
	v.watches.Wait()
}

// list returns objects in order of name.
func list[T object](v *view, q query) (objects []T) {
	s := v.source(q)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sorted == nil {
		s.sorted = slices.SortedFunc(maps.Values(s.objects), func(a, b object) int {
			return cmp.Or(cmp.Compare(a.GetName(), b.GetName()), cmp.Compare(a.GetNamespace(), b.GetNamespace()))
		})
	}
	for _, obj := range s.sorted {
		if typed, ok := obj.(T); ok {
			objects = append(objects, typed)
		}
	}
	return objects
}

// lookup returns the named object from a query's results, or nil. So one query can serve the claims of a thousand pods.
func lookup[T object](v *view, q query, name string) T {
	s := v.source(q)
	s.mu.Lock()
	defer s.mu.Unlock()
	obj, _ := s.objects[Ref{Namespace: q.namespace, Name: name}].(T)
	return obj
}

// maxNamed is how many objects of one resource and namespace get a query each. Further ones share a query for all.
const maxNamed = 32

func get[T object](v *view, resource schema.GroupVersionResource, namespace, name string) T {
	all, one := query{resource: resource, namespace: namespace}, named(resource, namespace, name)
	if s := v.sources[one]; s != nil && s.used {
		return lookup[T](v, one, name)
	}
	if v.namedQueries == nil {
		v.namedQueries = map[query]int{}
	}
	v.namedQueries[all]++
	// RBAC may allow only the queries by name.
	if v.namedQueries[all] > maxNamed && v.attempt(func() { v.source(all) }) == nil {
		return lookup[T](v, all, name)
	}
	return lookup[T](v, one, name)
}

// optionally runs reads whose errors do not affect the diagnosis.
func (v *view) optionally(read func()) {
	before := v.failure
	read()
	v.failure = before
}

// ifReadable returns the result of diagnose if it is Ready or all its reads succeeded, and Unreadable otherwise. An
// unreadable object is unknown, not missing, and does not affect the diagnoses of other objects.
func (v *view) ifReadable(ref Ref, diagnose func() Diagnosis) (d Diagnosis) {
	if err := v.attempt(func() { d = diagnose() }); err != nil && d.State != Ready {
		return v.unreadable(ref, err)
	}
	return d
}

func (v *view) unreadable(ref Ref, err error) Diagnosis {
	v.sawUnreadable = true
	return newDiagnosis(Progressing, ref, Unreadable, "cannot be checked: %v", err)
}

// attempt is like optionally, but returns the first read error.
func (v *view) attempt(read func()) (err error) {
	v.optionally(func() {
		v.failure = nil
		read()
		err = v.failure
	})
	return err
}
