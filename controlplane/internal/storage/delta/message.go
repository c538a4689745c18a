package delta

import (
	"reflect"
	"strconv"
	"strings"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/internal/quantity"
)

type unmarshaler interface{ Unmarshal([]byte) error }

// message maps the field numbers of a protobuf message to the fields of its Go struct.
type message struct {
	// fields is nil for a type with a wire form of its own, such as a time or a quantity.
	fields        map[protowire.Number]*field
	holdsQuantity bool
}

type field struct {
	index                   int
	repeated, holdsQuantity bool
	// element is set for a struct, a pointer to one, or a slice of them.
	element func() *message
}

var messages sync.Map // reflect.Type to *message

func messageOf(goType reflect.Type) *message {
	known, found := messages.Load(goType)
	if !found {
		known, _ = messages.LoadOrStore(goType, &message{fieldsOf(goType), quantity.CanHold(goType)})
	}
	return known.(*message)
}

// fieldsOf reads tags such as protobuf:"bytes,2,rep,name=containers".
func fieldsOf(goType reflect.Type) map[protowire.Number]*field {
	fields := map[protowire.Number]*field{}
	for member := range goType.Fields() {
		_, tag, _ := strings.Cut(member.Tag.Get("protobuf"), ",")
		tag, _, _ = strings.Cut(tag, ",")
		number, err := strconv.ParseInt(tag, 10, 32)
		if member.Type == reflect.TypeFor[metav1.TypeMeta]() && err != nil {
			continue // it is in the envelope
		} else if err != nil {
			return nil
		}
		kind, element := member.Type.Kind(), member.Type
		f := &field{index: member.Index[0], repeated: kind == reflect.Slice || kind == reflect.Map, holdsQuantity: quantity.CanHold(member.Type)}
		if kind == reflect.Pointer || kind == reflect.Slice {
			element = element.Elem()
		}
		if element.Kind() == reflect.Struct {
			f.element = sync.OnceValue(func() *message { return messageOf(element) })
		}
		fields[protowire.Number(number)] = f
	}
	return fields
}
