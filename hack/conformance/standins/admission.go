package standins

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// reviewed has the fields that the webhooks look at, in an object of any kind.
type reviewed struct {
	metav1.ObjectMeta `json:"metadata"`
	Data              map[string]string `json:"data"`
	Spec              struct {
		Containers []corev1.Container `json:"containers"`
	} `json:"spec"`
	// These are of the options of an attach.
	Stdin     bool   `json:"stdin"`
	Container string `json:"container"`
}

// verdict denies a request, or allows it with a JSON patch.
type verdict struct{ denial, patch string }

// rule decides on an object, or on the old one if the request deletes it.
type rule func(ctx context.Context, request *admissionv1.AdmissionRequest, object reviewed) verdict

// markerKey is the label or data key by which an object asks to be denied.
const markerKey, disallowed, undeletable = "webhook-e2e-test", "webhook-disallow", "webhook-nondeletable"

func admissionWebhook(c call) func(context.Context) error {
	port, files, mux := c.flags.Int("port", 443, ""), c.keyPairFlags(), http.NewServeMux()
	mux.HandleFunc("/readyz", func(http.ResponseWriter, *http.Request) {})
	for path, decide := range map[string]rule{
		"/pods": checkPod, "/pods/attach": checkAttach, "/mutating-pods": addInitContainer, "/crd": checkDefinition, "/add-label": addLabel,
		"/configmaps":               checkData("the configmap", "unwanted key and value"),
		"/custom-resource":          checkData("the custom resource", "unwanted data"),
		"/mutating-configmaps":      addNextStage,
		"/mutating-custom-resource": addNextStage,
		"/always-deny": func(context.Context, *admissionv1.AdmissionRequest, reviewed) verdict {
			return verdict{denial: "every request is denied"}
		},
		"/always-allow-delay-5s": func(ctx context.Context, _ *admissionv1.AdmissionRequest, _ reviewed) verdict {
			// If the caller has given up, nobody reads the answer.
			_ = c.Sleep(ctx, 5*time.Second)
			return verdict{}
		},
	} {
		mux.Handle(path, decide)
	}
	return func(ctx context.Context) error { return c.serveHTTP(ctx, onPort(*port), *files, mux) }
}

func (decide rule) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var (
		review admissionv1.AdmissionReview
		object reviewed
	)
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil || review.Request == nil {
		http.Error(w, fmt.Sprint("this is not an AdmissionReview: ", err), http.StatusBadRequest)
		return
	}
	request, subject := review.Request, review.Request.Object.Raw
	if request.Operation == admissionv1.Delete {
		subject = request.OldObject.Raw
	}
	// A field of another type is not the one that a rule looks for.
	_ = json.Unmarshal(subject, &object)
	v := decide(r.Context(), request, object)
	review.Request, review.Response = nil, &admissionv1.AdmissionResponse{UID: request.UID, Allowed: v.denial == ""}
	if v.denial != "" {
		review.Response.Result = &metav1.Status{Message: v.denial}
	} else if v.patch != "" && request.Operation != admissionv1.Delete {
		review.Response.Patch, review.Response.PatchType = []byte(v.patch), new(admissionv1.PatchTypeJSONPatch)
	}
	writeJSON(w, http.StatusOK, review)
}

func add(path, value string) verdict {
	return verdict{patch: fmt.Sprintf(`[{"op": "add", "path": %q, "value": %s}]`, path, value)}
}

func checkPod(ctx context.Context, _ *admissionv1.AdmissionRequest, pod reviewed) verdict {
	var faults []string
	switch pod.Labels[markerKey] {
	case "wait-forever":
		<-ctx.Done()
	case disallowed:
		faults = append(faults, "the pod contains unwanted label")
	}
	if slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return strings.Contains(c.Name, disallowed) }) {
		faults = append(faults, "the pod contains unwanted container name")
	}
	return verdict{denial: strings.Join(faults, "; ")}
}

// checkAttach lets clients read a container's output, but not write its input.
func checkAttach(_ context.Context, request *admissionv1.AdmissionRequest, options reviewed) verdict {
	if options.Stdin {
		return verdict{denial: fmt.Sprintf("attaching to pod '%s' is not allowed", request.Name)}
	}
	return verdict{}
}

func checkDefinition(_ context.Context, _ *admissionv1.AdmissionRequest, definition reviewed) verdict {
	if definition.Labels[markerKey] == disallowed {
		return verdict{denial: "the crd contains unwanted label"}
	}
	return verdict{}
}

func checkData(what, fault string) rule {
	return func(_ context.Context, request *admissionv1.AdmissionRequest, object reviewed) verdict {
		switch deletes, marker := request.Operation == admissionv1.Delete, object.Data[markerKey]; {
		case deletes && marker == undeletable:
			return verdict{denial: what + " cannot be deleted because it contains unwanted key and value"}
		case !deletes && marker == disallowed:
			return verdict{denial: what + " contains " + fault}
		}
		return verdict{}
	}
}

func addInitContainer(_ context.Context, _ *admissionv1.AdmissionRequest, pod reviewed) verdict {
	if !strings.HasSuffix(pod.Name, "to-be-mutated") {
		return verdict{}
	}
	return add("/spec/initContainers", `[{"name": "webhook-added-init-container", "image": "webhook-added-image"}]`)
}

func addLabel(_ context.Context, _ *admissionv1.AdmissionRequest, object reviewed) verdict {
	if object.Labels == nil {
		return add("/metadata/labels", `{"added-label": "yes"}`)
	}
	return add("/metadata/labels/added-label", `"yes"`)
}

// addNextStage shows in an object's data how many webhooks it has passed.
func addNextStage(_ context.Context, _ *admissionv1.AdmissionRequest, object reviewed) verdict {
	switch {
	case object.Data["mutation-stage-1"] == "yes":
		return add("/data/mutation-stage-2", `"yes"`)
	case object.Data["mutation-start"] == "yes":
		return add("/data/mutation-stage-1", `"yes"`)
	}
	return verdict{}
}
