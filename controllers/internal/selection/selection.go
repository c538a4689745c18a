// Package selection indexes which pods each Service, PodDisruptionBudget or HorizontalPodAutoscaler selects. A pod
// event is matched only against the selectors that share a label with the pod, and a lookup does not scan the namespace.
package selection

import (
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

	mu         sync.Mutex
	namespaces map[string]*namespace
	selectors  informer.SelectorIndex
}

// namespace is the state of a namespace that has any selection.
type namespace struct {
	selections map[string]*selection
	// byLabel holds the names of the pods by label key and value, for the keys that selectors have required.
	byLabel map[string]map[string]sets.Set[string]
}

type selection struct {
	selector string
	members  sets.Set[string]
}

// New returns an Index. It calls changed with each key that selects a pod when that pod is added, deleted or
// relabelled, or has an update for which matters returns true.
func New(pods informer.Cache[*corev1.Pod], matters func(old, current *corev1.Pod) bool, changed func(kube.Key)) *Index {
	x := &Index{pods: pods, namespaces: map[string]*namespace{}}
	pods.OnChange(func(old, current *corev1.Pod) {
		x.mu.Lock()
		defer x.mu.Unlock()
		ns := x.namespaces[informer.Latest(old, current).Namespace]
		if ns == nil {
			return
		}
		if old != nil && current != nil && maps.Equal(old.Labels, current.Labels) {
			if matters(old, current) {
				for key := range x.selectors.Matching(current) {
					changed(key)
				}
			}
			return
		}
		if old != nil {
			for label, byValue := range ns.byLabel {
				if value, ok := old.Labels[label]; ok && byValue[value].Delete(old.Name).Len() == 0 {
					delete(byValue, value)
				}
			}
			for key := range x.selectors.Matching(old) {
				ns.selections[key.Name].members.Delete(old.Name)
				changed(key)
			}
		}
		if current != nil {
			for label, byValue := range ns.byLabel {
				insert(byValue, label, current)
			}
			for key := range x.selectors.Matching(current) {
				ns.selections[key.Name].members.Insert(current.Name)
				changed(key)
			}
		}
	})
	return x
}

func insert(byValue map[string]sets.Set[string], label string, pod *corev1.Pod) {
	if value, ok := pod.Labels[label]; ok {
		if byValue[value] == nil {
			byValue[value] = sets.New[string]()
		}
		byValue[value].Insert(pod.Name)
	}
}

// Selecting returns the tracked keys that select any of the pods.
func (x *Index) Selecting(pods []*corev1.Pod) sets.Set[kube.Key] {
	x.mu.Lock()
	defer x.mu.Unlock()
	keys := sets.New[kube.Key]()
	for _, pod := range pods {
		for key := range x.selectors.Matching(pod) {
			keys.Insert(key)
		}
	}
	return keys
}

// Pods returns the pods in key's namespace that selector matches, sorted by name, and tracks them from now on. Calls
// for one key must not overlap.
func (x *Index) Pods(key kube.Key, selector labels.Selector) (pods []*corev1.Pod) {
	if _, selects := selector.Requirements(); !selects {
		x.Forget(key)
		return nil
	}
	names := x.members(key, selector)
	slices.Sort(names)
	for _, name := range names {
		// The cache may be a change ahead of the handler.
		if pod := x.pods.Get(key.Namespace, name); pod != nil && selector.Matches(labels.Set(pod.Labels)) {
			pods = append(pods, pod)
		}
	}
	return pods
}

func (x *Index) members(key kube.Key, selector labels.Selector) []string {
	text := selector.String()
	x.mu.Lock()
	defer x.mu.Unlock()
	ns := x.namespaces[key.Namespace]
	if ns == nil {
		ns = &namespace{selections: map[string]*selection{}, byLabel: map[string]map[string]sets.Set[string]{}}
		x.namespaces[key.Namespace] = ns
	}
	s := ns.selections[key.Name]
	if s == nil || s.selector != text {
		s = &selection{text, sets.New[string]()}
		for _, pod := range x.candidates(key.Namespace, selector) {
			if pod != nil && selector.Matches(labels.Set(pod.Labels)) {
				s.members.Insert(pod.Name)
			}
		}
		ns.selections[key.Name] = s
		x.selectors.Set(key, selector)
	}
	return s.members.UnsortedList()
}

// candidates returns the pods with the rarest label that selector requires, or else all pods of the namespace. A pod
// that has just been deleted is nil.
func (x *Index) candidates(namespace string, selector labels.Selector) (pods []*corev1.Pod) {
	var (
		rarest  sets.Set[string]
		found   bool
		byLabel = x.namespaces[namespace].byLabel
	)
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		label := requirement.Key()
		value, exact := selector.RequiresExactMatch(label)
		if !exact {
			continue
		}
		if byLabel[label] == nil {
			byLabel[label] = map[string]sets.Set[string]{}
			for _, pod := range x.pods.InNamespace(namespace) {
				insert(byLabel[label], label, pod)
			}
		}
		if names := byLabel[label][value]; !found || len(names) < len(rarest) {
			rarest, found = names, true
		}
	}
	if !found {
		return x.pods.InNamespace(namespace)
	}
	for name := range rarest {
		pods = append(pods, x.pods.Get(namespace, name))
	}
	return pods
}

// Forget stops tracking key's pods.
func (x *Index) Forget(key kube.Key) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.selectors.Delete(key)
	if ns := x.namespaces[key.Namespace]; ns != nil {
		if delete(ns.selections, key.Name); len(ns.selections) == 0 {
			delete(x.namespaces, key.Namespace)
		}
	}
}
