package fieldcache

import (
	"cmp"
	"encoding/binary"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
)

const (
	end = -1
	// maxItems bounds the lists whose items are matched by a linear search.
	maxItems     = 256
	maxVariables = 8
)

// fingerprint spells out which paths a write adds, changes and removes.
type fingerprint struct {
	bytes []byte
	// variables are the list keys that differ from one object to the next, and are left out.
	variables []variable
	// uncacheable is set if the result may depend on more than the fingerprint holds.
	uncacheable bool
	scratch     []byte
}

var fingerprints = sync.Pool{New: func() any { return &fingerprint{} }}

func (f *fingerprint) number(n int) { f.bytes = binary.AppendVarint(f.bytes, int64(n)) }

func (f *fingerprint) text(texts ...string) {
	for _, text := range texts {
		f.number(len(text))
		f.bytes = append(f.bytes, text...)
	}
}

func (f *fingerprint) flags(flags ...bool) {
	bits := 0
	for _, flag := range flags {
		if bits <<= 1; flag {
			bits++
		}
	}
	f.number(bits)
}

// field describes the change of one field of two structs, and adds nothing if there is none.
func (f *fingerprint) field(number int, field *field, a, b reflect.Value) (changed bool) {
	mark := len(f.bytes)
	f.number(number)
	a, b = field.of(a), field.of(b)
	if changed = f.value(field.node, a, b); !changed {
		f.bytes = f.bytes[:mark]
	} else if field.omitZero {
		f.flags(a.IsZero(), b.IsZero())
	}
	return changed
}

// value describes the change of a value. If it returns false, the caller drops what it has added.
func (f *fingerprint) value(n *node, a, b reflect.Value) (changed bool) {
	switch {
	case n.atomic:
		if changed = !n.equal(a, b); changed {
			f.flags(isEmpty(n, a), isEmpty(n, b))
		}
		return changed
	case n.kind == reflect.Pointer:
		f.flags(a.IsNil(), b.IsNil())
		return a.UnsafePointer() != b.UnsafePointer() && f.member(n.element, a.Elem(), b.Elem())
	case n.kind == reflect.Struct:
		for i := range n.fields {
			changed = f.field(i, &n.fields[i], a, b) || changed
		}
	case a.Len() == 0 && b.Len() == 0:
		f.flags(true, true)
	case n.kind == reflect.Map:
		f.flags(a.Len() == 0, b.Len() == 0)
		changed = f.mapping(n, a, b)
	default:
		f.flags(a.Len() == 0, b.Len() == 0)
		changed = f.list(n, a, b)
	}
	f.number(end)
	return changed
}

// isEmpty tells whether omitempty leaves an atomic value out, or a time is null.
func isEmpty(n *node, v reflect.Value) bool {
	if !n.marshals && (n.kind == reflect.Map || n.kind == reflect.Slice) {
		return v.Len() == 0
	}
	return v.IsZero()
}

// member is value for what may be missing on one side.
func (f *fingerprint) member(n *node, a, b reflect.Value) (changed bool) {
	f.flags(a.IsValid(), b.IsValid())
	switch {
	case a.IsValid() && b.IsValid():
		return f.value(n, a, b)
	case n.atomic:
	case a.IsValid():
		f.value(n, a, n.zero)
	default:
		f.value(n, n.zero, b)
	}
	return true
}

// keyed is member for an entry of a map or an item of a list. It adds nothing if there is no change.
func (f *fingerprint) keyed(key string, n *node, a, b reflect.Value) (changed bool) {
	mark := len(f.bytes)
	f.text(key)
	if changed = f.member(n, a, b); !changed {
		f.bytes = f.bytes[:mark]
	}
	return changed
}

func (f *fingerprint) mapping(n *node, a, b reflect.Value) (changed bool) {
	if n.equal(a, b) {
		return false
	}
	keys := append(a.MapKeys(), b.MapKeys()...)
	slices.SortFunc(keys, func(x, y reflect.Value) int { return cmp.Compare(x.String(), y.String()) })
	for _, key := range slices.CompactFunc(keys, reflect.Value.Equal) {
		changed = f.keyed(key.String(), n.element, a.MapIndex(key), b.MapIndex(key)) || changed
	}
	return changed
}

func (f *fingerprint) list(n *node, a, b reflect.Value) (changed bool) {
	if v, ok := soleKey(n, a, b); ok && len(f.variables) < maxVariables {
		// Two lists can have one key: a ResourceClaim's owner is also its consumer.
		if !slices.Contains(f.variables, v) {
			f.variables = append(f.variables, v)
		}
		item := func(list reflect.Value) (none reflect.Value) {
			if list.Len() == 0 {
				return none
			}
			return list.Index(0)
		}
		return f.keyed(strconv.Itoa(slices.Index(f.variables, v)), n.element, item(a), item(b))
	}
	if n.equal(a, b) {
		return false
	}
	before, after := f.keysOf(n, a), f.keysOf(n, b)
	for i, key := range before {
		var other reflect.Value
		if j := slices.Index(after, key); j >= 0 {
			other = b.Index(j)
		}
		changed = f.keyed(key, n.element, a.Index(i), other) || changed
	}
	for j, key := range after {
		if !slices.Contains(before, key) {
			changed = f.keyed(key, n.element, reflect.Value{}, b.Index(j)) || changed
		}
	}
	return changed
}

// soleKey finds the address or UID of a list that has one item at most, and the same one before and after.
func soleKey(n *node, a, b reflect.Value) (v variable, ok bool) {
	if len(n.keys) != 1 || n.keys[0].name != "ip" && n.keys[0].name != "uid" || a.Len() > 1 || b.Len() > 1 {
		return v, false
	}
	v.field = n.keys[0].name
	for _, list := range [...]reflect.Value{a, b} {
		if list.Len() == 0 {
			continue
		}
		value := n.keys[0].of(list.Index(0)).String()
		if value == "" || v.value != "" && v.value != value {
			return v, false
		}
		v.value = value
	}
	return v, strings.Trim(v.value, "0123456789abcdef.:-") == ""
}

// keysOf gives up on duplicates, which the library treats apart, and on empty keys, which may have defaults.
func (f *fingerprint) keysOf(n *node, list reflect.Value) []string {
	if list.Len() > maxItems {
		f.uncacheable = true
		return nil
	}
	keys := make([]string, list.Len())
	for i := range keys {
		if len(n.keys) == 0 {
			keys[i] = f.keyText(list.Index(i))
		} else {
			keys[i] = f.keyText(n.keys[0].of(list.Index(i)))
		}
		for j := 1; j < len(n.keys); j++ {
			keys[i] += "\x00" + f.keyText(n.keys[j].of(list.Index(i)))
		}
		f.uncacheable = f.uncacheable || slices.Contains(keys[:i], keys[i])
	}
	return keys
}

func (f *fingerprint) keyText(key reflect.Value) string {
	switch key = reflect.Indirect(key); {
	case !key.IsValid() || key.IsZero():
	case key.Kind() == reflect.String && !strings.Contains(key.String(), "\x00"):
		return key.String()
	case key.CanInt():
		return strconv.FormatInt(key.Int(), 10)
	}
	f.uncacheable = true
	return ""
}
