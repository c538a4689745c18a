package informer

import (
	"iter"
	"math"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/minicp-dev/minicp/internal/kube"
)

// SelectorIndex finds the selectors that match an object, and evaluates only those that share a label with it. For
// example, the selector app=web,tier=front is indexed under one of its labels, say app=web, and an object labelled app=db
// never evaluates it.
//
// The zero value is empty. It is not safe for concurrent use.
type SelectorIndex struct {
	labelsOf map[kube.Key][]indexLabel
	byLabel  map[indexLabel]map[kube.Key]labels.Selector
}

// indexLabel is a label that a selector requires. A selector that requires no particular value is indexed by namespace
// alone, with an empty key.
type indexLabel struct{ namespace, key, value string }

// Set stores key's selector, which selects in key's namespace.
func (x *SelectorIndex) Set(key kube.Key, selector labels.Selector) {
	x.Delete(key)
	requirements, selects := selector.Requirements()
	if !selects {
		return
	}
	if x.labelsOf == nil {
		x.labelsOf, x.byLabel = map[kube.Key][]indexLabel{}, map[indexLabel]map[kube.Key]labels.Selector{}
	}
	x.labelsOf[key] = x.rarest(key.Namespace, requirements)
	for _, label := range x.labelsOf[key] {
		if x.byLabel[label] == nil {
			x.byLabel[label] = map[kube.Key]labels.Selector{}
		}
		x.byLabel[label][key] = selector
	}
}

// rarest returns the labels of the requirement that the fewest other selectors are indexed under.
func (x *SelectorIndex) rarest(namespace string, requirements labels.Requirements) []indexLabel {
	best, fewest := []indexLabel{{namespace: namespace}}, math.MaxInt
	for _, requirement := range requirements {
		if op := requirement.Operator(); op != selection.Equals && op != selection.DoubleEquals && op != selection.In {
			continue
		}
		var (
			allowed []indexLabel
			others  int
		)
		for _, value := range requirement.ValuesUnsorted() {
			label := indexLabel{namespace, requirement.Key(), value}
			allowed, others = append(allowed, label), others+len(x.byLabel[label])
		}
		if others < fewest {
			best, fewest = allowed, others
		}
	}
	return best
}

// Delete removes key's selector, if it has one.
func (x *SelectorIndex) Delete(key kube.Key) {
	for _, label := range x.labelsOf[key] {
		if delete(x.byLabel[label], key); len(x.byLabel[label]) == 0 {
			delete(x.byLabel, label)
		}
	}
	delete(x.labelsOf, key)
}

// Matching yields each key whose selector matches obj, once.
func (x *SelectorIndex) Matching(obj metav1.Object) iter.Seq[kube.Key] {
	return func(yield func(kube.Key) bool) {
		namespace, set := obj.GetNamespace(), labels.Set(obj.GetLabels())
		try := func(label indexLabel) bool {
			for key, selector := range x.byLabel[label] {
				if selector.Matches(set) && !yield(key) {
					return false
				}
			}
			return true
		}
		if len(x.byLabel) == 0 || !try(indexLabel{namespace: namespace}) {
			return
		}
		for key, value := range set {
			if !try(indexLabel{namespace, key, value}) {
				return
			}
		}
	}
}
