package standins

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"path"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// conversionWebhook converts custom resources whose v1 has hostPort, and whose v2 has host and port.
func conversionWebhook(c call) func(context.Context) error {
	port, files, mux := c.flags.Int("port", 443, ""), c.keyPairFlags(), http.NewServeMux()
	mux.HandleFunc("/readyz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("/crdconvert", func(w http.ResponseWriter, r *http.Request) {
		var review apiextensionsv1.ConversionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil || review.Request == nil {
			http.Error(w, fmt.Sprint("this is not a ConversionReview: ", err), http.StatusBadRequest)
			return
		}
		response := &apiextensionsv1.ConversionResponse{UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
		for _, raw := range review.Request.Objects {
			converted, err := convert(raw.Raw, review.Request.DesiredAPIVersion)
			if err != nil {
				response.Result = metav1.Status{Status: metav1.StatusFailure, Message: err.Error()}
			}
			response.ConvertedObjects = append(response.ConvertedObjects, runtime.RawExtension{Object: converted})
		}
		review.Request, review.Response = nil, response
		writeJSON(w, http.StatusOK, review)
	})
	return func(ctx context.Context) error { return c.serveHTTP(ctx, onPort(*port), *files, mux) }
}

func convert(raw []byte, apiVersion string) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	if err := object.UnmarshalJSON(raw); err != nil {
		return object, err
	}
	take := func(field string) string {
		defer delete(object.Object, field)
		text, _ := object.Object[field].(string)
		return text
	}
	object.SetAPIVersion(apiVersion)
	if path.Base(apiVersion) == "v1" {
		if host, port := take("host"), take("port"); host+port != "" {
			object.Object["hostPort"] = net.JoinHostPort(host, port)
		}
	} else if both := take("hostPort"); both != "" {
		host, port, err := net.SplitHostPort(both)
		object.Object["host"], object.Object["port"] = host, port
		return object, err
	}
	return object, nil
}
