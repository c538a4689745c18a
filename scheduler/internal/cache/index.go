package cache

import (
	"iter"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// An anchor is a label in a namespace. An empty namespace stands for any, and so
// does an empty key. A group is filed under all its labels, and a selector under
// one label that it demands, so that each finds the other without a scan.
type anchor struct{ namespace, key, value string }

type index[T comparable] map[anchor]map[T]struct{}

func (x index[T]) add(anchors []anchor, item T) {
	for _, a := range anchors {
		if x[a] == nil {
			x[a] = map[T]struct{}{}
		}
		x[a][item] = struct{}{}
	}
}

func (x index[T]) remove(anchors []anchor, item T) {
	for _, a := range anchors {
		if delete(x[a], item); len(x[a]) == 0 {
			delete(x, a)
		}
	}
}

// candidates yields, once each, the selectors that might match a pod.
func (x index[T]) candidates(namespace string, podLabels labels.Set) iter.Seq[T] {
	return func(yield func(T) bool) {
		if len(x) == 0 {
			return
		}
		for _, a := range anchorsOf(namespace, podLabels) {
			for _, a.namespace = range [...]string{namespace, ""} {
				for item := range x[a] {
					if !yield(item) {
						return
					}
				}
			}
		}
	}
}

func anchorsOf(namespace string, podLabels labels.Set) []anchor {
	anchors := append(make([]anchor, 0, len(podLabels)+1), anchor{namespace: namespace})
	for key, value := range podLabels {
		anchors = append(anchors, anchor{namespace, key, value})
	}
	return anchors
}

// anchorsFor picks the demand that the fewest groups meet at present.
func (c *Cache) anchorsFor(scope Scope, selector labels.Selector) []anchor {
	requirements, selectable := selector.Requirements()
	if !selectable {
		return nil
	}
	namespaces := scope.Names
	if scope.All {
		namespaces = []string{""}
	}
	under := func(key string, values ...string) (anchors []anchor) {
		for _, namespace := range namespaces {
			for _, value := range values {
				anchors = append(anchors, anchor{namespace, key, value})
			}
		}
		return anchors
	}
	best, fewest := under("", ""), -1
	for _, r := range requirements {
		if op := r.Operator(); op != selection.In && op != selection.Equals {
			continue
		}
		anchors, groups := under(r.Key(), r.Values().UnsortedList()...), 0
		for filed := range c.groupsUnder(anchors) {
			groups += len(filed)
		}
		if fewest < 0 || groups < fewest {
			best, fewest = anchors, groups
		}
	}
	return best
}

func (c *Cache) groupsUnder(anchors []anchor) iter.Seq[map[*group]struct{}] {
	return func(yield func(map[*group]struct{}) bool) {
		for _, a := range anchors {
			if a.namespace != "" {
				if !yield(c.groupIndex[a]) {
					return
				}
				continue
			}
			for a.namespace = range c.namespaces {
				if !yield(c.groupIndex[a]) {
					return
				}
			}
		}
	}
}
