package crdschema

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"
	kjson "sigs.k8s.io/json"

	"github.com/minicp-dev/minicp/controlplane/internal/mediatype"
)

// schemaStart precedes a schema in compact JSON. It cannot occur in a string, where its quotes would be escaped.
var schemaStart = []byte(`"schema":{"openAPIV3Schema":`)

// reference is the JSON of a schema that is only named.
func (t *Table) reference(name string) []byte {
	return fmt.Appendf(nil, `{"format":%q,"title":%q}`, t.marker, name)
}

// Lend replaces the schemas in the JSON of a CRD by references, which hold until release is called. It
// leaves a schema that does not decode strictly in place, for the library to report.
func (t *Table) Lend(data []byte) (short []byte, release func()) {
	var names []string
	for {
		start := bytes.Index(data, schemaStart)
		if start < 0 {
			break
		}
		start += len(schemaStart)
		text := data[start : start+objectLength(data[start:])]
		short, data = append(short, data[:start]...), data[start+len(text):]
		s, err := t.remember(digestOf(text), func() (*props, error) {
			whole := &props{}
			strict, err := kjson.UnmarshalStrict(text, whole)
			return whole, errors.Join(append(strict, err)...)
		})
		if err == nil {
			name := strconv.FormatInt(t.loans.Add(1), 10)
			t.lent.Store(name, s)
			names, text = append(names, name), t.reference(name)
		}
		short = append(short, text...)
	}
	return append(short, data...), func() {
		for _, name := range names {
			t.lent.Delete(name)
		}
	}
}

// objectLength returns the length of the JSON object that data starts with, or 0. It only matches
// braces, which is twenty times as fast as a parser that also checks the syntax.
func objectLength(data []byte) int {
	if !bytes.HasPrefix(data, []byte("{")) {
		return 0
	}
	for i, depth := 0, 0; i < len(data); i++ {
		switch data[i] {
		case '{':
			depth++
		case '}':
			if depth--; depth == 0 {
				return i + 1
			}
		case '"':
			i += stringLength(data[i+1:])
		}
	}
	return 0
}

// stringLength returns the length of the rest of a JSON string, with its closing quote.
func stringLength(data []byte) (length int) {
	for {
		quote := bytes.IndexByte(data[length:], '"')
		if quote < 0 {
			return len(data)
		}
		length += quote + 1
		if text := data[:length-1]; (len(text)-len(bytes.TrimRight(text, `\`)))%2 == 0 {
			return length
		}
	}
}

// Codecs encode and decode a remembered schema in JSON by copying its bytes. With packed, they
// send it packed in protobuf, to a client in this process that calls Unpack.
func (t *Table) Codecs(packed bool) runtime.NegotiatedSerializer {
	factory := mediatype.Codecs(t.Scheme())
	c := codecs{NegotiatedSerializer: factory}
	for _, info := range factory.SupportedMediaTypes() {
		if info.MediaType == runtime.ContentTypeJSON {
			info.Serializer, info.StrictSerializer = &jsonSerializer{info.Serializer, t}, &jsonSerializer{info.StrictSerializer, t}
		} else if info.MediaType == runtime.ContentTypeProtobuf && packed {
			info.Serializer = &packingSerializer{info.Serializer, t}
		}
		c.media = append(c.media, info)
	}
	return c
}

// StorageCodec stores a CRD as whole v1 JSON.
func (t *Table) StorageCodec() runtime.Codec {
	c := t.Codecs(false)
	info, _ := runtime.SerializerInfoForMediaType(c.SupportedMediaTypes(), runtime.ContentTypeJSON)
	return runtime.NewCodec(c.EncoderForVersion(info.Serializer, apiextensionsv1.SchemeGroupVersion), c.DecoderToVersion(info.Serializer, runtime.InternalGroupVersioner))
}

type codecs struct {
	runtime.NegotiatedSerializer
	media []runtime.SerializerInfo
}

func (c codecs) SupportedMediaTypes() []runtime.SerializerInfo { return c.media }

type jsonSerializer struct {
	runtime.Serializer
	table *Table
}

func (s *jsonSerializer) Decode(data []byte, defaults *runtimeschema.GroupVersionKind, into runtime.Object) (runtime.Object, *runtimeschema.GroupVersionKind, error) {
	short, release := s.table.Lend(data)
	defer release()
	obj, kind, err := s.Serializer.Decode(short, defaults, into)
	crd, ok := obj.(*apiextensionsv1.CustomResourceDefinition)
	if !ok {
		return s.Serializer.Decode(data, defaults, into)
	}
	// err may be a strict decoding error, which comes with an object.
	whole, unpackErr := s.table.Unpack(crd)
	if unpackErr != nil {
		return nil, kind, unpackErr
	}
	*crd = *whole
	return crd, kind, err
}

func (s *jsonSerializer) Encode(obj runtime.Object, w io.Writer) error {
	crd, ok := obj.(*apiextensionsv1.CustomResourceDefinition)
	if !ok {
		return s.Serializer.Encode(obj, w)
	}
	var schemas []*schema
	short, err := s.table.rewrite(crd, func(known *schema) *props {
		schemas = append(schemas, known)
		return &props{Format: s.table.marker, Title: known.digest}
	})
	if err != nil {
		return err
	}
	rest, err := runtime.Encode(s.Serializer, short)
	if err != nil {
		return err
	}
	var data []byte
	for _, known := range schemas {
		var before []byte
		before, rest, _ = bytes.Cut(rest, s.table.reference(known.digest))
		data = slices.Grow(data, len(before)+len(known.json)+len(rest))
		data = append(append(data, before...), known.json...)
	}
	_, err = w.Write(append(data, rest...))
	return err
}

type packingSerializer struct {
	runtime.Serializer
	table *Table
}

// Identifier keeps watches from sharing this encoding with other clients.
func (s *packingSerializer) Identifier() runtime.Identifier {
	return "packed " + s.Serializer.Identifier()
}

func (s *packingSerializer) Encode(obj runtime.Object, w io.Writer) (err error) {
	if crd, ok := obj.(*apiextensionsv1.CustomResourceDefinition); ok {
		if obj, err = s.table.rewrite(crd, s.table.packed); err != nil {
			return err
		}
	}
	return s.Serializer.Encode(obj, w)
}
