package quantity

import (
	"math"
	"reflect"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/resource"
)

var (
	quantityType = reflect.TypeFor[resource.Quantity]()
	canHoldCache sync.Map // caches the results of CanHold
)

// CanHold reports whether a value of the type can contain a quantity.
func CanHold(t reflect.Type) bool {
	result, known := canHoldCache.Load(t)
	if !known {
		result = reaches(t, map[reflect.Type]bool{})
		canHoldCache.Store(t, result)
	}
	return result.(bool)
}

func reaches(t reflect.Type, seen map[reflect.Type]bool) bool {
	if t == quantityType || seen[t] {
		return t == quantityType
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		return reaches(t.Elem(), seen)
	case reflect.Struct:
		for f := range t.Fields() {
			if (f.IsExported() || f.Anonymous) && reaches(f.Type, seen) {
				return true
			}
		}
	}
	return false
}

func pointee(t reflect.Type) reflect.Type {
	for t != nil && t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

// child returns the type of t's JSON field or element of that name, or nil.
func child(t reflect.Type, name string) reflect.Type {
	t = pointee(t)
	switch {
	case t == nil:
	case t.Kind() == reflect.Slice || t.Kind() == reflect.Map:
		return t.Elem()
	case t.Kind() == reflect.Struct:
		for _, f := range reflect.VisibleFields(t) {
			// Some decoders ignore case.
			if tag, _, _ := strings.Cut(f.Tag.Get("json"), ","); strings.EqualFold(tag, name) || tag == "" && strings.EqualFold(f.Name, name) {
				return f.Type
			}
		}
	}
	return nil
}

// Clamp replaces each quantity in obj that is far out of range with the largest int64 of the same sign. Values that a
// sum of valid quantities can reach are left unchanged.
func Clamp(obj any) { clamp(reflect.ValueOf(obj)) }

func clamp(v reflect.Value) {
	switch {
	case !v.IsValid() || !CanHold(v.Type()):
	case v.Type() == quantityType:
		if q := v.Addr().Interface().(*resource.Quantity); digits(*q) > 2*MaxDigits {
			*q = *resource.NewQuantity(int64(q.Sign())*math.MaxInt64, resource.DecimalSI)
		}
	case v.Kind() == reflect.Pointer:
		clamp(v.Elem())
	case v.Kind() == reflect.Slice:
		for i := range v.Len() {
			clamp(v.Index(i))
		}
	case v.Kind() == reflect.Map:
		for key, value := range v.Seq2() {
			own := reflect.New(value.Type()).Elem()
			own.Set(value)
			clamp(own)
			v.SetMapIndex(key, own)
		}
	case v.Kind() == reflect.Struct:
		for _, f := range v.Fields() {
			if f.CanSet() {
				clamp(f)
			}
		}
	}
}
