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

	"github.com/minicp-dev/minicp/internal/podstate"
)

func TestKubeletAdmission(t *testing.T) {
	t.Parallel()
	c := start(t, Config{Nodes: 1})
	c.given(`{apiVersion: v1, kind: Node, metadata: {name: special, annotations: {minicp.dev/allowed-unsafe-sysctls: "kernel.msg*,net.core.somaxconn"}},
  spec: {taints: [{key: k, effect: NoExecute}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: holder}, spec: {nodeName: node-0, containers: [{name: a, image: a}],
  initContainers: [{name: s, image: a, restartPolicy: Always, ports: [{containerPort: 80, hostPort: 80}]}]}}`)
	const sysctl = `securityContext: {sysctls: [{name: net/core/somaxconn, value: "1"}]}`
	for i, test := range []struct{ spec, container, want string }{
		{"nodeName: node-0", `resources: {requests: {cpu: "1e16"}}`, "Failed OutOfcpu"},
		{"nodeName: node-0", `resources: {requests: {memory: "1e30"}}`, "Failed OutOfmemory"},
		{"nodeName: node-0", `resources: {limits: {example.com/licence: 1}}`, "Running "},
		{"nodeName: node-0", `ports: [{containerPort: 80, hostPort: 80}]`, "Failed NodePorts"},
		{"nodeName: node-0, os: {name: windows}", "", "Failed PodOSNotSupported"},
		{"nodeName: node-0, priorityClassName: system-node-critical", `resources: {requests: {cpu: 33}}`, "Failed UnexpectedAdmissionError"},
		{"nodeName: node-0, " + sysctl, "", "Failed SysctlForbidden"},
		{"nodeName: special, tolerations: [{key: k, operator: Exists}], " + sysctl, "", "Running "},
	} {
		name := fmt.Sprint("p", i)
		c.given(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {%s, containers: [{name: a, image: a, %s}]}}`, name, test.spec, test.container))
		if status := c.pod(name).Status; string(status.Phase)+" "+status.Reason != test.want {
			t.Errorf("%s %s is %s %s, want %s", test.spec, test.container, status.Phase, status.Reason, test.want)
		}
	}
}

func TestCriticalPodPreemptsAtTheKubelet(t *testing.T) {
	t.Parallel()
	c := start(t, Config{Nodes: 1})
	const pod = `{apiVersion: v1, kind: Pod, metadata: {name: %s, annotations: {minicp.dev/stop-delay: 1h}}, spec: {nodeName: node-0,
  priorityClassName: %q, terminationGracePeriodSeconds: 7200, containers: [{name: a, image: a, resources: {requests: {cpu: %d}}}]}}`
	c.given(fmt.Sprintf(pod, "small", "", 2) + "\n---\n" + fmt.Sprintf(pod, "large", "", 20))
	c.given(fmt.Sprintf(pod, "critical", "system-node-critical", 20))
	if started := c.pod("critical").Status.StartTime; started != nil {
		t.Errorf("the critical pod was admitted at %s, before its victim stopped", started)
	}
	must(t, c.Advance(c.ctx, 61*time.Minute))
	victim := c.pod("large")
	if victim.Status.Phase != corev1.PodFailed || victim.Status.Reason != "Preempting" || !podstate.ConditionTrue(victim, corev1.DisruptionTarget) {
		t.Errorf("the victim is %v", victim.Status)
	}
	if !podstate.Ready(c.pod("small")) || !podstate.Ready(c.pod("critical")) {
		t.Errorf("the pods are %v", c.pods())
	}
}

func TestNodeStatusFollowsCapacityImagesAndTime(t *testing.T) {
	t.Parallel()
	c := start(t, Config{Nodes: 1})
	status := func() corev1.NodeStatus {
		return got(c.CoreV1().Nodes().Get(c.ctx, "node-0", metav1.GetOptions{})).Status
	}
	const widget = "example.com/widget"
	for _, value := range []string{`"4"`, `"8"`, "null"} {
		patch := fmt.Sprintf(`{"status": {"capacity": {%q: %s}}}`, widget, value)
		got(c.CoreV1().Nodes().Patch(c.ctx, "node-0", types.MergePatchType, []byte(patch), metav1.PatchOptions{}, "status"))
		must(t, c.Settle(c.ctx))
		if amount, listed := status().Allocatable[widget]; listed != (value != "null") || listed && amount.String() != strings.Trim(value, `"`) {
			t.Errorf("with a capacity of %s the allocatable resources are %v", value, status().Allocatable)
		}
	}
	c.given(barePod)
	must(t, c.Advance(c.ctx, time.Minute))
	before := status()
	if len(before.Images) != 1 || !slices.Contains(before.Images[0].Names, "docker.io/library/a:latest") {
		t.Errorf("the images are %v", before.Images)
	}
	if !slices.Contains(before.DeclaredFeatures, "RestartAllContainersOnContainerExits") {
		t.Errorf("the declared features are %v", before.DeclaredFeatures)
	}
	must(t, c.Advance(c.ctx, 6*time.Minute))
	if was, is := before.Conditions[0], status().Conditions[0]; !is.LastHeartbeatTime.After(was.LastHeartbeatTime.Time) || !is.LastTransitionTime.Equal(&was.LastTransitionTime) {
		t.Errorf("after six minutes %v has become %v", was, is)
	}
}
