// Package mediatype decides which encodings the API server speaks.
package mediatype

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/runtime/serializer/cbor"

	"github.com/minicp-dev/minicp/internal/features"
)

// Codecs returns the codecs with which a scheme's kinds are served. The gates do not change how they are stored.
func Codecs(scheme *runtime.Scheme) serializer.CodecFactory {
	options := []serializer.CodecFactoryOptionsMutator{serializer.WithStreamingCollectionEncodingToJSON(), serializer.WithStreamingCollectionEncodingToProtobuf()}
	if features.Enabled(features.CBORServingAndStorage) {
		options = append(options, serializer.WithSerializer(cbor.NewSerializerInfo))
	}
	return serializer.NewCodecFactory(scheme, options...)
}
