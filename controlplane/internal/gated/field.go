// Package gated drops from API objects the fields whose feature gates are off.
package gated

import (
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/minicp-dev/minicp/internal/features"
)

// Field declares fields of one API struct that need a gate. It holds wherever an object contains that struct.
type Field struct {
	Gate features.Gate
	// Owner is the struct, and Names are the fields' JSON names.
	Owner reflect.Type
	Names []string

	// used and drop are nil if the fields are simply cleared.
	used func(owner reflect.Value) bool
	drop func(owner reflect.Value)
}

// Fields declares fields of S that are cleared while a gate is off.
func Fields[S any](gate features.Gate, names ...string) Field {
	return Field{Gate: gate, Owner: reflect.TypeFor[S](), Names: names}
}

// Custom declares a field that takes more than clearing, or of which only some values need the gate.
func Custom[S any](gate features.Gate, name string, used func(*S) bool, drop func(*S)) Field {
	field := Fields[S](gate, name)
	field.used = func(owner reflect.Value) bool { return used(owner.Addr().Interface().(*S)) }
	field.drop = func(owner reflect.Value) { drop(owner.Addr().Interface().(*S)) }
	return field
}

// JSONName returns a struct field's name in JSON, which is empty for an inlined struct.
func JSONName(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return name
}

type planKey struct {
	root reflect.Type
	set  *features.Set
}

var plans sync.Map // planKey to *Plan

// Drop removes from obj the declared fields whose gates are off. As in Kubernetes, the fields of a gate stay
// if the stored object uses any of them, so switching a gate off loses no data. old is nil for a new object.
// A type must always come with the same declaration.
func Drop(obj, old any, declare func() []Field) {
	key := planKey{reflect.TypeOf(obj), features.Current()}
	cached, found := plans.Load(key)
	if !found {
		off := slices.DeleteFunc(declare(), func(f Field) bool { return key.set.Enabled(f.Gate) })
		cached, _ = plans.LoadOrStore(key, NewPlan(key.root, func(owner reflect.Type) []Field {
			return slices.DeleteFunc(slices.Clone(off), func(f Field) bool { return f.Owner != owner })
		}))
	}
	plan := cached.(*Plan)
	if len(plan.gatesUsedBy(obj)) > 0 {
		plan.Clear(obj, plan.gatesUsedBy(old)...)
	}
}
