package controlplane

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"math/big"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestTheKubernetesServiceHasAnEndpoint(t *testing.T) {
	t.Parallel()
	c := start(t, Config{})
	must(t, c.CoreV1().Endpoints("default").Delete(c.ctx, "kubernetes", metav1.DeleteOptions{}))
	must(t, c.Settle(c.ctx))
	endpoints := got(c.CoreV1().Endpoints("default").Get(c.ctx, "kubernetes", metav1.GetOptions{}))
	slices := got(c.DiscoveryV1().EndpointSlices("default").List(c.ctx, metav1.ListOptions{})).Items
	if len(slices) != 1 || slices[0].Endpoints[0].Addresses[0] != "10.0.0.1" || endpoints.Subsets[0].Addresses[0].IP != "10.0.0.1" {
		t.Errorf("got the Endpoints %v and the slices %v", endpoints.Subsets, slices)
	}
}

func TestScheduledPodsGetTheirNodesZone(t *testing.T) {
	t.Parallel()
	c := start(t, Config{})
	c.given(web)
	zones := map[string]int{}
	for _, pod := range c.pods() {
		zones[pod.Spec.NodeName+" "+pod.Labels[corev1.LabelTopologyZone]]++
	}
	if want := map[string]int{"node-0 zone-0": 2, "node-1 zone-1": 2, "node-2 zone-2": 2}; !maps.Equal(zones, want) {
		t.Errorf("got %v, want %v", zones, want)
	}
}

func TestTheCoreAPIServiceOwnsNoGroupField(t *testing.T) {
	t.Parallel()
	c := start(t, Config{})
	for name, want := range map[string]bool{"v1.": false, "v1.apps": true} {
		fields := got(c.dynamic.Resource(apiServices).Get(c.ctx, name, metav1.GetOptions{})).GetManagedFields()[0].FieldsV1
		if text := string(got(json.Marshal(fields))); strings.Contains(text, `"f:group"`) != want {
			t.Errorf("%s has the managed fields %s", name, text)
		}
	}
}

func TestOpenAPIOfAnExtensionServerIsMerged(t *testing.T) {
	t.Parallel()
	routes, ca := serveService(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, map[string]string{
			"/apis/example.com/v1": `{"groupVersion":"example.com/v1"}`,
			"/openapi/v2": `{"swagger":"2.0","definitions":{"com.example.Thing":{"type":"object"}},"paths":{"/unrelated":{},
				"/apis/example.com/v1/things":{"get":{"responses":{"200":{"description":"OK","schema":{"$ref":"#/definitions/com.example.Thing"}}}}}}}`,
			"/openapi/v3/apis/example.com/v1": `{"openapi":"3.0.0","info":{"title":"things"}}`,
		}[r.URL.Path])
	})
	c := start(t, Config{Routes: routes})
	c.given(apiService(thingsVersion, ca))
	v2 := string(got(c.raw("/openapi/v2")))
	if !strings.Contains(v2, `"com.example.Thing":`) || !strings.Contains(v2, "/api/v1/pods") || strings.Contains(v2, "/unrelated") {
		t.Error("the v2 document does not have the built-in paths and just the extension's own")
	}
	paths := got(c.Discovery().OpenAPIV3().Paths())
	if v3 := got(paths["apis/example.com/v1"].Schema("application/json")); !strings.Contains(string(v3), `"things"`) {
		t.Errorf("the v3 document is %s", v3)
	}
	must(t, c.dynamic.Resource(apiServices).Delete(c.ctx, "v1.example.com", metav1.DeleteOptions{}))
	must(t, c.Settle(c.ctx))
	if strings.Contains(string(got(c.raw("/openapi/v2"))), "com.example.Thing") {
		t.Error("the v2 document keeps a deleted APIService's definitions")
	}
}

func TestMutatingPolicyPatchesANewCustomResource(t *testing.T) {
	t.Parallel()
	c := start(t, Config{})
	must(t, c.ApplyYAML(c.ctx, `apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata: {name: size}
spec:
  reinvocationPolicy: Never
  variables: [{name: size, expression: "7"}]
  matchConstraints: {resourceRules: [{apiGroups: [example.com], apiVersions: [v1], operations: ["*"], resources: [widgets]}]}
  mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{size: variables.size}"}}]
---
{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingAdmissionPolicyBinding, metadata: {name: size}, spec: {policyName: size}}`))
	must(t, c.ApplyYAML(c.ctx, widgets+"---\n{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}}"))
	client := c.dynamic.Resource(thingsVersion.WithResource("widgets")).Namespace("default")
	if widget := got(client.Get(c.ctx, "w", metav1.GetOptions{})); widget.Object["size"] != int64(7) {
		t.Errorf("got %v, want size 7", widget)
	}
	must(t, client.Delete(c.ctx, "w", metav1.DeleteOptions{}))
}

func TestAnIssuedPodCertificateMustMatchItsRequest(t *testing.T) {
	t.Parallel()
	c := start(t, Config{})
	own, other := ed25519.NewKeyFromSeed(make([]byte, 32)), ed25519.NewKeyFromSeed(bytes.Repeat([]byte{1}, 32))
	requests := c.CertificatesV1().PodCertificateRequests("default")
	request := got(requests.Create(c.ctx, &certificatesv1.PodCertificateRequest{
		ObjectMeta: metav1.ObjectMeta{Name: "r"},
		Spec: certificatesv1.PodCertificateRequestSpec{
			SignerName: "example.com/signer", PodName: "p", PodUID: "p", ServiceAccountName: "s", ServiceAccountUID: "s", NodeName: "n", NodeUID: "n",
			StubPKCS10Request: got(x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, own)),
		},
	}, metav1.CreateOptions{}))
	now := request.CreationTimestamp
	issue := func(key ed25519.PrivateKey, lifetime, claimed time.Duration) error {
		leaf := &x509.Certificate{SerialNumber: big.NewInt(1), NotBefore: now.Time, NotAfter: now.Add(lifetime)}
		request.Status = certificatesv1.PodCertificateRequestStatus{
			Conditions:       []metav1.Condition{{Type: "Issued", Status: metav1.ConditionTrue, Reason: "Signed", LastTransitionTime: now}},
			CertificateChain: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: got(x509.CreateCertificate(rand.Reader, leaf, leaf, key.Public(), other))})),
			NotBefore:        &now, BeginRefreshAt: new(metav1.NewTime(now.Add(time.Hour))), NotAfter: new(metav1.NewTime(now.Add(claimed))),
		}
		_, err := requests.UpdateStatus(c.ctx, request, metav1.UpdateOptions{})
		return err
	}
	wantError(t, issue(other, 2*time.Hour, 2*time.Hour), "status.certificateChain", "public key")
	wantError(t, issue(own, 48*time.Hour, 48*time.Hour), "status.certificateChain", "maxExpirationSeconds")
	wantError(t, issue(own, 2*time.Hour, 3*time.Hour), "status.notAfter")
	must(t, issue(own, 2*time.Hour, 2*time.Hour))
}

// A webhook runs between the two writes of a delete, so this one can replace the pod just then.
func TestADeleteSparesThePodsSuccessor(t *testing.T) {
	t.Parallel()
	const pod = `{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: a, image: a}]}}`
	var (
		cluster  atomic.Pointer[testCluster]
		replaced atomic.Bool
	)
	routes, ca := serveService(t, func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		must(t, json.NewDecoder(r.Body).Decode(&review))
		if c := cluster.Load(); !replaced.Swap(true) {
			must(t, c.CoreV1().Pods("default").Delete(c.ctx, "p", metav1.DeleteOptions{}))
			must(t, c.ApplyYAML(c.ctx, pod))
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		must(t, json.NewEncoder(w).Encode(review))
	})
	c := start(t, Config{Routes: routes, APIOnly: true})
	cluster.Store(c)
	c.given(pod + `
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: w}, webhooks: [{
  name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {caBundle: ` + ca + `, service: {namespace: default, name: hook}},
  rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE]}],
  matchConditions: [{name: second, expression: "has(oldObject.metadata.deletionTimestamp)"}]}]}`)
	first := c.pod("p").UID
	must(t, c.CoreV1().Pods("default").Delete(c.ctx, "p", metav1.DeleteOptions{}))
	if pods := c.pods(); !replaced.Load() || len(pods) != 1 || pods[0].UID == first {
		t.Errorf("the webhook ran: %t; got %d pods, want just the successor", replaced.Load(), len(pods))
	}
}
