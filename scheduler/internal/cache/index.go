package cache

import (
	"iter"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// An indexKey is a label in a namespace. An empty namespace or key matches any. A group is indexed under each of
// its labels, and a selector under one label that it requires, so that each finds the other without a scan.
type indexKey struct{ namespace, key, value string }

type index[T comparable] map[indexKey]map[T]struct{}

func (x index[T]) add(keys []indexKey, item T) {
	for _, a := range keys {
		if x[a] == nil {
			x[a] = map[T]struct{}{}
		}
		x[a][item] = struct{}{}
	}
}

func (x index[T]) remove(keys []indexKey, item T) {
	for _, a := range keys {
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
		for _, a := range indexKeysOf(namespace, podLabels) {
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

func indexKeysOf(namespace string, podLabels labels.Set) []indexKey {
	keys := append(make([]indexKey, 0, len(podLabels)+1), indexKey{namespace: namespace})
	for key, value := range podLabels {
		keys = append(keys, indexKey{namespace, key, value})
	}
	return keys
}

// indexKeysFor picks the selector's requirement that currently matches the fewest groups.
func (c *Cache) indexKeysFor(scope Scope, selector labels.Selector) []indexKey {
	requirements, selectable := selector.Requirements()
	if !selectable {
		return nil
	}
	namespaces := scope.Names
	if scope.All {
		namespaces = []string{""}
	}
	under := func(key string, values ...string) (keys []indexKey) {
		for _, namespace := range namespaces {
			for _, value := range values {
				keys = append(keys, indexKey{namespace, key, value})
			}
		}
		return keys
	}
	best, fewest := under("", ""), -1
	for _, r := range requirements {
		if op := r.Operator(); op != selection.In && op != selection.Equals {
			continue
		}
		keys, groups := under(r.Key(), r.Values().UnsortedList()...), 0
		for indexed := range c.groupsUnder(keys) {
			groups += len(indexed)
		}
		if fewest < 0 || groups < fewest {
			best, fewest = keys, groups
		}
	}
	return best
}

func (c *Cache) groupsUnder(keys []indexKey) iter.Seq[map[*group]struct{}] {
	return func(yield func(map[*group]struct{}) bool) {
		for _, a := range keys {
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
