package controlplane

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

func TestNewCRDIsEverywhereAtOnce(t *testing.T) {
	t.Parallel()
	c := start(t, Config{})
	must(t, c.ApplyYAML(c.ctx, widgets))
	for path, want := range map[string]string{
		"/apis": `"example.com/v1"`, "/apis/example.com/v1": `"widgets"`, "/openapi/v3": "apis/example.com/v1",
		"/openapi/v3/apis/example.com/v1": "com.example.v1.Widget", "/openapi/v2": "com.example.v1.Widget",
	} {
		if text, err := c.raw(path); !strings.Contains(string(text), want) {
			t.Errorf("%s lacks %s (%v)", path, want, err)
		}
	}
	must(t, c.Advance(c.ctx, 24*time.Hour))
	c.given(`{apiVersion: example.com/v1, kind: Widget, metadata: {name: w, finalizers: [example.com/hold]}}`)
	client := c.dynamic.Resource(widgetResource).Namespace("default")
	must(t, client.Delete(c.ctx, "w", metav1.DeleteOptions{}))
	w := got(client.Get(c.ctx, "w", metav1.GetOptions{}))
	if w.Object["size"] != int64(1) || c.Now().Sub(w.GetCreationTimestamp().Time) > time.Hour || c.Now().Sub(w.GetDeletionTimestamp().Time) > time.Hour {
		t.Errorf("at %s the widget is %v", c.Now(), w)
	}
	got(c.raw("/apis/apiregistration.k8s.io/v1/apiservices/v1.example.com"))
}

func TestEveryBuiltInAPIHasItsOpenAPIDocument(t *testing.T) {
	t.Parallel()
	c := start(t, Config{})
	paths := got(c.Discovery().OpenAPIV3().Paths())
	for _, group := range got(c.Discovery().ServerGroups()).Groups {
		for _, version := range group.Versions {
			path := "apis/" + version.GroupVersion
			if group.Name == "" {
				path = "api/v1"
			}
			if paths[path] == nil {
				t.Errorf("%s is not listed", path)
			} else if text, err := paths[path].Schema("application/json"); err != nil || strings.Contains(string(text), "__internal") {
				t.Errorf("%s: %v, or it names an internal version", path, err)
			}
		}
	}
	got(c.Discovery().OpenAPISchema())
}

func TestConversionWebhookThroughARoute(t *testing.T) {
	t.Parallel()
	var (
		calls atomic.Int64
		down  atomic.Bool
	)
	routes, ca := serveService(t, func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		if down.Load() {
			http.Error(w, "down", http.StatusServiceUnavailable)
			return
		}
		var review apiextensionsv1.ConversionReview
		must(t, json.NewDecoder(r.Body).Decode(&review))
		review.Response = &apiextensionsv1.ConversionResponse{UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
		for _, raw := range review.Request.Objects {
			var obj unstructured.Unstructured
			must(t, obj.UnmarshalJSON(raw.Raw))
			obj.SetAPIVersion(review.Request.DesiredAPIVersion)
			obj.Object["size"] = int64(100)
			obj.SetLabels(map[string]string{"converted": "yes"})
			raw.Raw = got(obj.MarshalJSON())
			review.Response.ConvertedObjects = append(review.Response.ConvertedObjects, raw)
		}
		must(t, json.NewEncoder(w).Encode(review))
	})
	c := start(t, Config{Routes: routes})
	c.given(widgets + `  - {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object, properties: {size: {type: integer}}}}}
  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: default, name: hook}, caBundle: ` + ca + `}}}
---
{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}}`)
	v2 := widgetResource
	v2.Version = "v2"
	list := got(c.dynamic.Resource(v2).List(c.ctx, metav1.ListOptions{}))
	down.Store(true)
	before := calls.Load()
	if again := got(c.dynamic.Resource(v2).List(c.ctx, metav1.ListOptions{LabelSelector: "converted=yes"})); len(again.Items) != 1 {
		t.Errorf("with the webhook down, a selector for the label that it sets finds %v", again.Items)
	}
	changes := got(c.dynamic.Resource(v2).Watch(c.ctx, metav1.ListOptions{ResourceVersion: list.GetResourceVersion(), LabelSelector: "converted=yes"}))
	defer changes.Stop()
	must(t, c.dynamic.Resource(widgetResource).Namespace("default").Delete(c.ctx, "w", metav1.DeleteOptions{}))
	event := <-changes.ResultChan()
	if list.Items[0].Object["size"] != int64(100) || event.Type != watch.Deleted || event.Object.(*unstructured.Unstructured).Object["size"] != int64(100) {
		t.Errorf("listed %v and watched %v", list.Items, event)
	}
	if again := calls.Load() - before; again != 0 {
		t.Errorf("an object that had been converted took %d more calls of the webhook", again)
	}
}

func TestANewSubresourceIsServedAtOnce(t *testing.T) {
	t.Parallel()
	c := start(t, Config{})
	c.given(widgets + "---\n{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}}")
	open := strings.Replace(widgets, "type: object,", "type: object, x-kubernetes-preserve-unknown-fields: true,", 1)
	scalable := strings.Replace(open, "storage: true,", "storage: true, subresources: {scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size}},", 1)
	c.given(open + "---\n{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}, spec: {size: 3}}")
	for range 10 {
		must(t, c.ApplyYAML(c.ctx, scalable))
		got(c.dynamic.Resource(widgetResource).Namespace("default").Get(c.ctx, "w", metav1.GetOptions{}, "scale"))
		must(t, c.ApplyYAML(c.ctx, open))
	}
}

func TestAPIServiceIsProxiedUnderTheCallersName(t *testing.T) {
	t.Parallel()
	routes, ca := serveService(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/apis/routed.example.com/v1" {
			fmt.Fprint(w, `{"groupVersion":"routed.example.com/v1","resources":[{"name":"things","kind":"Thing","verbs":["list"]}]}`)
		} else {
			fmt.Fprint(w, r.TLS.PeerCertificates[0].Subject.CommonName, " for ", r.Header.Values("X-Remote-User"))
		}
	})
	c := start(t, Config{Routes: routes})
	for group, service := range map[string]string{"routed": "hook", "unrouted": "other"} {
		c.given(fmt.Sprintf(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.%[1]s.example.com}, spec: {group: %[1]s.example.com,
  version: v1, groupPriorityMinimum: 1, versionPriority: 1, caBundle: %s, service: {namespace: default, name: %s}}}`, group, ca, service))
	}
	answer := got(c.CoreV1().RESTClient().Get().AbsPath("/apis/routed.example.com/v1/things").SetHeader("X-Remote-User", "mallory").DoRaw(c.ctx))
	if string(answer) != "front-proxy-client for [admin]" {
		t.Errorf("the server was called by %s", answer)
	}
	text, _ := c.raw("/apis/unrouted.example.com/v1/things")
	if !strings.Contains(string(text), "--route default/other=") {
		t.Errorf("without a route the answer is %s", text)
	}
	_, lists, err := c.Discovery().ServerGroupsAndResources()
	wantError(t, err, "unrouted.example.com/v1")
	if !strings.Contains(fmt.Sprint(lists), "things") {
		t.Error("discovery lacks the routed server's resource")
	}
}

func TestAdmissionAndClientsSeeTheWholeSchemaOfACRD(t *testing.T) {
	t.Parallel()
	c := start(t, Config{})
	c.given(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: sized}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [apiextensions.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: ["*/*"]}]},
  validations: [{expression: "has(object.spec.versions[0].schema.openAPIV3Schema.properties.size)", message: no size}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: sized}, spec: {policyName: sized, validationActions: [Deny]}}`)
	wantError(t, c.ApplyYAML(c.ctx, strings.Replace(widgets, "size:", "colour:", 1)), "no size")
	wantError(t, c.ApplyYAML(c.ctx, strings.Replace(widgets, "default: 1", "defualt: 1", 1)), "defualt") //nolint:misspell // the user's mistake
	c.given(widgets)
	c.given(widgets)
	crds := c.dynamic.Resource(apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions"))
	// A second manager of the same schema has no conflict, in YAML as in JSON.
	same := got(crds.Patch(c.ctx, "widgets.example.com", types.ApplyPatchType, []byte(widgets), metav1.PatchOptions{FieldManager: "other"}))
	changed := got(crds.Patch(c.ctx, "widgets.example.com", types.JSONPatchType,
		[]byte(`[{"op":"replace","path":"/spec/versions/0/schema/openAPIV3Schema/properties/size/default","value":7}]`), metav1.PatchOptions{}))
	if same.GetGeneration() != 1 || changed.GetGeneration() != 2 {
		t.Errorf("the generations are %d and %d, want 1 and 2", same.GetGeneration(), changed.GetGeneration())
	}
	listed := string(got(c.raw("/apis/apiextensions.k8s.io/v1/customresourcedefinitions")))
	if !strings.Contains(listed, `{"type":"object","properties":{"size":{"type":"integer","default":7}}}`) || strings.Contains(listed, "NonStructural") {
		t.Errorf("the list is %s", listed)
	}
}
