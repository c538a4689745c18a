package apiserver

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"reflect"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/cbor"
	"k8s.io/apimachinery/pkg/runtime/serializer/cbor/direct"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/minicp-dev/minicp/controlplane/internal/process"
	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/quantity"
	"github.com/minicp-dev/minicp/internal/yamllimit"
)

// Out-of-range quantities have to be rejected before they are decoded. Whole objects,
// and the results of JSON and merge patches, pass a decoder. Strategic merge and apply
// patches do not, so a filter checks their bodies.

// checkedCodecs are codecs whose decoders check quantities first.
type checkedCodecs struct {
	runtime.NegotiatedSerializer
	scheme *runtime.Scheme
}

func (c checkedCodecs) DecoderToVersion(wire runtime.Decoder, version runtime.GroupVersioner) runtime.Decoder {
	return checkedDecoder{c.NegotiatedSerializer.DecoderToVersion(wire, version), wire, c.scheme}
}

type checkedDecoder struct {
	decoder, wire runtime.Decoder
	scheme        *runtime.Scheme
}

func (d checkedDecoder) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	if err := d.check(data, ptr.Deref(defaults, schema.GroupVersionKind{}), into); err != nil {
		return nil, nil, err
	}
	return d.decoder.Decode(data, defaults, into)
}

func (d checkedDecoder) check(data []byte, kind schema.GroupVersionKind, into runtime.Object) error {
	if bytes.HasPrefix(data, []byte("k8s\x00")) {
		return quantity.CheckProtobuf(data, func(data []byte) error {
			_, _, err := d.wire.Decode(data, &kind, nil)
			return err
		})
	}
	if _, isCBOR := d.wire.(cbor.Serializer); isCBOR {
		data = cborAsJSON(data)
	}
	if data = suspectJSON(data); data == nil {
		return nil
	}
	// The body's own apiVersion and kind decide the type that it is decoded into.
	var declared metav1.TypeMeta
	if _ = json.Unmarshal(data, &declared); declared.APIVersion != "" && declared.Kind != "" {
		kind = declared.GroupVersionKind()
	}
	if obj, err := d.scheme.New(kind); err == nil {
		into = obj
	}
	return quantity.CheckJSON(data, reflect.TypeOf(into))
}

// suspectJSON returns a JSON or YAML body as JSON if it may hold an out-of-range quantity, and else nil.
func suspectJSON(body []byte) []byte {
	isJSON := bytes.HasPrefix(bytes.TrimSpace(body), []byte(`{"`))
	switch {
	case isJSON && !quantity.MayBeOutOfRange(body) && !bytes.Contains(body, []byte(`\u00`)):
		return nil
	case json.Valid(body):
		return body
	case yamllimit.Check(body, process.MaxRequestBytes) != nil:
		// Such YAML gets this far only under another content type, which the handler cannot decode it as.
		return nil
	}
	converted, _ := yaml.YAMLToJSON(body) // The handler reports what does not parse.
	return converted
}

// cborAsJSON lets the checks that read JSON see a CBOR body. The handler reports one that does not parse.
func cborAsJSON(body []byte) []byte {
	var document any
	_ = direct.Unmarshal(body, &document)
	converted, _ := json.Marshal(document)
	return converted
}

// checkPatches rejects strategic merge and apply patches that hold an out-of-range quantity.
func (s *Server) checkPatches(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		info, _ := request.RequestInfoFrom(r.Context())
		media, _, _ := strings.Cut(r.Header.Get("Content-Type"), ";")
		patch := types.PatchType(media)
		isCBOR := patch == types.ApplyCBORPatchType && features.Enabled(features.CBORServingAndStorage)
		if patch != types.StrategicMergePatchType && patch != types.ApplyYAMLPatchType && !isCBOR {
			next.ServeHTTP(w, r)
			return
		}
		if into := s.typeOf(info); into != nil && quantity.CanHold(into) {
			// A read error is ignored here, since the handler gets it again from the same body.
			body, _ := io.ReadAll(io.LimitReader(r.Body, process.MaxRequestBytes))
			text := body
			if isCBOR {
				text = cborAsJSON(body)
			}
			if err := quantity.CheckJSON(suspectJSON(text), into); err != nil {
				responsewriters.ErrorNegotiated(apierrors.NewBadRequest(err.Error()), codecs(), schema.GroupVersion{Version: "v1"}, w, r)
				return
			}
			r.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body), r.Body))
		}
		next.ServeHTTP(w, r)
	})
}

// checkWebhooks rejects a mutating webhook's patch that holds an out-of-range quantity.
func (s *Server) checkWebhooks(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		response, err := next.RoundTrip(r)
		info, _ := request.RequestInfoFrom(r.Context())
		into := s.typeOf(info)
		if err != nil || into == nil || !quantity.CanHold(into) {
			return response, err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if err != nil {
			return nil, err
		}
		var review admissionv1.AdmissionReview
		if json.Unmarshal(body, &review) == nil && review.Response != nil {
			if err := quantity.CheckJSONPatch(review.Response.Patch, into); err != nil {
				return nil, fmt.Errorf("its patch: %w", err)
			}
		}
		checked := *response
		checked.Body = io.NopCloser(bytes.NewReader(body))
		return &checked, nil
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (send roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return send(r) }

// typeOf returns the Go type that a request for a built-in resource writes, or nil.
func (s *Server) typeOf(info *request.RequestInfo) reflect.Type {
	if info == nil {
		return nil
	}
	version := schema.GroupVersion{Group: info.APIGroup, Version: info.APIVersion}
	if storage := s.served[version][path.Join(info.Resource, info.Subresource)]; storage != nil {
		return reflect.TypeOf(storage.New())
	}
	return nil
}
