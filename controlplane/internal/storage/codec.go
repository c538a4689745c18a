package storage

import (
	"io"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/json"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/runtime/serializer/versioning"

	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/quantity"
)

// NewCodec stores a built-in kind as Kubernetes does: in protobuf behind its type,
// or in JSON if it has no protobuf form. Objects were defaulted when they were
// written, so reading applies no defaults.
func NewCodec(scheme *runtime.Scheme, resource kube.Resource) runtime.Codec {
	var serializer runtime.Serializer = protobuf.NewSerializer(scheme, scheme)
	example, _ := scheme.New(resource.GroupVersion().WithKind(resource.Kind))
	if _, ok := example.(interface{ Marshal() ([]byte, error) }); !ok || strings.HasSuffix(resource.Group, "minicp.dev") {
		serializer = json.NewSerializerWithOptions(json.DefaultMetaFactory, scheme, scheme, json.SerializerOptions{})
	}
	var defaulter runtime.ObjectDefaulter
	if resource.Kind == "StatefulSet" {
		defaulter = scheme // protobuf loses the apiVersion and kind of its claim templates
	}
	_, isProtobuf := serializer.(*protobuf.Serializer)
	return untyped{versioning.NewCodec(serializer, serializer, runtime.UnsafeObjectConvertor(scheme), scheme, scheme, defaulter,
		resource.GroupVersion(), runtime.InternalGroupVersioner, scheme.Name()), isProtobuf && defaulter == nil}
}

// untyped clears the type that decoding into a given object leaves set. It would
// show in the items of a paged list.
type untyped struct {
	runtime.Codec
	plainProtobuf bool
}

// Encode marshals into a pooled buffer, as w makes a copy.
func (c untyped) Encode(obj runtime.Object, w io.Writer) error {
	allocator := runtime.AllocatorPool.Get().(*runtime.Allocator)
	defer runtime.AllocatorPool.Put(allocator)
	return c.Codec.(runtime.EncoderWithAllocator).EncodeWithAllocator(obj, w, allocator)
}

func (c untyped) Decode(data []byte, kind *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	obj, actual, err := c.Codec.Decode(data, kind, into)
	if err == nil {
		obj.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
		// Earlier releases stored quantities so large that comparing them hangs.
		if quantity.CanHold(reflect.TypeOf(obj)) && quantity.MayBeOutOfRange(data) {
			quantity.Clamp(obj)
		}
	}
	return obj, actual, err
}
