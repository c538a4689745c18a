package storage

import (
	"reflect"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
)

// visitor walks a value to the quantities in it. It is nil for a type that has none.
type visitor func(reflect.Value)

// quantityVisitors memoizes a visitor for each object type.
var quantityVisitors sync.Map

// cacheQuantityStrings makes an object safe to marshal from several goroutines. Protobuf
// marshalling calls Quantity.String, which writes its result into the quantity on first use.
func cacheQuantityStrings(obj runtime.Object) {
	value := reflect.ValueOf(obj)
	known, found := quantityVisitors.Load(value.Type())
	if !found {
		known = quantityVisitor(value.Type(), false, nil)
		quantityVisitors.Store(value.Type(), known)
	}
	if visit := known.(visitor); visit != nil {
		visit(value)
	}
}

// quantityVisitor leaves out the quantities that are not addressable, such as a map's
// values: marshalling works on copies of those. parents ends the descent into a recursive type.
func quantityVisitor(t reflect.Type, addressable bool, parents []reflect.Type) visitor {
	if t == reflect.TypeFor[resource.Quantity]() && addressable {
		return func(v reflect.Value) { _ = v.Addr().Interface().(*resource.Quantity).String() }
	}
	if slices.Contains(parents, t) {
		return nil
	}
	switch t.Kind() {
	case reflect.Struct:
		return fieldsVisitor(t, addressable, append(parents, t))
	case reflect.Pointer:
		if visit := quantityVisitor(t.Elem(), true, parents); visit != nil {
			return func(v reflect.Value) {
				if !v.IsNil() {
					visit(v.Elem())
				}
			}
		}
	case reflect.Slice:
		if visit := quantityVisitor(t.Elem(), true, parents); visit != nil {
			return func(v reflect.Value) {
				for i := range v.Len() {
					visit(v.Index(i))
				}
			}
		}
	case reflect.Map:
		if visit := quantityVisitor(t.Elem(), false, parents); visit != nil {
			return func(v reflect.Value) {
				for _, element := range v.Seq2() {
					visit(element)
				}
			}
		}
	}
	return nil
}

func fieldsVisitor(t reflect.Type, addressable bool, parents []reflect.Type) visitor {
	var visits []visitor
	for i := range t.NumField() {
		if field := t.Field(i); field.IsExported() {
			if visit := quantityVisitor(field.Type, addressable, parents); visit != nil {
				visits = append(visits, func(v reflect.Value) { visit(v.Field(i)) })
			}
		}
	}
	if visits == nil {
		return nil
	}
	return func(v reflect.Value) {
		for _, visit := range visits {
			visit(v)
		}
	}
}
