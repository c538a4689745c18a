package cptest_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/serializer/cbor/direct"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"
	"sigs.k8s.io/yaml"

	"github.com/minicp-dev/minicp/controlplane/cptest"
	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/kubeletsim/program"
)

const configMaps = "/api/v1/namespaces/default/configmaps"

func serverGates() []gateCase {
	return []gateCase{
		{features.APIServerWebhookAuthenticationToken, 37, webhookToken, "BadRequest", "hook [apps] false"},
		{features.AllowUnsafeMalformedObjectDeletion, 37, unsafeDeletion, "200", "422"},
		{features.CBORServingAndStorage, 34, laterFieldInCBOR, "415", "400"},
		{features.CBORServingAndStorage, 37, writesInCBOR, "415 415 415 415 415 415", "201 201 201 201 400 400"},
		{features.CBORServingAndStorage, 37, readsInCBOR, "406 406 406", "kube-root-ca.crt w kube-root-ca.crt"},
		{features.ComponentFlagz, 37, flagz, "404", "200 [1.37]"},
		{features.CoordinatedLeaderElection, 37, leaseStrategies, "201 201 201 201 201", "201 201 422 422 422"},
		{features.CrossNamespaceVolumeDataSource, 37, cloneAcrossNamespaces, "Bound Bound Bound", "Pending Pending Bound"},
		{features.RemoteRequestHeaderUID, 37, remoteUID, "", `["X-Remote-Uid"] 42`},
		{features.ShardedListAndWatch, 37, shards, "20 20 false", "20 0 true"},
		{features.StatefulSetSemanticRevisionComparison, 37, reformattedRevision, "2", "1"},
		{features.UnauthenticatedHTTP2DOSMitigation, 37, anonymousConnections, "1", "2"},
		{features.UserNamespacesPodSecurityStandards, 34, rootInAUserNamespace, "403 403", "201 403"},
		{features.WatchListCompression, 37, watchListEncoding, "", "gzip"},
	}
}

// reply is a response whose body is closed when the test ends.
type reply struct {
	StatusCode int
	Header     http.Header
	Body       io.Reader
}

// send makes a request as the administrator. The headers are names and values in turn.
func send(t *testing.T, cp *cptest.Cluster, method, path string, body []byte, headers ...string) reply {
	request := value(http.NewRequestWithContext(t.Context(), method, cp.RESTConfig().Host+path, bytes.NewReader(body)))
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := value(rest.HTTPClientFor(cp.RESTConfig())).Do(request)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = response.Body.Close() })
	return reply{response.StatusCode, response.Header, response.Body}
}

func decodeJSON[T any](t *testing.T, response reply) (decoded T) {
	if err := json.NewDecoder(response.Body).Decode(&decoded); err != nil {
		t.Fatal(err)
	}
	return decoded
}

func inCBOR(manifest string) []byte {
	var obj unstructured.Unstructured
	if err := obj.UnmarshalJSON(value(yaml.YAMLToJSON([]byte(manifest)))); err != nil {
		panic(err)
	}
	return value(direct.Marshal(obj.Object))
}

// webhookToken gives what a review says of a token for a webhook, and whether the token outlives its configuration.
func webhookToken(t *testing.T, cp *cptest.Cluster) string {
	const audience = "https://hook.default.svc:443/"
	cp.ApplyYAML(`
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: hook}, webhooks: [{
  name: hook.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {namespace: default, name: hook}},
  rules: [{operations: [CREATE], apiGroups: [apps], apiVersions: [v1], resources: [daemonsets]}]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: attest},
 roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: ServiceAccount, namespace: default, name: default}]}`)
	cp.Settle()
	issued, err := cp.Client().CoreV1().ServiceAccounts("default").CreateToken(t.Context(), "default", &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		Audiences: []string{audience}, Attestations: map[string]authenticationv1.AttestationValue{authenticationv1.AttestationAdmissionReviewAPIGroups: {"apps"}},
		BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "admissionregistration.k8s.io/v1", Kind: "ValidatingWebhookConfiguration", Name: "hook"},
	}}, metav1.CreateOptions{})
	if err != nil {
		return string(apierrors.ReasonForError(err))
	}
	review := func() authenticationv1.TokenReviewStatus {
		spec := authenticationv1.TokenReviewSpec{Token: issued.Status.Token, Audiences: []string{audience}}
		return value(cp.Client().AuthenticationV1().TokenReviews().Create(t.Context(), &authenticationv1.TokenReview{Spec: spec}, metav1.CreateOptions{})).Status
	}
	extra := review().User.Extra
	send(t, cp, http.MethodDelete, "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/hook", nil)
	return fmt.Sprintf("%s %s %t", strings.Join(extra[serviceaccount.ValidatingWebhookConfigurationNameKey], ""),
		extra[serviceaccount.AttestationAdmissionReviewAPIGroupsKey], review().Authenticated)
}

func unsafeDeletion(t *testing.T, cp *cptest.Cluster) string {
	options := []byte(`{"ignoreStoreReadErrorWithClusterBreakingPotential": true}`)
	return fmt.Sprint(send(t, cp, http.MethodDelete, configMaps, options, "Content-Type", "application/json").StatusCode)
}

func laterFieldInCBOR(t *testing.T, cp *cptest.Cluster) string {
	pod := inCBOR(`{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {schedulingGroup: {podGroupName: g}, containers: [{name: c, image: c}]}}`)
	return fmt.Sprint(send(t, cp, http.MethodPost, "/api/v1/namespaces/default/pods?fieldValidation=Strict", pod, "Content-Type", "application/cbor").StatusCode)
}

const gadgets = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: gadgets.example.com}, spec: {
  group: example.com, scope: Cluster, names: {plural: gadgets, kind: Gadget},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`

func writesInCBOR(t *testing.T, cp *cptest.Cluster) string {
	const hugeQuota = `{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {cpu: "1e999999999"}}}`
	create := func(path, manifest string) int {
		return send(t, cp, http.MethodPost, path, inCBOR(manifest), "Content-Type", "application/cbor").StatusCode
	}
	apply := func(path, manifest string) int {
		return send(t, cp, http.MethodPatch, path+"?fieldManager=test", inCBOR(manifest), "Content-Type", "application/apply-patch+cbor").StatusCode
	}
	cp.ApplyYAML(strings.NewReplacer("gadget", "gizmo", "Gadget", "Gizmo").Replace(gadgets))
	return fmt.Sprint(
		create(configMaps, `{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}`),
		apply(configMaps+"/b", `{apiVersion: v1, kind: ConfigMap, metadata: {name: b}}`),
		create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", gadgets),
		create("/apis/example.com/v1/gizmos", `{apiVersion: example.com/v1, kind: Gizmo, metadata: {name: g}}`),
		create("/api/v1/namespaces/default/resourcequotas", hugeQuota),
		apply("/api/v1/namespaces/default/resourcequotas/q", hugeQuota),
	)
}

func readsInCBOR(t *testing.T, cp *cptest.Cluster) string {
	cp.ApplyYAML(gadgets + "\n---\n{apiVersion: example.com/v1, kind: Gadget, metadata: {name: w}}")
	cp.Restart()
	cp.Settle()
	var names []string
	for _, path := range []string{configMaps, "/apis/example.com/v1/gadgets", configMaps + "?watch=true&timeoutSeconds=1"} {
		response := send(t, cp, http.MethodGet, path, nil, "Accept", "application/cbor")
		if response.StatusCode != http.StatusOK {
			names = append(names, fmt.Sprint(response.StatusCode))
			continue
		}
		var answer map[string]any
		if err := direct.Unmarshal(value(io.ReadAll(response.Body)), &answer); err != nil {
			t.Fatal(err)
		}
		obj := answer["object"]
		if items, isList := answer["items"].([]any); isList {
			obj = items[0]
		}
		names = append(names, (&unstructured.Unstructured{Object: obj.(map[string]any)}).GetName())
	}
	return strings.Join(names, " ")
}

func flagz(t *testing.T, cp *cptest.Cluster) string {
	response := send(t, cp, http.MethodGet, "/flagz", nil, "Accept", "application/json;g=config.k8s.io;v=v1beta1;as=Flagz")
	if response.StatusCode != http.StatusOK {
		return fmt.Sprint(response.StatusCode)
	}
	return "200 " + decodeJSON[struct{ Flags map[string]string }](t, response).Flags["emulated-version"]
}

// leaseStrategies is not among the parity tests, since kube-apiserver is never ready with its gate and without a beta API.
func leaseStrategies(t *testing.T, cp *cptest.Cluster) (codes string) {
	for _, spec := range []string{"strategy: OldestEmulationVersion, preferredHolder: b", "strategy: example.com/mine", "strategy: a/b/c", "strategy: Newest", "preferredHolder: b"} {
		lease := []byte("{metadata: {generateName: l}, spec: {" + spec + "}}")
		codes += fmt.Sprint(send(t, cp, http.MethodPost, "/apis/coordination.k8s.io/v1/namespaces/default/leases", lease, "Content-Type", "application/yaml").StatusCode, " ")
	}
	return codes
}

func cloneAcrossNamespaces(t *testing.T, cp *cptest.Cluster) string {
	const (
		claim = `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {namespace: %s, name: %s},
  spec: {storageClassName: now, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, %s}}`
		grant = `{apiVersion: gateway.networking.k8s.io/v1beta1, kind: ReferenceGrant, metadata: {namespace: kube-public, name: g},
  spec: {from: [{group: "", kind: PersistentVolumeClaim, namespace: default}], to: [{group: "", kind: PersistentVolumeClaim, name: %s}]}}`
	)
	provisioner := value(cp.Client().StorageV1().StorageClasses().Get(t.Context(), "standard", metav1.GetOptions{})).Provisioner
	cp.ApplyYAML(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: now}, provisioner: ` + provisioner + `}
---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
 metadata: {name: referencegrants.gateway.networking.k8s.io, annotations: {api-approved.kubernetes.io: unapproved}},
 spec: {group: gateway.networking.k8s.io, scope: Namespaced, names: {plural: referencegrants, kind: ReferenceGrant},
  versions: [{name: v1beta1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}
---
` + fmt.Sprintf(claim, "kube-public", "golden", ""))
	var phases []string
	for _, manifest := range []string{
		fmt.Sprintf(claim, "default", "copy", "dataSourceRef: {kind: PersistentVolumeClaim, namespace: kube-public, name: golden}"),
		fmt.Sprintf(grant, "other"), fmt.Sprintf(grant, "golden"),
	} {
		cp.ApplyYAML(manifest)
		cp.Settle()
		phases = append(phases, string(cptest.Await(cp, "pvc/copy", func(*corev1.PersistentVolumeClaim) bool { return true }).Status.Phase))
	}
	return strings.Join(phases, " ")
}

func selfSigned() *tls.Config {
	certificate, key, err := certutil.GenerateSelfSignedCertKey("test", nil, nil)
	if err != nil {
		panic(err)
	}
	return &tls.Config{Certificates: []tls.Certificate{value(tls.X509KeyPair(certificate, key))}}
}

func remoteUID(t *testing.T, cp *cptest.Cluster) string {
	config := selfSigned()
	cp.Run("api", func(_ context.Context, c *program.Container) error {
		mux := http.NewServeMux()
		mux.HandleFunc("/apis/example.com/v1", func(w http.ResponseWriter, _ *http.Request) {
			_ = json.NewEncoder(w).Encode(metav1.APIResourceList{GroupVersion: "example.com/v1"})
		})
		mux.HandleFunc("/apis/example.com/v1/uid", func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Header.Get("X-Remote-Uid")) })
		return http.Serve(tls.NewListener(value(c.Listen("tcp", ":443")), config), mux)
	})
	cp.ApplyYAML(`
{apiVersion: v1, kind: Pod, metadata: {name: api, labels: {app: api}}, spec: {containers: [{name: c, image: api}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: api}, spec: {selector: {app: api}, ports: [{port: 443}]}}
---
{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.example.com},
 spec: {group: example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 10, service: {namespace: default, name: api}, insecureSkipTLSVerify: true}}`)
	cp.WaitReady("pod/api")
	cp.Advance(time.Minute)
	published := value(cp.Client().CoreV1().ConfigMaps("kube-system").Get(t.Context(), "extension-apiserver-authentication", metav1.GetOptions{}))
	response := send(t, cp, http.MethodGet, "/apis/example.com/v1/uid", nil, "Impersonate-User", "u", "Impersonate-Group", "system:masters", "Impersonate-Uid", "42")
	return published.Data["requestheader-uid-headers"] + " " + string(value(io.ReadAll(response.Body)))
}

// shards counts the objects that one of two shards has, and those that both have. It also says whether a list names its shard.
func shards(t *testing.T, cp *cptest.Cluster) string {
	for i := range 20 {
		cp.ApplyYAML(fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: c%d, labels: {sharded: "yes"}}}`, i))
	}
	shard := func(from, to string) string {
		return configMaps + "?labelSelector=sharded&shardSelector=" + url.QueryEscape(fmt.Sprintf("shardRange(object.metadata.uid, '%s', '%s')", from, to))
	}
	lower := decodeJSON[corev1.ConfigMapList](t, send(t, cp, http.MethodGet, shard("0x0000000000000000", "0x8000000000000000"), nil))
	seen, twice := map[string]bool{}, 0
	for _, item := range lower.Items {
		seen[item.Name] = true
	}
	const watchList = "&watch=true&sendInitialEvents=true&allowWatchBookmarks=true&resourceVersionMatch=NotOlderThan"
	upper := json.NewDecoder(send(t, cp, http.MethodGet, shard("0x8000000000000000", "0x10000000000000000")+watchList, nil).Body)
	for {
		var event struct {
			Type   string
			Object corev1.ConfigMap
		}
		if upper.Decode(&event) != nil || event.Type != "ADDED" {
			return fmt.Sprint(len(seen), twice, lower.ShardInfo != nil)
		}
		if seen[event.Object.Name] {
			twice++
		}
		seen[event.Object.Name] = true
	}
}

// reformattedRevision counts a StatefulSet's revisions after it has adopted one that has its template in other bytes.
func reformattedRevision(t *testing.T, cp *cptest.Cluster) string {
	set := &appsv1.StatefulSet{}
	if err := yaml.Unmarshal([]byte(`{metadata: {name: db}, spec: {replicas: 0, selector: {matchLabels: {app: db}},
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: c, image: db}]}}}}`), set); err != nil {
		t.Fatal(err)
	}
	apps := cp.Client().AppsV1()
	defaulted := value(apps.StatefulSets("default").Create(t.Context(), set, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}))
	cp.ApplyYAML(fmt.Sprintf(`{apiVersion: apps/v1, kind: ControllerRevision, metadata: {name: db-restored, labels: {app: db}}, revision: 1, data: {spec: {template: %s}}}`,
		value(json.Marshal(defaulted.Spec.Template))))
	value(apps.StatefulSets("default").Create(t.Context(), set, metav1.CreateOptions{}))
	cp.Settle()
	return fmt.Sprint(len(value(apps.ControllerRevisions("default").List(t.Context(), metav1.ListOptions{})).Items))
}

// anonymousConnections counts the connections that two anonymous requests take.
func anonymousConnections(t *testing.T, cp *cptest.Cluster) string {
	transport := &http.Transport{TLSClientConfig: value(rest.TLSConfigFor(rest.AnonymousClientConfig(cp.RESTConfig()))), ForceAttemptHTTP2: true}
	defer transport.CloseIdleConnections()
	connections := map[net.Conn]bool{}
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { connections[info.Conn] = true }})
	for range 2 {
		response, err := transport.RoundTrip(value(http.NewRequestWithContext(ctx, http.MethodGet, cp.RESTConfig().Host+"/version", nil)))
		if err != nil {
			t.Fatal(err)
		}
		value(io.Copy(io.Discard, response.Body))
		_ = response.Body.Close()
	}
	return fmt.Sprint(len(connections))
}

func rootInAUserNamespace(t *testing.T, cp *cptest.Cluster) string {
	cp.ApplyYAML(`{apiVersion: v1, kind: Namespace, metadata: {name: strict, labels: {pod-security.kubernetes.io/enforce: restricted}}}`)
	cp.Settle()
	create := func(hostUsers bool) int {
		pod := fmt.Appendf(nil, `{metadata: {generateName: p}, spec: {hostUsers: %t, containers: [{name: c, image: c, securityContext: {
  runAsUser: 0, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}}]}}`, hostUsers)
		return send(t, cp, http.MethodPost, "/api/v1/namespaces/strict/pods", pod, "Content-Type", "application/yaml").StatusCode
	}
	return fmt.Sprint(create(false), create(true))
}

func watchListEncoding(t *testing.T, cp *cptest.Cluster) string {
	const watchList = "?watch=true&sendInitialEvents=true&allowWatchBookmarks=true&resourceVersionMatch=NotOlderThan"
	return send(t, cp, http.MethodGet, configMaps+watchList, nil, "Accept-Encoding", "gzip").Header.Get("Content-Encoding")
}
