package gated

import (
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/minicp-dev/minicp/internal/features"
)

// Plan has the paths from a type to some of the fields within it, so that a walk skips the rest of an object.
// It is nil if there are none.
type Plan struct {
	kind reflect.Kind
	// elem is for a pointer, a slice or a map. The others are for a struct.
	elem    *Plan
	fields  []Field
	members []member
}

type member struct {
	index int
	name  string
	*Plan
}

// NewPlan finds the fields that of returns for the structs within root.
func NewPlan(root reflect.Type, of func(owner reflect.Type) []Field) *Plan {
	return planner{of, map[reflect.Type]*Plan{}}.plan(root)
}

type planner struct {
	of   func(reflect.Type) []Field
	done map[reflect.Type]*Plan
}

func (b planner) plan(t reflect.Type) *Plan {
	if p, done := b.done[t]; done {
		return p
	}
	b.done[t] = nil // for a type that contains itself
	p := &Plan{kind: t.Kind()}
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		p.elem = b.plan(t.Elem())
	case reflect.Struct:
		for _, f := range b.of(t) {
			p.fields = append(p.fields, f.withAccessors())
		}
		for f := range t.Fields() {
			if !f.IsExported() {
				continue
			}
			if inner := b.plan(f.Type); inner != nil {
				p.members = append(p.members, member{f.Index[0], JSONName(f), inner})
			}
		}
	}
	if p.elem != nil || len(p.fields)+len(p.members) > 0 {
		b.done[t] = p
	}
	return b.done[t]
}

func (f Field) withAccessors() Field {
	if f.used != nil {
		return f
	}
	var indexes [][]int
	for _, candidate := range reflect.VisibleFields(f.Owner) {
		if slices.Contains(f.Names, JSONName(candidate)) {
			indexes = append(indexes, candidate.Index)
		}
	}
	if len(indexes) != len(f.Names) {
		panic(fmt.Sprintf("%s lacks one of the fields %v", f.Owner, f.Names))
	}
	f.used = func(owner reflect.Value) bool {
		return slices.ContainsFunc(indexes, func(index []int) bool { return !owner.FieldByIndex(index).IsZero() })
	}
	f.drop = func(owner reflect.Value) {
		for _, index := range indexes {
			owner.FieldByIndex(index).SetZero()
		}
	}
	return f
}

// walk calls visit for each field that is in use. visit tells whether it changed the owner, and walk whether any call did.
func (p *Plan) walk(v reflect.Value, visit func(f *Field, owner reflect.Value) bool) (changed bool) {
	switch v.Kind() {
	case reflect.Pointer:
		return !v.IsNil() && p.elem.walk(v.Elem(), visit)
	case reflect.Slice:
		for i := range v.Len() {
			changed = p.elem.walk(v.Index(i), visit) || changed
		}
	case reflect.Map:
		// A map's values cannot be changed in place.
		own := reflect.New(v.Type().Elem()).Elem()
		for entries := v.MapRange(); entries.Next(); {
			if own.SetIterValue(entries); p.elem.walk(own, visit) {
				v.SetMapIndex(entries.Key(), own)
				changed = true
			}
		}
	case reflect.Struct:
		for i := range p.fields {
			changed = p.fields[i].used(v) && visit(&p.fields[i], v) || changed
		}
		for _, m := range p.members {
			changed = m.walk(v.Field(m.index), visit) || changed
		}
	}
	return changed
}

func (p *Plan) gatesUsedBy(obj any) (gates []features.Gate) {
	if p != nil {
		p.walk(reflect.ValueOf(obj), func(f *Field, _ reflect.Value) bool {
			gates = append(gates, f.Gate)
			return false
		})
	}
	return gates
}

// Clear drops the plan's fields from an object, but for those of the kept gates.
func (p *Plan) Clear(obj any, kept ...features.Gate) {
	if p == nil {
		return
	}
	p.walk(reflect.ValueOf(obj), func(f *Field, owner reflect.Value) bool {
		if slices.Contains(kept, f.Gate) {
			return false
		}
		f.drop(owner)
		return true
	})
}

// Find returns the paths of the plan's fields in a decoded JSON document, which stands at the given path.
func (p *Plan) Find(document any, at *field.Path) (paths []string) {
	if p == nil {
		return nil
	}
	items, _ := document.([]any)
	object, _ := document.(map[string]any)
	switch p.kind {
	case reflect.Pointer:
		return p.elem.Find(document, at)
	case reflect.Slice:
		for i, item := range items {
			paths = append(paths, p.elem.Find(item, at.Index(i))...)
		}
	case reflect.Map:
		for key, value := range object {
			paths = append(paths, p.elem.Find(value, at.Child(key))...)
		}
	}
	for _, f := range p.fields {
		for _, name := range f.Names {
			if _, present := object[name]; present {
				paths = append(paths, at.Child(name).String())
			}
		}
	}
	for _, m := range p.members {
		if m.name == "" {
			paths = append(paths, m.Find(document, at)...)
		} else if value := object[m.name]; value != nil {
			paths = append(paths, m.Find(value, at.Child(m.name))...)
		}
	}
	return paths
}
