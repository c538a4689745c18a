package cptest_test

import (
	"bytes"
	"encoding/json"
	"net/http"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/cptest"
)

// convertToV2 renames the field size to width.
func convertToV2(w http.ResponseWriter, r *http.Request) {
	var review apiextensionsv1.ConversionReview
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	review.Response = &apiextensionsv1.ConversionResponse{UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
	for _, obj := range review.Request.Objects {
		raw := bytes.ReplaceAll(obj.Raw, []byte(`example.com/v1"`), []byte(review.Request.DesiredAPIVersion+`"`))
		if review.Request.DesiredAPIVersion == "example.com/v1" {
			raw = bytes.ReplaceAll(bytes.ReplaceAll(raw, []byte(`example.com/v2"`), []byte(`example.com/v1"`)), []byte(`"width"`), []byte(`"size"`))
		} else {
			raw = bytes.ReplaceAll(raw, []byte(`"size"`), []byte(`"width"`))
		}
		review.Response.ConvertedObjects = append(review.Response.ConvertedObjects, runtime.RawExtension{Raw: raw})
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(review)
}

func TestBubbleHasConversionRBACAndFaults(t *testing.T) {
	t.Parallel()
	cptest.Bubble(t, controlplane.Config{APIOnly: true}, func(t *testing.T, cp *cptest.Cluster) {
		cp.Webhooks("testdata/widgets.yaml").Serve(http.HandlerFunc(convertToV2))
		cp.ApplyYAML(`{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, size: 3}`)
		cp.Restart()
		v2 := schema.GroupVersionResource{Group: "example.com", Version: "v2", Resource: "widgets"}
		widgets := dynamic.NewForConfigOrDie(cp.RESTConfig()).Resource(v2)

		cp.Inject(controlplane.Fault{Verb: "get", Resource: "widgets.example.com", Status: 500, Times: 1})
		if _, err := widgets.Get(t.Context(), "a", metav1.GetOptions{}); !apierrors.IsInternalError(err) {
			t.Errorf("got %v, want the fault", err)
		}
		if widget, err := widgets.Get(t.Context(), "a", metav1.GetOptions{}); err != nil || widget.Object["width"] != int64(3) {
			t.Errorf("got %v, %v", widget, err)
		}
		if _, err := dynamic.NewForConfigOrDie(cp.User("nobody")).Resource(v2).Get(t.Context(), "a", metav1.GetOptions{}); !apierrors.IsForbidden(err) {
			t.Errorf("got %v, want Forbidden", err)
		}
	})
}
