package controlplane

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const podWebhook = `
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: hook}
webhooks:
- name: hook.example.com
  sideEffects: None
  admissionReviewVersions: [v1]
  failurePolicy: %s
  clientConfig: {service: {namespace: default, name: hook}, caBundle: "%s"}
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
`

const barePod = `{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: a, image: a}]}}`

func TestRoutedWebhookSeesWhatControllersWrite(t *testing.T) {
	t.Parallel()
	routes, ca := serveService(t, func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		must(t, json.NewDecoder(r.Body).Decode(&review))
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch),
			Patch: fmt.Appendf(nil, `[{"op":"add","path":"/metadata/annotations","value":{"by":%q}}]`, review.Request.UserInfo.Username)}
		must(t, json.NewEncoder(w).Encode(review))
	})
	c := start(t, Config{Routes: routes})
	c.given(fmt.Sprintf(podWebhook, "Fail", ca))
	c.given(web)
	if pods := c.pods(); len(pods) != 6 || pods[0].Annotations["by"] != "system:serviceaccount:kube-system:replicaset-controller" {
		t.Errorf("got %d pods: %v", len(pods), pods)
	}
}

func TestWebhookWithoutRouteFailsByItsPolicy(t *testing.T) {
	t.Parallel()
	c := start(t, Config{})
	c.given(fmt.Sprintf(podWebhook, "Fail", ""))
	wantError(t, c.ApplyYAML(c.ctx, barePod), "--route default/hook=")
	c.given(fmt.Sprintf(podWebhook, "Ignore", ""))
	c.given(barePod)
}

// TestConfigurationHoldsForTheNextRequest never waits between a write and the request that it bears on.
func TestConfigurationHoldsForTheNextRequest(t *testing.T) {
	t.Parallel()
	c := start(t, Config{})
	for round := range 5 {
		name := fmt.Sprint("round-", round)
		must(t, c.ApplyYAML(c.ctx, strings.ReplaceAll(`
{apiVersion: v1, kind: Namespace, metadata: {name: NAME}}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: NAME}, value: 7}
---
{apiVersion: v1, kind: LimitRange, metadata: {namespace: NAME, name: l}, spec: {limits: [{type: Container, default: {cpu: 2}}]}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata: {name: label}
spec:
  reinvocationPolicy: Never
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}
  mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: 'Object{metadata: Object.metadata{labels: {"round": "NAME"}}}'}}]
---
{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingAdmissionPolicyBinding, metadata: {name: label}, spec: {policyName: label}}
`, "NAME", name)))
		pod, err := c.CoreV1().Pods(name).Create(c.ctx, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "p"}, Spec: corev1.PodSpec{PriorityClassName: name, Containers: []corev1.Container{{Name: "a", Image: "a"}}},
		}, metav1.CreateOptions{})
		must(t, err)
		if *pod.Spec.Priority != 7 || pod.Spec.Containers[0].Resources.Limits.Cpu().Value() != 2 || pod.Labels["round"] != name {
			t.Fatalf("round %d admitted %v", round, pod)
		}
	}
}

func TestPolicyTakesACustomResourceAsItsParameter(t *testing.T) {
	t.Parallel()
	c := start(t, Config{})
	c.given(widgets + `---
{apiVersion: example.com/v1, kind: Widget, metadata: {name: most}, size: 3}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: replicas}
spec:
  paramKind: {apiVersion: example.com/v1, kind: Widget}
  matchConstraints: {resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [CREATE], resources: [deployments]}]}
  validations: [{expression: "object.spec.replicas <= params.size", message: too many}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: replicas}
spec: {policyName: replicas, validationActions: [Deny], paramRef: {name: most, parameterNotFoundAction: Deny}}`)
	wantError(t, c.ApplyYAML(c.ctx, web), "too many")
}

func TestQuotaHoldsControllersBackUntilItIsRaised(t *testing.T) {
	t.Parallel()
	c := start(t, Config{})
	c.given(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {pods: 2}}}`)
	if c.given(web); len(c.pods()) != 2 {
		t.Fatalf("a quota of 2 let %d pods in", len(c.pods()))
	}
	got(c.CoreV1().ResourceQuotas("default").Patch(c.ctx, "q", types.MergePatchType, []byte(`{"spec":{"hard":{"pods":"9"}}}`), metav1.PatchOptions{}))
	if must(t, c.Settle(c.ctx)); len(c.pods()) != 6 {
		t.Errorf("with the quota raised there are %d pods", len(c.pods()))
	}
}

func TestPluginsCanBeSwitchedOff(t *testing.T) {
	t.Parallel()
	c := start(t, Config{DisableAdmissionPlugins: []string{"ServiceAccount", "DefaultTolerationSeconds"}})
	c.given(barePod)
	if spec := c.pod("p").Spec; spec.ServiceAccountName != "" || spec.Tolerations != nil || spec.Priority == nil {
		t.Errorf("got %+v", spec)
	}
}

func TestAuditLogHasBuiltInComponentsToo(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "audit.log")
	c := start(t, Config{AuditLog: path})
	c.given(web)
	must(t, c.Close())
	binds := 0
	for line := range strings.Lines(string(got(os.ReadFile(path)))) {
		if strings.Contains(line, `"subresource":"binding"`) && strings.Contains(line, `"username":"system:kube-scheduler"`) {
			binds++
		}
	}
	if binds != 6 {
		t.Errorf("the log has %d bindings by the scheduler, want 6", binds)
	}
}
