// Package listcache encodes lists from the encodings of their items, and keeps those for the next list.
//
// Encoding is most of a list's cost, and clients that poll or page list the same objects again and again.
// An item is known by its UID and resourceVersion. The cache lasts only until a garbage collection finds
// no list using it, so it takes no memory in a cluster that nobody lists.
package listcache

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"sync"
	"weak"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// Longer lists are left to the library, which streams them.
	maxListItems = 1000
	maxListBytes = 4 << 20
	// A cache that reaches maxBytes starts again from nothing.
	maxBytes = 32 << 20
)

// Cache holds the encoded items of one cluster. The zero value is ready.
type Cache struct {
	mu      sync.Mutex
	current weak.Pointer[encodings]
}

type encodings struct {
	mu     sync.RWMutex
	byItem map[itemKey][]byte
	bytes  int
}

type itemKey struct {
	goType          reflect.Type
	protobuf        bool
	uid             types.UID
	resourceVersion string
}

func (c *Cache) encodings() *encodings {
	c.mu.Lock()
	defer c.mu.Unlock()
	known := c.current.Value()
	if known == nil {
		known = &encodings{byItem: map[itemKey][]byte{}}
		c.current = weak.Make(known)
	}
	return known
}

func (e *encodings) get(item metav1.Object, protobuf bool) (data []byte, err error) {
	key := itemKey{reflect.TypeOf(item), protobuf, item.GetUID(), item.GetResourceVersion()}
	e.mu.RLock()
	data = e.byItem[key]
	e.mu.RUnlock()
	if data != nil {
		return data, nil
	}
	if protobuf {
		data, err = item.(message).Marshal()
	} else {
		data, err = json.Marshal(item)
	}
	if err != nil {
		return nil, err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.bytes += len(data); e.bytes > maxBytes {
		e.byItem, e.bytes = map[itemKey][]byte{}, len(data)
	}
	e.byItem[key] = data
	return data, nil
}

type message interface{ Marshal() ([]byte, error) }

// Wrap returns codecs that encode JSON and protobuf lists through the cache.
func (c *Cache) Wrap(codecs runtime.NegotiatedSerializer) runtime.NegotiatedSerializer {
	wrapped := cachingCodecs{NegotiatedSerializer: codecs, cache: c}
	for _, info := range codecs.SupportedMediaTypes() {
		switch info.MediaType {
		case runtime.ContentTypeJSON:
			wrapped.json = info.Serializer
		case runtime.ContentTypeProtobuf:
			wrapped.protobuf = info.Serializer
		}
	}
	return wrapped
}

type cachingCodecs struct {
	runtime.NegotiatedSerializer
	cache          *Cache
	json, protobuf runtime.Encoder
}

func (c cachingCodecs) EncoderForVersion(wire runtime.Encoder, version runtime.GroupVersioner) runtime.Encoder {
	if wire == c.json || wire == c.protobuf {
		wire = encoder{wire, c.cache, wire == c.protobuf}
	}
	return c.NegotiatedSerializer.EncoderForVersion(wire, version)
}

type encoder struct {
	runtime.Encoder
	cache    *Cache
	protobuf bool
}

func (e encoder) Encode(obj runtime.Object, w io.Writer) error {
	return e.EncodeWithAllocator(obj, w, nil)
}

// buffers holds *[]byte.
var buffers = sync.Pool{New: func() any { return new([]byte) }}

func (e encoder) EncodeWithAllocator(obj runtime.Object, w io.Writer, allocator runtime.MemoryAllocator) error {
	items := e.encodeItems(obj)
	if items == nil {
		if wire, ok := e.Encoder.(runtime.EncoderWithAllocator); ok && allocator != nil {
			return wire.EncodeWithAllocator(obj, w, allocator)
		}
		return e.Encoder.Encode(obj, w)
	}
	list, kind := reflect.ValueOf(obj).Elem(), obj.GetObjectKind().GroupVersionKind()
	head := metav1.List{ListMeta: list.FieldByName("ListMeta").Interface().(metav1.ListMeta)}
	head.SetGroupVersionKind(kind)
	appendList := appendJSON
	if e.protobuf {
		appendList = appendProtobuf
	}
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	data, err := appendList((*buffer)[:0], &head, items)
	if err != nil {
		return err
	}
	*buffer = data
	_, err = w.Write(data)
	return err
}

// encodeItems returns nil unless obj is a short list of stored objects.
func (e encoder) encodeItems(obj runtime.Object) (encoded [][]byte) {
	if _, isList := obj.(metav1.ListInterface); !isList {
		return nil
	}
	items := reflect.ValueOf(obj).Elem().FieldByName("Items")
	if _, isMessage := obj.(message); items.Kind() != reflect.Slice || items.Len() > maxListItems || e.protobuf && !isMessage {
		return nil
	}
	known, size := e.cache.encodings(), 0
	for i := range items.Len() {
		item, ok := items.Index(i).Addr().Interface().(metav1.Object)
		if !ok || item.GetUID() == "" || item.GetResourceVersion() == "" {
			return nil
		}
		// The library reports an item that cannot be encoded.
		data, err := known.get(item, e.protobuf)
		if size += len(data); err != nil || size > maxListBytes {
			return nil
		}
		encoded = append(encoded, data)
	}
	return encoded
}

func appendJSON(out []byte, head *metav1.List, items [][]byte) ([]byte, error) {
	empty, err := json.Marshal(head)
	out = append(out, bytes.TrimSuffix(empty, []byte("null}"))...)
	separator := byte('[')
	for _, item := range items {
		out, separator = append(append(out, separator), item...), ','
	}
	return append(out, "]}\n"...), err
}

// The numbers of the fields of runtime.Unknown, which is the envelope, and of every list.
const (
	envelopeType, envelopeBody, envelopeEncoding, envelopeMediaType = 1, 2, 3, 4
	listMetadata, listItems                                         = 1, 2
)

func appendProtobuf(out []byte, head *metav1.List, items [][]byte) ([]byte, error) {
	kind, kindErr := (&runtime.TypeMeta{APIVersion: head.APIVersion, Kind: head.Kind}).Marshal()
	metadata, metadataErr := head.ListMeta.Marshal()
	size := protowire.SizeTag(listMetadata) + protowire.SizeBytes(len(metadata))
	for _, item := range items {
		size += protowire.SizeTag(listItems) + protowire.SizeBytes(len(item))
	}
	out = appendField(append(out, "k8s\x00"...), envelopeType, kind)
	out = protowire.AppendVarint(protowire.AppendTag(out, envelopeBody, protowire.BytesType), uint64(size))
	out = appendField(out, listMetadata, metadata)
	for _, item := range items {
		out = appendField(out, listItems, item)
	}
	return appendField(appendField(out, envelopeEncoding, nil), envelopeMediaType, nil), errors.Join(kindErr, metadataErr)
}

func appendField(out []byte, number protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(out, number, protowire.BytesType), value)
}
