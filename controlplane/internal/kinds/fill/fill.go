// Package fill sets fields that a request left out.
package fill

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

// Key sets an entry of a map, which it makes if need be.
func Key[M ~map[K]V, K comparable, V any](field *M, key K, value V) {
	if *field == nil {
		*field = M{}
	}
	(*field)[key] = value
}
