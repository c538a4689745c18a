// Package delta decodes a stored protobuf object by comparing its bytes with those of objects that are already decoded.
// Only the fields that differ are decoded, and the result shares the memory of all others.
//
// For example, a kubelet starts a pod. The bases are the pod's previous version and a running pod of the same Deployment:
//
//	metadata  Only one entry of managedFields is new. The rest is shared with the previous version.
//	spec      Its bytes are those of the previous version, so nothing in it is read.
//	status    The addresses and container IDs are decoded. The conditions, images and resources are shared with the other pod.
package delta

import (
	"bytes"
	"errors"
	"reflect"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/minicp-dev/minicp/internal/quantity"
)

// Base is an object and the bytes that it was decoded from. The zero value is no base.
type Base struct {
	Object runtime.Object
	Data   []byte
}

// Decode returns the object that is stored as data. The bases must have one Go type, and first should be the more alike.
// It returns nil if data needs the codec: if it is not protobuf, is damaged, or may hold a quantity that is out of range.
func Decode(data []byte, first, second Base) runtime.Object {
	kind, body := openEnvelope(data)
	var known bases
	for _, b := range [...]Base{first, second} {
		if baseKind, baseBody := openEnvelope(b.Data); b.Object != nil && baseBody != nil && bytes.Equal(baseKind, kind) {
			known.add(reflect.ValueOf(b.Object).Elem(), baseBody)
		}
	}
	if body == nil || known.count == 0 {
		return nil
	}
	goType := known.values[0].Type()
	obj := reflect.New(goType)
	if messageOf(goType).decode(obj.Elem(), body, known) != nil {
		return nil
	}
	return obj.Interface().(runtime.Object)
}

// bases are up to two values of one type, with their encodings.
type bases struct {
	values [2]reflect.Value
	data   [2][]byte
	count  int
}

func (b *bases) add(value reflect.Value, data []byte) {
	b.values[b.count], b.data[b.count] = value, data
	b.count++
}

// equalTo returns the value that is encoded as data, if there is one.
func (b *bases) equalTo(data []byte) (reflect.Value, bool) {
	for i := range b.count {
		if bytes.Equal(b.data[i], data) {
			return b.values[i], true
		}
	}
	return reflect.Value{}, false
}

var errUnusual = errors.New("left to the codec")

// decode sets into, which is a zero struct. It starts from the first base, and replaces the fields that differ.
func (m *message) decode(into reflect.Value, data []byte, known bases) error {
	if same, found := known.equalTo(data); found {
		into.Set(same)
		return nil
	}
	if known.count == 0 || m.fields == nil {
		return unmarshal(into, data, m.holdsQuantity)
	}
	into.Set(known.values[0])
	for last := protowire.Number(0); ; {
		number := min(firstField(data), firstField(known.data[0]), firstField(known.data[1]))
		if number == noField {
			return nil
		} else if number <= last {
			return errUnusual // the generated encoders write fields in order
		}
		var (
			own  run
			runs [2]run
		)
		own, data = cutRun(data, number)
		for i := range known.count {
			runs[i], known.data[i] = cutRun(known.data[i], number)
		}
		if last = number; bytes.Equal(own.data, runs[0].data) {
			continue
		}
		f := m.fields[number]
		if f == nil {
			return errUnusual
		}
		var fields bases
		for i := range known.count {
			if runs[i].fits(f) {
				fields.add(known.values[i].Field(f.index), runs[i].data)
			}
		}
		if err := f.decode(into, own, fields); err != nil {
			return err
		}
	}
}

// decode replaces one field of parent. known has the bases' values of that field.
func (f *field) decode(parent reflect.Value, own run, known bases) error {
	into := parent.Field(f.index)
	if same, found := known.equalTo(own.data); found {
		into.Set(same)
		return nil
	}
	into.SetZero()
	if f.element == nil || known.count == 0 || !own.fits(f) {
		// Unmarshal leaves the parent's other fields as they are.
		return unmarshal(parent, own.data, f.holdsQuantity)
	}
	switch into.Kind() {
	case reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
	case reflect.Slice:
		into.Grow(own.items)
		into.SetLen(own.items)
		into.SetCap(own.items)
	}
	for i := range own.items {
		var (
			item  []byte
			items bases
		)
		for j := range known.count {
			if len(known.data[j]) > 0 {
				item, known.data[j] = cutItem(known.data[j])
				items.add(itemOf(known.values[j], i), item)
			}
		}
		item, own.data = cutItem(own.data)
		if err := f.element().decode(itemOf(into, i), item, items); err != nil {
			return err
		}
	}
	return nil
}

func itemOf(field reflect.Value, i int) reflect.Value {
	if field.Kind() == reflect.Slice {
		return field.Index(i)
	}
	return reflect.Indirect(field)
}

func unmarshal(into reflect.Value, data []byte, holdsQuantity bool) error {
	generated, ok := into.Addr().Interface().(unmarshaler)
	if !ok || holdsQuantity && quantity.MayBeOutOfRange(data) {
		return errUnusual
	}
	return generated.Unmarshal(data)
}
