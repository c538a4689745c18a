package apiserver

import (
	"bytes"
	"io"
	"net/http"
	"reflect"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/json"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/warning"
	"sigs.k8s.io/yaml"

	"github.com/minicp-dev/minicp/controlplane/internal/olderapi"
	"github.com/minicp-dev/minicp/controlplane/internal/process"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/internal/features"
)

// The Go types are those of the newest version. This file makes requests and responses those of an older one.

// olderCodecs treat the fields that the served version lacks as unknown, and apply the kinds' JSON editors.
type olderCodecs struct {
	runtime.NegotiatedSerializer
	// editors are by kind.
	editors map[string]func(map[string]any)
}

func jsonEditors(declarations []registry.Declaration, version schema.GroupVersion) map[string]func(map[string]any) {
	editors := map[string]func(map[string]any){}
	for _, declaration := range declarations {
		if versioned, ok := declaration.(registry.Versioned); ok && declaration.Resource().GroupVersion() == version {
			if kind, edit := versioned.JSONEditor(); edit != nil {
				editors[kind] = edit
			}
		}
	}
	return editors
}

func (c olderCodecs) DecoderToVersion(wire runtime.Decoder, version runtime.GroupVersioner) runtime.Decoder {
	text, isText := wire.(*json.Serializer)
	decoder := olderDecoder{decoder: c.NegotiatedSerializer.DecoderToVersion(wire, version), strict: isText && text.IsStrict()}
	if info, served := runtime.SerializerInfoForMediaType(c.SupportedMediaTypes(), runtime.ContentTypeCBOR); served && wire == info.StrictSerializer {
		decoder.strict, decoder.cbor = true, true
	}
	return decoder
}

type olderDecoder struct {
	decoder      runtime.Decoder
	strict, cbor bool
}

func (d olderDecoder) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	obj, kind, err := d.decoder.Decode(data, defaults, into)
	others, onlyStrict := runtime.AsStrictDecodingError(err)
	if err != nil && !onlyStrict || !olderapi.HasUnknown(reflect.TypeOf(obj)) {
		return obj, kind, err
	}
	if olderapi.DropUnknown(obj); !d.strict {
		return obj, kind, err
	}
	if d.cbor {
		data = cborAsJSON(data)
	} else if !bytes.HasPrefix(data, []byte(`{"`)) {
		data, _ = yaml.YAMLToJSON(data) // It has just been decoded.
	}
	unknown := olderapi.FindUnknown(data, reflect.TypeOf(obj))
	if len(unknown) == 0 {
		return obj, kind, err
	}
	if onlyStrict {
		unknown = append(others.Errors(), unknown...)
	}
	return obj, kind, runtime.NewStrictDecodingError(unknown)
}

func (c olderCodecs) EncoderForVersion(wire runtime.Encoder, version runtime.GroupVersioner) runtime.Encoder {
	if _, isText := wire.(*json.Serializer); isText && len(c.editors) > 0 {
		wire = editingEncoder{wire, c.editors}
	}
	return c.NegotiatedSerializer.EncoderForVersion(wire, version)
}

type editingEncoder struct {
	wire    runtime.Encoder
	editors map[string]func(map[string]any)
}

func (e editingEncoder) Identifier() runtime.Identifier { return "older " + e.wire.Identifier() }

func (e editingEncoder) Encode(obj runtime.Object, w io.Writer) error {
	kind, isList := strings.CutSuffix(obj.GetObjectKind().GroupVersionKind().Kind, "List")
	edit := e.editors[kind]
	if edit == nil {
		return e.wire.Encode(obj, w)
	}
	document, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	if err != nil {
		return err
	}
	items, _ := document["items"].([]any)
	if !isList {
		items = []any{document}
	}
	for _, item := range items {
		edit(item.(map[string]any))
	}
	return e.wire.Encode(&unstructured.Unstructured{Object: document}, w)
}

// checkStrategicPatches applies a request's field validation to a strategic merge patch, which passes no decoder.
func (s *Server) checkStrategicPatches(next http.Handler) http.Handler {
	if features.Version() == features.Newest {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		info, _ := request.RequestInfoFrom(r.Context())
		if !strings.HasPrefix(r.Header.Get("Content-Type"), string(types.StrategicMergePatchType)) || !olderapi.HasUnknown(s.typeOf(info)) {
			next.ServeHTTP(w, r)
			return
		}
		// A read error is ignored here, since the handler gets it again from the same body.
		body, _ := io.ReadAll(io.LimitReader(r.Body, process.MaxRequestBytes))
		r.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body), r.Body))
		switch unknown, directive := olderapi.FindUnknown(body, s.typeOf(info)), r.URL.Query().Get("fieldValidation"); {
		case len(unknown) == 0 || directive == metav1.FieldValidationIgnore:
		case directive == metav1.FieldValidationStrict:
			reject(w, r, apierrors.NewInvalid(schema.GroupKind{}, "", field.ErrorList{
				field.Invalid(field.NewPath("patch"), string(body), runtime.NewStrictDecodingError(unknown).Error()),
			}))
			return
		default:
			for _, err := range unknown {
				warning.AddWarning(r.Context(), "", err.Error())
			}
		}
		next.ServeHTTP(w, r)
	})
}
