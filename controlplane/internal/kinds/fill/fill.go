// Package fill sets fields that a request left out.
package fill

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Zero sets a field that holds its type's zero value.
func Zero[V comparable](field *V, value V) {
	var zero V
	if *field == zero {
		*field = value
	}
}

// Nil sets an optional field that is absent.
func Nil[V any](field **V, value V) {
	if *field == nil {
		*field = new(value)
	}
}

// Key sets an entry of a map, and allocates the map if it is nil.
func Key[M ~map[K]V, K comparable, V any](field *M, key K, value V) {
	if *field == nil {
		*field = M{}
	}
	(*field)[key] = value
}

// RoundUp rounds quantities up to thousandths, the finest that the API keeps.
func RoundUp(lists ...corev1.ResourceList) {
	for _, list := range lists {
		for name, quantity := range list {
			if !quantity.RoundUp(resource.Milli) {
				list[name] = quantity
			}
		}
	}
}

// Missing copies to a list the quantities that only another has.
func Missing(list *corev1.ResourceList, from corev1.ResourceList) {
	for name, quantity := range from {
		if _, present := (*list)[name]; !present {
			Key(list, name, quantity.DeepCopy())
		}
	}
}
