package route

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// SimulatedAnnotation is the key of the audit annotation in a simulated webhook's response. The
// API server prefixes it with the webhook's name.
const SimulatedAnnotation = "simulated-by-minicp"

// serviceTransport resolves a webhook's Service for each request, since routes and pods come and go.
// It answers for a simulated pod itself, without a connection.
type serviceTransport struct {
	table           *Table
	namespace, name string
	port            int32
	routed          http.RoundTripper
}

func (s serviceTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	address, err := s.table.Resolve(s.namespace, s.name, s.port)
	if address != "" {
		request = request.Clone(request.Context())
		request.URL.Host = address
		return s.routed.RoundTrip(request)
	}
	defer request.Body.Close()
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return nil, err
	}
	var kind metav1.TypeMeta
	if err := json.Unmarshal(body, &kind); err != nil {
		return nil, err
	}
	// The v1beta1 reviews have the same JSON as these.
	answer := admitUnchanged
	if kind.Kind == "ConversionReview" {
		answer = convertAPIVersion
	}
	if body, err = answer(body); err != nil {
		return nil, err
	}
	return &http.Response{
		StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}},
		Body: io.NopCloser(bytes.NewReader(body)), Request: request,
	}, nil
}

func admitUnchanged(body []byte) ([]byte, error) {
	var review admissionv1.AdmissionReview
	if err := json.Unmarshal(body, &review); err != nil {
		return nil, err
	}
	review.Request, review.Response = nil, &admissionv1.AdmissionResponse{
		UID: review.Request.UID, Allowed: true, AuditAnnotations: map[string]string{SimulatedAnnotation: "admitted unchanged"},
	}
	return json.Marshal(review)
}

func convertAPIVersion(body []byte) ([]byte, error) {
	var review apiextensionsv1.ConversionReview
	if err := json.Unmarshal(body, &review); err != nil {
		return nil, err
	}
	response := &apiextensionsv1.ConversionResponse{UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
	for _, raw := range review.Request.Objects {
		obj := &unstructured.Unstructured{}
		if err := obj.UnmarshalJSON(raw.Raw); err != nil {
			return nil, err
		}
		obj.SetAPIVersion(review.Request.DesiredAPIVersion)
		response.ConvertedObjects = append(response.ConvertedObjects, runtime.RawExtension{Object: obj})
	}
	review.Request, review.Response = nil, response
	return json.Marshal(review)
}
