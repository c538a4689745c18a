package fieldcache

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/schema"
)

// node joins a Go type with what its schema says about ownership.
type node struct {
	kind reflect.Kind
	// atomic values are owned whole. Of the others, each field, key or item is owned by itself.
	atomic bool
	// marshals is set for types with a JSON form of their own, such as times and quantities.
	marshals bool
	zero     reflect.Value
	fields   []field // of a struct
	element  *node   // of a pointer, a map or a slice
	keys     []field // of the items of a list-map
}

type field struct {
	*node
	name     string
	index    []int
	omitZero bool
}

func (f *field) of(parent reflect.Value) reflect.Value {
	if len(f.index) == 1 {
		return parent.Field(f.index[0])
	}
	return parent.FieldByIndex(f.index)
}

func newNode(goType reflect.Type, types *schema.Schema, ref schema.TypeRef, withinAtomic bool) *node {
	n := &node{kind: goType.Kind(), atomic: true, zero: reflect.New(goType).Elem()}
	atom, _ := types.Resolve(ref)
	switch {
	case n.kind == reflect.Pointer:
		n.element = newNode(goType.Elem(), types, ref, withinAtomic)
		n.atomic = n.element.atomic
	case reflect.PointerTo(goType).Implements(reflect.TypeFor[json.Marshaler]()):
		n.marshals = true
	case n.kind == reflect.Struct:
		n.atomic = withinAtomic || atom.Map == nil || atom.Map.ElementRelationship == schema.Atomic
		n.addFields(goType, nil, types, atom.Map)
	case n.kind == reflect.Map:
		var element schema.TypeRef
		if !withinAtomic && atom.Map != nil && atom.Map.ElementRelationship != schema.Atomic {
			n.atomic, element = false, atom.Map.ElementType
		}
		n.element = newNode(goType.Elem(), types, element, n.atomic)
	case n.kind == reflect.Slice:
		var element schema.TypeRef
		if !withinAtomic && atom.List != nil && atom.List.ElementRelationship == schema.Associative {
			n.atomic, element = false, atom.List.ElementType
		}
		n.element = newNode(goType.Elem(), types, element, n.atomic)
		for _, f := range n.element.fields {
			if !n.atomic && slices.Contains(atom.List.Keys, f.name) {
				n.keys = append(n.keys, f)
			}
		}
	}
	return n
}

func (n *node) addFields(goType reflect.Type, prefix []int, types *schema.Schema, declared *schema.Map) {
	for member := range goType.Fields() {
		name, options, _ := strings.Cut(member.Tag.Get("json"), ",")
		index := slices.Concat(prefix, member.Index)
		switch {
		case name == "" && member.Anonymous:
			n.addFields(member.Type, index, types, declared)
		case name != "" && name != "-" && name != "managedFields":
			var ref schema.StructField
			if !n.atomic {
				ref, _ = declared.FindField(name)
			}
			n.fields = append(n.fields, field{
				node: newNode(member.Type, types, ref.Type, n.atomic), name: name, index: index,
				omitZero: strings.Contains(options, "omitzero"),
			})
		}
	}
}

// equal tells whether two values are stored alike. So an empty map or slice equals nil.
func (n *node) equal(a, b reflect.Value) bool {
	switch {
	case n.marshals:
		return equalJSON(a, b)
	case n.kind == reflect.String:
		return a.String() == b.String()
	case n.kind == reflect.Pointer:
		return a.UnsafePointer() == b.UnsafePointer() || !a.IsNil() && !b.IsNil() && n.element.equal(a.Elem(), b.Elem())
	case n.kind == reflect.Struct:
		for i := range n.fields {
			if f := &n.fields[i]; !f.equal(f.of(a), f.of(b)) {
				return false
			}
		}
		return true
	case n.kind != reflect.Map && n.kind != reflect.Slice:
		return a.Equal(b)
	case a.Len() != b.Len():
		return false
	case a.Len() == 0 || a.UnsafePointer() == b.UnsafePointer():
		return true
	case n.kind == reflect.Map:
		return n.equalMaps(a, b)
	case n.element.kind == reflect.Uint8:
		return bytes.Equal(a.Bytes(), b.Bytes())
	}
	for i := range a.Len() {
		if !n.element.equal(a.Index(i), b.Index(i)) {
			return false
		}
	}
	return true
}

func (n *node) equalMaps(a, b reflect.Value) bool {
	if labels, ok := a.Interface().(map[string]string); ok {
		return maps.Equal(labels, b.Interface().(map[string]string))
	}
	for key, value := range a.Seq2() {
		if other := b.MapIndex(key); !other.IsValid() || !n.element.equal(value, other) {
			return false
		}
	}
	return true
}

func equalJSON(a, b reflect.Value) bool {
	if a.CanAddr() && b.CanAddr() {
		a, b = a.Addr(), b.Addr()
	}
	switch x := a.Interface().(type) {
	case *metav1.Time:
		y := b.Interface().(*metav1.Time)
		return x.IsZero() == y.IsZero() && seconds(x) == seconds(y)
	case *metav1.MicroTime:
		return x.UnixMicro() == b.Interface().(*metav1.MicroTime).UnixMicro()
	}
	if reflect.DeepEqual(a.Interface(), b.Interface()) {
		return true
	}
	// What does not marshal is not stored either.
	x, _ := json.Marshal(a.Interface())
	y, _ := json.Marshal(b.Interface())
	return bytes.Equal(x, y)
}
