// Package check collects the errors of an object's fields, and holds the checks
// that several kinds share.
package check

import (
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Field is a field path that errors can be reported at. The field.Path is
// built only for an error, so that checking a valid object costs little.
type Field struct {
	errs   *field.ErrorList
	parent *Field
	step   step
	name   string
	index  int
}

type step uint8

const (
	byName step = iota
	byIndex
	byKey
)

// Root returns the top of an object that has no errors yet.
func Root() *Field { return &Field{errs: new(field.ErrorList)} }

// At returns the field of that name, which may be a dotted path.
func (f *Field) At(name string) *Field { return &Field{errs: f.errs, parent: f, name: name} }

// Index returns an element of a list.
func (f *Field) Index(i int) *Field { return &Field{errs: f.errs, parent: f, step: byIndex, index: i} }

// Key returns an entry of a map.
func (f *Field) Key(key string) *Field {
	return &Field{errs: f.errs, parent: f, step: byKey, name: key}
}

// Each yields the elements of the list at f.
func Each[T any](f *Field, items []T) iter.Seq2[*Field, *T] {
	return func(yield func(*Field, *T) bool) {
		for i := range items {
			if !yield(f.Index(i), &items[i]) {
				return
			}
		}
	}
}

// Path returns the field's path, which is nil at the root.
func (f *Field) Path() *field.Path {
	switch {
	case f.parent == nil:
		return nil
	case f.step == byIndex:
		return f.parent.Path().Index(f.index)
	case f.step == byKey:
		return f.parent.Path().Key(f.name)
	}
	return f.parent.Path().Child(f.name)
}

// Errors returns all that has been reported anywhere in the object.
func (f *Field) Errors() field.ErrorList { return *f.errs }

// Add reports errors that carry their own paths.
func (f *Field) Add(errs ...*field.Error) { *f.errs = append(*f.errs, errs...) }

// Ratchet runs validate, but leaves out the errors that validateOld finds too. So an object that was
// stored under an older version or other gates can still be updated. validateOld runs only if there are errors.
func (f *Field) Ratchet(validate, validateOld func(root *Field)) {
	earlier := len(*f.errs)
	if validate(f); len(*f.errs) == earlier {
		return
	}
	old, known := Root(), Seen[string]{}
	validateOld(old)
	for _, err := range old.Errors() {
		known.Repeated(err.Error())
	}
	added := slices.DeleteFunc((*f.errs)[earlier:], func(err *field.Error) bool { return known.Has(err.Error()) })
	*f.errs = (*f.errs)[:earlier+len(added)]
}

// Required reports that the field is missing.
func (f *Field) Required(detail string) { f.Add(field.Required(f.Path(), detail)) }

// Invalid reports a bad value.
func (f *Field) Invalid(value any, detail string) { f.Add(field.Invalid(f.Path(), value, detail)) }

// Forbidden reports a field that may not be set, or changed, here.
func (f *Field) Forbidden(detail string) { f.Add(field.Forbidden(f.Path(), detail)) }

// Duplicate reports a value that must occur once.
func (f *Field) Duplicate(value any) { f.Add(field.Duplicate(f.Path(), value)) }

// NotFound reports a reference to something that the object lacks.
func (f *Field) NotFound(value any) { f.Add(field.NotFound(f.Path(), value)) }

// ForbidIf reports the field as forbidden if it is set.
func (f *Field) ForbidIf(set bool, detail string) {
	if set {
		f.Forbidden(detail)
	}
}

// InvalidIf reports a value if it is bad. The value is boxed either way, so keep it off hot paths.
func (f *Field) InvalidIf(bad bool, value any, detail string) {
	if bad {
		f.Invalid(value, detail)
	}
}

// RequireIf reports the field as missing if it is, and tells whether it is there.
func (f *Field) RequireIf(missing bool, detail string) bool {
	if missing {
		f.Required(detail)
	}
	return !missing
}

// Require reports an empty string as missing, and tells whether there is one.
func (f *Field) Require(value string) bool { return f.RequireIf(value == "", "") }

// MaxLength bounds a length in bytes, and tells whether it is within the bound.
func (f *Field) MaxLength(length, limit int) bool {
	if length > limit {
		f.Add(field.TooLong(f.Path(), "", limit))
	}
	return length <= limit
}

// MaxItems bounds the size of a list or map, and tells whether it is within the bound.
func (f *Field) MaxItems(count, limit int) bool {
	if count > limit {
		f.Add(field.TooMany(f.Path(), count, limit))
	}
	return count <= limit
}

// Immutable reports a change. It compares by reflection.
func (f *Field) Immutable(value, old any) {
	if Differ(value, old) {
		f.Invalid(value, apivalidation.FieldImmutableErrorMsg)
	}
}

// Differ compares semantically: an empty list equals a missing one, and 1000m equals 1.
func Differ(a, b any) bool { return !equality.Semantic.DeepEqual(a, b) }

// OneOf checks an enumeration, and tells whether the value belongs to it.
func OneOf[T ~string](f *Field, value T, allowed ...T) bool {
	if slices.Contains(allowed, value) {
		return true
	}
	f.Add(field.NotSupported(f.Path(), value, allowed))
	return false
}

// RequireOneOf is OneOf, but reports the empty string as missing.
func RequireOneOf[T ~string](f *Field, value T, allowed ...T) bool {
	return f.Require(string(value)) && OneOf(f, value, allowed...)
}

// NilOrOneOf is OneOf for an optional field.
func NilOrOneOf[T ~string](f *Field, value *T, allowed ...T) {
	if value != nil {
		OneOf(f, *value, allowed...)
	}
}

// Seen finds values that occur twice. The zero value is ready for use.
type Seen[T comparable] struct {
	few  [4]T // most lists are this short, and need no map
	n    int
	more map[T]struct{}
}

// Has tells whether the value has been added.
func (s *Seen[T]) Has(value T) bool {
	_, found := s.more[value]
	return found || slices.Contains(s.few[:s.n], value)
}

// Repeated adds a value, and tells whether it was there already.
func (s *Seen[T]) Repeated(value T) bool {
	switch {
	case s.Has(value):
		return true
	case s.n < len(s.few):
		s.few[s.n] = value
		s.n++
	case s.more == nil:
		s.more = map[T]struct{}{value: {}}
	default:
		s.more[value] = struct{}{}
	}
	return false
}

// Unique adds a value, and reports it at f if it was there already.
func (s *Seen[T]) Unique(f *Field, value T) {
	if s.Repeated(value) {
		f.Duplicate(value)
	}
}

// Union checks a struct of which one member must be set.
type Union struct {
	Field *Field
	// Noun names a member in errors, as in "volume type".
	Noun string
	// Chosen tells whether a set member has been seen.
	Chosen bool
}

// Member returns the member's field if it is the first that is set. It reports any later one.
func (u *Union) Member(name string, set bool) *Field {
	if !set {
		return nil
	}
	if u.Chosen {
		u.Field.At(name).Forbidden("may not specify more than 1 " + u.Noun)
		return nil
	}
	u.Chosen = true
	return u.Field.At(name)
}

// Done reports a union with no member.
func (u *Union) Done() {
	if !u.Chosen {
		u.Field.Required("must specify a " + u.Noun)
	}
}

// Count tells how many of its arguments hold.
func Count(conditions ...bool) (n int) {
	for _, holds := range conditions {
		if holds {
			n++
		}
	}
	return n
}
