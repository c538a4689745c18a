package storage

import (
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/json"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/runtime/serializer/versioning"

	"github.com/minicp-dev/minicp/controllers/reconcile"
)

// NewCodec stores a built-in kind as Kubernetes does: in protobuf behind its type,
// or in JSON if it has no protobuf form. Objects were defaulted when they were
// written, so reading applies no defaults.
func NewCodec(scheme *runtime.Scheme, resource reconcile.Resource) runtime.Codec {
	var serializer runtime.Serializer = protobuf.NewSerializer(scheme, scheme)
	example, _ := scheme.New(resource.GroupVersion().WithKind(resource.Kind))
	if _, ok := example.(interface{ Marshal() ([]byte, error) }); !ok || strings.HasSuffix(resource.Group, "minicp.dev") {
		serializer = json.NewSerializerWithOptions(json.DefaultMetaFactory, scheme, scheme, json.SerializerOptions{})
	}
	var defaulter runtime.ObjectDefaulter
	if resource.Kind == "StatefulSet" {
		defaulter = scheme // protobuf loses the apiVersion and kind of its claim templates
	}
	return versioning.NewCodec(serializer, serializer, runtime.UnsafeObjectConvertor(scheme), scheme, scheme, defaulter,
		resource.GroupVersion(), runtime.InternalGroupVersioner, scheme.Name())
}
