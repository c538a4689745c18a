package controlplane

import (
	"bytes"
	"encoding/json"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/minicp-dev/minicp/internal/podstate"
)

func TestOutOfRangeQuantitiesAreRejectedInEveryEncoding(t *testing.T) {
	t.Parallel()
	c := start(t, Config{Nodes: NoNodes})
	c.given(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {cpu: "1"}, scopes: [Terminating]}}`)
	const standIn = "123456789012"
	quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "q"}}
	quota.Spec.Hard = corev1.ResourceList{"cpu": resource.MustParse(standIn)}
	encoded := func(media string) []byte {
		info, _ := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), media)
		return got(runtime.Encode(scheme.Codecs.EncoderForVersion(info.Serializer, corev1.SchemeGroupVersion), quota))
	}
	for media, body := range map[string][]byte{
		runtime.ContentTypeJSON: encoded(runtime.ContentTypeJSON), runtime.ContentTypeYAML: encoded(runtime.ContentTypeYAML),
		runtime.ContentTypeProtobuf:  encoded(runtime.ContentTypeProtobuf),
		string(types.MergePatchType): encoded(runtime.ContentTypeJSON), string(types.StrategicMergePatchType): encoded(runtime.ContentTypeJSON),
		string(types.ApplyYAMLPatchType): encoded(runtime.ContentTypeYAML),
		string(types.JSONPatchType):      []byte(`[{"op":"replace","path":"/spec/hard/cpu","value":"` + standIn + `"}]`),
	} {
		for _, absurd := range []string{"1e+999999999", "1e-999999999"} {
			verb := http.MethodPut
			if strings.Contains(media, "patch") {
				verb = http.MethodPatch
			}
			err := c.CoreV1().RESTClient().Verb(verb).Namespace("default").Resource("resourcequotas").Name("q").Param("fieldManager", "test").
				SetHeader("Content-Type", media).Body(bytes.ReplaceAll(body, []byte(standIn), []byte(absurd))).Do(c.ctx).Error()
			if err == nil || !strings.Contains(err.Error(), "out of range") {
				t.Errorf("%s as %s: got %v", absurd, media, err)
			}
		}
	}
	// Text that merely looks like such a number stays text.
	c.given(`{apiVersion: v1, kind: Pod, metadata: {name: p, labels: {commit: "1e999999999"}}, spec: {containers: [{name: c, image: a}]}}`)
	if commit := c.pod("p").Labels["commit"]; commit != "1e999999999" {
		t.Errorf("got the label %q", commit)
	}
}

func TestAWebhookCannotPatchInAnOutOfRangeQuantity(t *testing.T) {
	t.Parallel()
	routes, ca := serveService(t, func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		must(t, json.NewDecoder(r.Body).Decode(&review))
		review.Response = &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch),
			Patch: []byte(`[{"op":"add","path":"/spec/overhead","value":{"cpu":"1e-999999999"}}]`),
		}
		w.Header().Set("Content-Type", "application/json")
		must(t, json.NewEncoder(w).Encode(review))
	})
	c := start(t, Config{Nodes: NoNodes, Routes: routes})
	c.given(`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: hook}, webhooks: [{
  name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {caBundle: ` + ca + `, service: {namespace: default, name: hook}},
  rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]}]}`)
	wantError(t, c.ApplyYAML(c.ctx, `{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: c, image: a}]}}`), "out of range")
}

func TestAnOutOfRangeCapacityIsRejected(t *testing.T) {
	t.Parallel()
	pool := NodePool{Name: "big", Count: 1, Capacity: corev1.ResourceList{"cpu": resource.MustParse("1e999999999")}}
	_, err := Start(t.Context(), Config{NodePools: []NodePool{pool}})
	wantError(t, err, "cpu", "out of range")
	c := start(t, Config{Nodes: NoNodes})
	_, err = c.AddNodes(c.ctx, pool)
	wantError(t, err, "cpu", "out of range")
}

func TestALongGracePeriodEndsInTheFuture(t *testing.T) {
	t.Parallel()
	c := start(t, Config{Controllers: []string{"-kubelet"}})
	c.given(`{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {nodeName: n1, terminationGracePeriodSeconds: 9999999999, containers: [{name: c, image: a}]}}`)
	must(t, c.CoreV1().Pods("default").Delete(c.ctx, "p", metav1.DeleteOptions{}))
	if at := c.pod("p").DeletionTimestamp; at.Year() < c.Now().Year()+290 {
		t.Errorf("got the deletion time %v", at)
	}
}

func TestAStoredOutOfRangeQuantityStopsNoStart(t *testing.T) {
	t.Parallel()
	config := Config{DataDir: filepath.Join(t.TempDir(), "data")}
	c := start(t, config)
	// The two quantities have the same length, so one can replace the other in the stored protobuf.
	const inRange, absurd = "12345678901", "1e999999999"
	c.given(`{apiVersion: v1, kind: Pod, metadata: {name: huge}, spec: {containers: [{name: a, image: a, resources: {requests: {cpu: "` + inRange + `"}}}]}}`)
	const key = "/registry/core/pods/default/huge"
	stored := string(got(c.backend.Client().KV.Get(c.ctx, key)).Kvs[0].Value)
	got(c.backend.Client().Put(c.ctx, key, strings.ReplaceAll(stored, inRange, absurd)))
	must(t, c.Close())

	c = start(t, config)
	c.given(`{apiVersion: v1, kind: Pod, metadata: {name: plain}, spec: {containers: [{name: a, image: a}]}}`)
	huge := c.pod("huge")
	if cpu := huge.Spec.Containers[0].Resources.Requests.Cpu(); !podstate.Ready(c.pod("plain")) || huge.Spec.NodeName != "" || cpu.String() == inRange {
		t.Errorf("the plain pod is %s, and the one that asks for %s CPU is on node %q", c.pod("plain").Status.Phase, cpu, huge.Spec.NodeName)
	}
	must(t, c.CoreV1().Pods("default").Delete(c.ctx, "huge", metav1.DeleteOptions{}))
}
