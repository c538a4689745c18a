// Package selection indexes which pods each Service or PodDisruptionBudget selects. A pod event is matched only against
// the selectors that share a label with the pod, and a lookup does not scan the namespace.
//
// For example, the selector app=web,tier=front is indexed under one of its labels, say app=web. An event for a pod
// labelled app=db never evaluates it.
package selection

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
)

// Index holds one selection for each key that has asked for its pods.
type Index struct {
	pods informer.Cache[*corev1.Pod]

	mu      sync.Mutex
	byKey   map[kube.Key]*selection
	byLabel map[indexLabel][]*selection
}

// indexLabel is a label that a selector requires. A selector that requires no exact label is indexed by namespace
// alone, with an empty key.
type indexLabel struct{ namespace, key, value string }

type selection struct {
	key        kube.Key
	selector   labels.Selector
	indexLabel indexLabel
	members    sets.Set[string]
}

// New returns an Index. It calls changed with each key that selects a pod when that pod is added, deleted or
// relabelled, or has an update for which matters returns true.
func New(pods informer.Cache[*corev1.Pod], matters func(old, current *corev1.Pod) bool, changed func(kube.Key)) *Index {
	x := &Index{pods: pods, byKey: map[kube.Key]*selection{}, byLabel: map[indexLabel][]*selection{}}
	pods.OnChange(func(old, current *corev1.Pod) {
		x.mu.Lock()
		defer x.mu.Unlock()
		if len(x.byKey) == 0 {
			return
		}
		if old != nil && current != nil && maps.Equal(old.Labels, current.Labels) {
			if matters(old, current) {
				x.each(current, func(s *selection) { changed(s.key) })
			}
			return
		}
		x.each(old, func(s *selection) { s.members.Delete(old.Name); changed(s.key) })
		x.each(current, func(s *selection) { s.members.Insert(current.Name); changed(s.key) })
	})
	return x
}

func (x *Index) each(pod *corev1.Pod, visit func(*selection)) {
	if pod == nil {
		return
	}
	try := func(a indexLabel) {
		for _, s := range x.byLabel[a] {
			if s.selector.Matches(labels.Set(pod.Labels)) {
				visit(s)
			}
		}
	}
	try(indexLabel{namespace: pod.Namespace})
	for key, value := range pod.Labels {
		try(indexLabel{pod.Namespace, key, value})
	}
}

// Pods returns the pods in key's namespace that selector matches, sorted by name, and tracks them from now on. Calls
// for one key must not overlap.
func (x *Index) Pods(key kube.Key, selector labels.Selector) []*corev1.Pod {
	requirements, selects := selector.Requirements()
	if !selects {
		x.Forget(key)
		return nil
	}
	var pods []*corev1.Pod
	names, known := x.members(key, selector)
	if !known {
		// Start tracking before listing, so that no change is missed in between.
		x.track(key, selector, requirements)
		pods = x.pods.InNamespace(key.Namespace)
	}
	for _, name := range names {
		pods = append(pods, x.pods.Get(key.Namespace, name))
	}
	pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return pod == nil || !selector.Matches(labels.Set(pod.Labels)) })
	if !known {
		x.mu.Lock()
		for _, pod := range pods {
			x.byKey[key].members.Insert(pod.Name)
		}
		x.mu.Unlock()
	}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	return pods
}

func (x *Index) members(key kube.Key, selector labels.Selector) ([]string, bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if s := x.byKey[key]; s != nil && s.selector.String() == selector.String() {
		return s.members.UnsortedList(), true
	}
	return nil, false
}

func (x *Index) track(key kube.Key, selector labels.Selector, requirements labels.Requirements) {
	x.Forget(key)
	x.mu.Lock()
	defer x.mu.Unlock()
	s := &selection{key: key, selector: selector, indexLabel: indexLabel{namespace: key.Namespace}, members: sets.New[string]()}
	for _, requirement := range requirements {
		if value, exact := selector.RequiresExactMatch(requirement.Key()); exact {
			if a := (indexLabel{key.Namespace, requirement.Key(), value}); s.indexLabel.key == "" || len(x.byLabel[a]) < len(x.byLabel[s.indexLabel]) {
				s.indexLabel = a
			}
		}
	}
	x.byKey[key], x.byLabel[s.indexLabel] = s, append(x.byLabel[s.indexLabel], s)
}

// Forget stops tracking key's pods.
func (x *Index) Forget(key kube.Key) {
	x.mu.Lock()
	defer x.mu.Unlock()
	s := x.byKey[key]
	if s == nil {
		return
	}
	delete(x.byKey, key)
	x.byLabel[s.indexLabel] = slices.DeleteFunc(x.byLabel[s.indexLabel], func(other *selection) bool { return other == s })
	if len(x.byLabel[s.indexLabel]) == 0 {
		delete(x.byLabel, s.indexLabel)
	}
}
