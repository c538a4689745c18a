package controlplane

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// workloadOf is a workload named "w", with further fields for its spec and its pods' spec.
func workloadOf(kind, spec, podSpec string) string {
	version, selector := "apps/v1", "selector: {matchLabels: {app: w}}, "
	switch kind {
	case "Job":
		version, selector, podSpec = "batch/v1", "", "restartPolicy: Never, "+podSpec
	case "ReplicationController":
		version, selector = "v1", ""
	}
	if !strings.Contains(podSpec, "containers") {
		podSpec = "containers: [{name: c, image: a}], " + podSpec
	}
	return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {name: w}, spec: {%stemplate: {metadata: {labels: {app: w}}, spec: {%s}}, %s}}", version, kind, selector, podSpec, spec)
}

func (c *testCluster) wantEvent(reason, text string) {
	c.t.Helper()
	events := got(c.CoreV1().Events("").List(c.ctx, metav1.ListOptions{FieldSelector: "reason=" + reason})).Items
	if !slices.ContainsFunc(events, func(e corev1.Event) bool { return strings.Contains(e.Message, text) }) {
		c.t.Errorf("no %s event has %q: %v", reason, text, events)
	}
}

func TestAWorkloadPastThePodLimitCreatesNoPods(t *testing.T) {
	t.Parallel()
	for kind, spec := range map[string]string{
		"Deployment": "replicas: 2000000000", "ReplicaSet": "replicas: 150001", "ReplicationController": "replicas: 1000000000",
		"StatefulSet": "replicas: 1000000000, podManagementPolicy: Parallel", "Job": "parallelism: 1000000000",
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			c := start(t, Config{})
			c.given(workloadOf(kind, spec, ""))
			if n := len(c.pods()); n > 0 {
				t.Errorf("got %d pods", n)
			}
			c.wantEvent("FailedCreate", "limit of 150000 pods")
		})
	}
}

func TestTheClusterStopsAtThePodLimit(t *testing.T) {
	t.Parallel()
	c := start(t, Config{PodLimit: 10})
	c.given(web)
	c.given(workloadOf("Deployment", "replicas: 10", ""))
	if n := len(c.pods()); n != 10 {
		t.Errorf("got %d pods, want 10", n)
	}
	c.wantEvent("FailedCreate", "limit of 10 pods")

	must(t, c.AppsV1().Deployments("default").Delete(c.ctx, "web", metav1.DeleteOptions{}))
	must(t, c.Settle(c.ctx))
	if ready := got(c.AppsV1().Deployments("default").Get(c.ctx, "w", metav1.GetOptions{})).Status.ReadyReplicas; ready != 10 {
		t.Errorf("got %d ready pods once there was space, want 10", ready)
	}

	warnings := c.AppsV1().RESTClient().Patch(types.MergePatchType).Namespace("default").Resource("deployments").Name("w").
		SubResource("scale").Body([]byte(`{"spec":{"replicas":11}}`)).Do(c.ctx).Warnings()
	if len(warnings) != 1 || !strings.Contains(warnings[0].Text, "limit of 10 pods") {
		t.Errorf("got warnings %v", warnings)
	}
}

func TestPodsThatEndAtOnceAreReplacedSlowly(t *testing.T) {
	t.Parallel()
	for cause, podSpec := range map[string]string{
		"NodeAffinity": "nodeName: node-0, nodeSelector: {disk: ssd}",
		"OutOfcpu":     "nodeName: node-0, containers: [{name: c, image: a, resources: {requests: {cpu: 10k}}}]",
		"NoExecute":    "nodeName: node-1",
	} {
		for kind, spec := range map[string]string{"Deployment": "replicas: 10", "StatefulSet": "replicas: 10, podManagementPolicy: Parallel"} {
			t.Run(kind+" "+cause, func(t *testing.T) {
				t.Parallel()
				c := start(t, Config{})
				got(c.CoreV1().Nodes().Patch(c.ctx, "node-1", types.MergePatchType, []byte(`{"spec":{"taints":[{"key":"a","effect":"NoExecute"}]}}`), metav1.PatchOptions{}))
				creates := got(c.Inject(Fault{Verb: "create", Resource: "pods", Latency: time.Nanosecond}))
				c.given(workloadOf(kind, spec, podSpec))
				must(t, c.Advance(c.ctx, 10*time.Second))
				if n := creates.Fired(); n <= 10 || n >= 100 {
					t.Errorf("%d pods were created in 10 s, want some replacements and under 100", n)
				}
				c.wantEvent("BackOff", cause)
			})
		}
	}
}
