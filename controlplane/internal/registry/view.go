package registry

import (
	"k8s.io/apimachinery/pkg/conversion"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/registry/rest"
)

// View declares a second API version of a stored kind. T stays the type that is
// stored; the scheme converts to and from the version's own.
type View[T Object] struct {
	// Of is the stored resource.
	Of schema.GroupResource
	// Kind has the view's group version, names and rules.
	Kind Kind[T]
	// Register adds the conversions, defaults and field selectors of the version's own type.
	Register func(*runtime.Scheme) error
}

// Resource implements Declaration.
func (v View[T]) Resource() schema.GroupVersionResource { return v.Kind.Resource() }

// AddToScheme implements Declaration.
func (v View[T]) AddToScheme(scheme *runtime.Scheme) error { return v.Register(scheme) }

// Open implements Declaration.
func (v View[T]) Open(host *Host) (func() map[string]rest.Storage, error) {
	return func() map[string]rest.Storage {
		store, rules := *StoreOf[T](host, v.Of).Store, v.Kind.newStrategy(host)
		store.CreateStrategy, store.UpdateStrategy, store.ResetFieldsStrategy = rules, rules, rules
		store.DestroyFunc = nil // the storage belongs to the stored resource
		return (&Store[T]{Store: &store, kind: v.Kind, host: host}).wire()
	}, nil
}

// AddConversion registers a conversion that cannot fail.
func AddConversion[A, B any](scheme *runtime.Scheme, convert func(in *A, out *B)) error {
	return scheme.AddConversionFunc((*A)(nil), (*B)(nil), func(in, out any, _ conversion.Scope) error {
		convert(in.(*A), out.(*B))
		return nil
	})
}

// ConvertAll converts the items of a list.
func ConvertAll[A, B any](in []A, convert func(in *A, out *B)) []B {
	out := make([]B, len(in))
	for i := range in {
		convert(&in[i], &out[i])
	}
	return out
}
