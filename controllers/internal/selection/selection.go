// Package selection indexes which pods each Service, PodDisruptionBudget or HorizontalPodAutoscaler selects. A pod
// event is matched only against the selectors that share a label with the pod, and a lookup does not scan the namespace.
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

	mu        sync.Mutex
	byKey     map[kube.Key]*selection
	selectors informer.SelectorIndex
}

type selection struct {
	selector labels.Selector
	members  sets.Set[string]
}

// New returns an Index. It calls changed with each key that selects a pod when that pod is added, deleted or
// relabelled, or has an update for which matters returns true.
func New(pods informer.Cache[*corev1.Pod], matters func(old, current *corev1.Pod) bool, changed func(kube.Key)) *Index {
	x := &Index{pods: pods, byKey: map[kube.Key]*selection{}}
	pods.OnChange(func(old, current *corev1.Pod) {
		x.mu.Lock()
		defer x.mu.Unlock()
		if len(x.byKey) == 0 {
			return
		}
		if old != nil && current != nil && maps.Equal(old.Labels, current.Labels) {
			if matters(old, current) {
				x.each(current, changed)
			}
			return
		}
		x.each(old, func(key kube.Key) { x.byKey[key].members.Delete(old.Name); changed(key) })
		x.each(current, func(key kube.Key) { x.byKey[key].members.Insert(current.Name); changed(key) })
	})
	return x
}

func (x *Index) each(pod *corev1.Pod, visit func(kube.Key)) {
	if pod == nil {
		return
	}
	for key := range x.selectors.Matching(pod) {
		visit(key)
	}
}

// Selecting returns the tracked keys that select any of the pods.
func (x *Index) Selecting(pods []*corev1.Pod) sets.Set[kube.Key] {
	x.mu.Lock()
	defer x.mu.Unlock()
	keys := sets.New[kube.Key]()
	for _, pod := range pods {
		x.each(pod, func(key kube.Key) { keys.Insert(key) })
	}
	return keys
}

// Pods returns the pods in key's namespace that selector matches, sorted by name, and tracks them from now on. Calls
// for one key must not overlap.
func (x *Index) Pods(key kube.Key, selector labels.Selector) []*corev1.Pod {
	if _, selects := selector.Requirements(); !selects {
		x.Forget(key)
		return nil
	}
	var pods []*corev1.Pod
	names, known := x.members(key, selector)
	if !known {
		// Start tracking before listing, so that no change is missed in between.
		x.track(key, selector)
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

func (x *Index) track(key kube.Key, selector labels.Selector) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.byKey[key] = &selection{selector: selector, members: sets.New[string]()}
	x.selectors.Set(key, selector)
}

// Forget stops tracking key's pods.
func (x *Index) Forget(key kube.Key) {
	x.mu.Lock()
	defer x.mu.Unlock()
	delete(x.byKey, key)
	x.selectors.Delete(key)
}
