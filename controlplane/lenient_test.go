package controlplane

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/controlplane/readiness"
	"github.com/minicp-dev/minicp/internal/podstate"
)

const (
	hookService = `{apiVersion: v1, kind: Service, metadata: {name: hook}, spec: {selector: {app: hook}, ports: [{port: 443}]}}`
	hookPod     = `{apiVersion: v1, kind: Pod, metadata: {name: hook, labels: {app: hook}}, spec: {
		containers: [{name: a, image: a, envFrom: [{configMapRef: {name: settings}}], volumeMounts: [{name: tls, mountPath: /tls}]}],
		volumes: [{name: tls, secret: {secretName: hook-tls}}]}}`
)

func secretsWebhook(ca string) string {
	return `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: secrets}
webhooks:
- name: secrets.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {namespace: default, name: hook}, caBundle: "` + ca + `"}
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [secrets]}]`
}

func (c *testCluster) createSecret() (warnings string, _ error) {
	result := c.CoreV1().RESTClient().Post().Namespace("default").Resource("secrets").Body(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{GenerateName: "s-"}}).Do(c.ctx)
	return fmt.Sprint(result.Warnings()), result.Error()
}

func TestLenientWebhookNeedsAReadyPod(t *testing.T) {
	t.Parallel()
	c := start(t, Config{Lenient: true})
	c.given(secretsWebhook("Cg=="))
	_, err := c.createSecret()
	wantError(t, err, "failed calling webhook", `service "hook" not found`)
	c.given(hookService)
	_, err = c.createSecret()
	wantError(t, err, `no endpoints available for service "hook"`)

	c.given(hookPod)
	c.wantEvents(`Warning StartedWithoutConfig hook: secret "hook-tls" not found`, `configmap "settings" not found`)
	if warnings, err := c.createSecret(); err != nil || !strings.Contains(warnings, `webhook "secrets.example.com" did not run`) {
		t.Errorf("got %v, with the warnings %s", err, warnings)
	}

	must(t, c.CoreV1().Pods("default").Delete(c.ctx, "hook", metav1.DeleteOptions{}))
	_, err = c.createSecret()
	wantError(t, err, "no endpoints available")
}

func TestRouteWinsOverLeniency(t *testing.T) {
	t.Parallel()
	routes, ca := serveService(t, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "the real one", http.StatusTeapot) })
	c := start(t, Config{Lenient: true, Routes: routes})
	c.given(hookService + "\n---\n" + hookPod + "\n---" + secretsWebhook(ca))
	_, err := c.createSecret()
	wantError(t, err, "status code 418")
}

func TestStrictClusterNamesTheWaysOn(t *testing.T) {
	t.Parallel()
	c := start(t, Config{})
	c.given(hookService + "\n---\n" + hookPod + "\n---" + secretsWebhook(""))
	_, err := c.createSecret()
	wantError(t, err, "--lenient", "--route default/hook=")
	client := got(readiness.New(c.RESTConfig()))
	defer client.Close()
	wantError(t, client.Wait(c.ctx, readiness.Ref{Kind: "pod", Name: "hook"}, readiness.Options{Grace: -1}), "hook-tls", "--lenient", "ObjectBehavior")
}

func TestLenientAPIServiceFollowsItsPod(t *testing.T) {
	t.Parallel()
	c := start(t, Config{Lenient: true})
	c.given(hookService + `
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.example.com}
spec: {group: example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 100, service: {namespace: default, name: hook}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: brief}}`)
	must(t, c.CoreV1().Namespaces().Delete(c.ctx, "brief", metav1.DeleteOptions{}))
	must(t, c.Settle(c.ctx))
	_, _, err := c.Discovery().ServerGroupsAndResources()
	wantError(t, err, "example.com/v1")
	if status := string(got(c.raw("/apis/apiregistration.k8s.io/v1/apiservices/v1.example.com"))); !strings.Contains(status, "MissingEndpoints") {
		t.Errorf("without a pod, it is %s", status)
	}

	c.given(hookPod)
	_, _, err = c.Discovery().ServerGroupsAndResources()
	must(t, err)
	if list := string(got(c.raw("/apis/example.com/v1/things"))); !strings.Contains(list, `"items": []`) {
		t.Errorf("it lists %s", list)
	}
	must(t, c.Advance(c.ctx, 3*time.Minute))
	_, err = c.CoreV1().Namespaces().Get(c.ctx, "brief", metav1.GetOptions{})
	wantError(t, err, "not found")
}

func TestSkipProbeDelaysKeepsFailures(t *testing.T) {
	t.Parallel()
	c := start(t, Config{SkipProbeDelays: true})
	pod := func(name, annotations string) {
		c.given(`{apiVersion: v1, kind: Pod, metadata: {name: ` + name + `, annotations: {` + annotations + `}}, spec: {containers: [{name: a, image: a,
			startupProbe: {tcpSocket: {port: 1}, initialDelaySeconds: 3000, periodSeconds: 3000},
			readinessProbe: {tcpSocket: {port: 1}, initialDelaySeconds: 9000, periodSeconds: 3000, successThreshold: 3}}]}}`)
	}
	ready := func() string {
		return fmt.Sprint(podstate.Ready(c.pod("plain")), podstate.Ready(c.pod("slow")), podstate.Ready(c.pod("never")))
	}
	pod("plain", "")
	pod("slow", `minicp.dev/readiness-probe: "fail:10m,pass"`)
	pod("never", "minicp.dev/readiness-probe: fail")
	before := ready()
	must(t, c.Advance(c.ctx, 11*time.Minute))
	if before != "true false false" || ready() != "true true false" {
		t.Errorf("ready at first: %s, and later: %s", before, ready())
	}
}

func TestIdlePodLeavesAnAutoscalerAtRest(t *testing.T) {
	t.Parallel()
	c := start(t, Config{})
	c.given(strings.NewReplacer("replicas: 6", "replicas: 1", "image: nginx", "image: nginx, resources: {requests: {cpu: 1m, memory: 1Mi}}").Replace(web) + `---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec:
  maxReplicas: 5
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  metrics:
  - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}
  - {type: Resource, resource: {name: memory, target: {type: Utilization, averageUtilization: 50}}}`)
	must(t, c.Advance(c.ctx, 10*time.Minute))
	status := got(c.AutoscalingV2().HorizontalPodAutoscalers("default").Get(c.ctx, "web", metav1.GetOptions{})).Status
	if len(c.pods()) != 1 || len(status.CurrentMetrics) != 2 {
		t.Errorf("there are %d pods, and the status is %v", len(c.pods()), status)
	}
}
