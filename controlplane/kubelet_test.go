package controlplane

import (
	"bufio"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/kubeletsim"
)

// Probes are an hour apart, so that none falls in the wall time that a test takes.
const probedPods = `
{apiVersion: v1, kind: Service, metadata: {name: all}, spec: {selector: {app: a}, ports: [{port: 80}]}}
---
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Pod, metadata: {name: ready, labels: {app: a}, annotations: {minicp.dev/startup-probe: "pass:1m,fail"}},
   spec: {containers: [{name: a, image: a, startupProbe: {tcpSocket: {port: 80}}, readinessProbe: &p {tcpSocket: {port: 80}, periodSeconds: 3600}}]}}
- {apiVersion: v1, kind: Pod, metadata: {name: unready, labels: {app: a}, annotations: {minicp.dev/readiness-probe: fail}},
   spec: {containers: [{name: a, image: a, readinessProbe: *p}]}}
- {apiVersion: v1, kind: Pod, metadata: {name: failing, labels: {app: a}, annotations: {minicp.dev/readiness-probe: "pass:1m,fail"}},
   spec: {containers: [{name: a, image: a, readinessProbe: *p}]}}
`

func (c *testCluster) readiness() (ready [3]bool) {
	for i, name := range []string{"ready", "unready", "failing"} {
		ready[i] = podstate.Ready(c.pod(name))
	}
	return ready
}

func TestProbeStateSurvivesRestarts(t *testing.T) {
	t.Parallel()
	restartAfter := func(harm func(checkpoint string) error) func(*testCluster) *testCluster {
		return func(c *testCluster) *testCluster {
			must(c.t, c.Close())
			must(c.t, harm(filepath.Join(c.config.DataDir, checkpointFile)))
			return start(c.t, c.config)
		}
	}
	for name, restart := range map[string]struct {
		do   func(*testCluster) *testCluster
		lost bool
	}{
		"of the kubelet": {do: func(c *testCluster) *testCluster {
			must(c.t, c.RestartNode(c.ctx, "node-0", RestartOptions{}))
			return c
		}},
		"of minicp": {do: restartAfter(func(string) error { return nil })},
		"after a day off": {do: restartAfter(func(checkpoint string) error {
			return os.WriteFile(filepath.Join(filepath.Dir(checkpoint), offsetFile), []byte("26h30m"), 0o600)
		})},
		"without the checkpoint":    {restartAfter(os.Remove), true},
		"with a damaged checkpoint": {restartAfter(func(checkpoint string) error { return os.WriteFile(checkpoint, make([]byte, 1<<15), 0o600) }), true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := start(t, Config{Nodes: 1, DataDir: t.TempDir()})
			c.given(probedPods)
			must(t, c.Advance(c.ctx, 150*time.Minute))
			slices := func() any {
				return got(c.DiscoveryV1().EndpointSlices("default").List(c.ctx, metav1.ListOptions{LabelSelector: "kubernetes.io/service-name=all"})).Items
			}
			pods, endpoints := c.pods(), slices()

			c = restart.do(c)
			must(t, c.Advance(c.ctx, 10*time.Minute))
			// The resource versions are compared too, so there was no write in between.
			if diff := cmp.Diff(pods, c.pods()) + cmp.Diff(endpoints, slices()); diff != "" || c.readiness() != [3]bool{true, false, true} {
				t.Errorf("readiness is %v, and (-before +after):\n%s", c.readiness(), diff)
			}
			if warned := len(c.Warnings()) > 0; warned != restart.lost {
				t.Errorf("the warnings are %q", c.Warnings())
			}
			// The third failure, or the first where the count was lost.
			if must(t, c.Advance(c.ctx, time.Hour)); c.readiness() != [3]bool{true, false, restart.lost} {
				t.Errorf("one probe later readiness is %v", c.readiness())
			}
		})
	}
}

func TestStoppedNodesPodsComeBackAsTheirProbesPass(t *testing.T) {
	t.Parallel()
	c := start(t, Config{Nodes: 1})
	c.given(probedPods)
	must(t, c.Advance(c.ctx, 15*time.Second))
	must(t, c.StopNode(c.ctx, "node-0"))
	if must(t, c.Advance(c.ctx, 2*time.Minute)); c.readiness() != [3]bool{} {
		t.Errorf("on a silent node readiness is %v", c.readiness())
	}
	must(t, c.StartNode(c.ctx, "node-0"))
	if must(t, c.Settle(c.ctx)); c.readiness() != [3]bool{true, false, false} {
		t.Errorf("with the node back readiness is %v", c.readiness())
	}
}

func TestKubeletHoldsAndRefusesPods(t *testing.T) {
	t.Parallel()
	c := start(t, Config{NodePools: []NodePool{{Name: "small", Count: 1, Capacity: corev1.ResourceList{"cpu": resource.MustParse("2")}}}})
	c.given(`
{apiVersion: v1, kind: Pod, metadata: {name: waits, finalizers: [example.com/hold]}, spec: {nodeName: small-0, volumes: [{name: s, secret: {secretName: s}}],
  containers: [{name: a, image: a, volumeMounts: [{name: s, mountPath: /s}], resources: {requests: {cpu: 1500m}}}]}}`)
	c.given(`{apiVersion: v1, kind: Pod, metadata: {name: big}, spec: {nodeName: small-0, containers: [{name: a, image: a, resources: {requests: {cpu: 1}}}]}}`)
	if big := c.pod("big").Status; big.Phase != corev1.PodFailed || big.Reason != "OutOfcpu" || c.pod("waits").Status.Phase != corev1.PodPending {
		t.Errorf("the pod without room is %s %s, and the one without its Secret %s", big.Phase, big.Reason, c.pod("waits").Status.Phase)
	}
	if c.given(`{apiVersion: v1, kind: Secret, metadata: {name: s}}`); !podstate.Ready(c.pod("waits")) {
		t.Error("the pod did not start with its Secret")
	}
	must(t, c.CoreV1().Pods("default").Delete(c.ctx, "waits", metav1.DeleteOptions{}))
	if must(t, c.Settle(c.ctx)); c.pod("waits").Status.Phase != corev1.PodSucceeded || len(c.pod("waits").Finalizers) != 1 {
		t.Errorf("the deleted pod is %v", c.pod("waits"))
	}
}

func TestUsersNodesAreAdoptedUnlessTheyOptOut(t *testing.T) {
	t.Parallel()
	c := start(t, Config{Nodes: NoNodes})
	c.given(`{apiVersion: v1, kind: Node, metadata: {name: mine}}
---
{apiVersion: v1, kind: Node, metadata: {name: bare, annotations: {minicp.dev/managed: "false"}}}
---` + web)
	if bare := got(c.CoreV1().Nodes().Get(c.ctx, "bare", metav1.GetOptions{})); bare.Status.Addresses != nil || !podstate.Ready(&c.pods()[0]) || c.pods()[0].Spec.NodeName != "mine" {
		t.Errorf("the bare node is %v, and a pod %v", bare.Status, c.pods()[0])
	}
	wantError(t, c.StopNode(c.ctx, "bare"), "has no hollow kubelet")
}

func TestLogsAndUsage(t *testing.T) {
	t.Parallel()
	c := start(t, Config{})
	c.given(`{apiVersion: minicp.dev/v1alpha1, kind: PodBehavior, metadata: {name: b}, spec: {images: [a], runFor: 1h, exitCode: 3, cpuUsage: 250m, log: "one\n\e[2Jtwo"}}
---
` + barePod)
	logs := func(options corev1.PodLogOptions) io.ReadCloser {
		return got(c.CoreV1().Pods("default").GetLogs("p", &options).Stream(c.ctx))
	}
	follow := logs(corev1.PodLogOptions{Follow: true, TailLines: new(int64(1))})
	defer follow.Close()
	lines := bufio.NewReader(follow)
	if line := got(lines.ReadString('\n')); line != `\x1b[2Jtwo`+"\n" {
		t.Errorf("the last line is %q", line)
	}
	if usage := string(got(c.raw("/apis/metrics.k8s.io/v1beta1/namespaces/default/pods/p"))); !strings.Contains(usage, `"cpu":"250m"`) {
		t.Errorf("the usage is %s", usage)
	}
	must(t, c.Advance(c.ctx, 61*time.Minute))
	const exit = "[minicp] container exited with code 3 (Error)\n"
	previous := logs(corev1.PodLogOptions{Previous: true, Timestamps: true})
	defer previous.Close()
	if rest, before := string(got(io.ReadAll(lines))), string(got(io.ReadAll(previous))); rest != exit || !strings.HasSuffix(before, "Z "+exit) {
		t.Errorf("the followed log ends with %q, and the previous one is %q", rest, before)
	}
	wantError(t, c.ApplyYAML(c.ctx, strings.Replace(web, "metadata: {labels", "metadata: {annotations: {minicp.dev/run-for: soon}, labels", 1)),
		"spec.template.metadata.annotations[minicp.dev/run-for]", `for example "1m30s"`)
}

func TestHugeUsageIsCappedInBothMetricsVersions(t *testing.T) {
	t.Parallel()
	c := start(t, Config{Nodes: 1})
	c.given(`{apiVersion: v1, kind: Pod, metadata: {name: p, annotations: {minicp.dev/memory-usage: 9999999Ei, minicp.dev/cpu-usage: "1e30"}},
  spec: {containers: [{name: a, image: a}, {name: b, image: a}]}}`)
	for _, version := range []string{"metrics.k8s.io/v1", "metrics.k8s.io/v1beta1"} {
		for _, path := range []string{"/namespaces/default/pods/p", "/pods", "/nodes/node-0", "/nodes"} {
			body := string(got(c.raw("/apis/" + version + path)))
			if !strings.Contains(body, `"apiVersion":"`+version+`"`) || !strings.Contains(body, `"usage":{"cpu":"1G","memory":"1Pi"}`) {
				t.Errorf("%s%s is %s", version, path, body)
			}
		}
	}
}

func TestStandaloneFleetPlaysOnlyItsOwnNodes(t *testing.T) {
	t.Parallel()
	c := start(t, Config{Controllers: []string{"-kubelet"}})
	c.given(`{apiVersion: v1, kind: Node, metadata: {name: other}}
---
{apiVersion: v1, kind: Pod, metadata: {name: elsewhere}, spec: {nodeName: other, containers: [{name: a, image: a}]}}
---
` + barePod)
	ctx, stop := context.WithCancel(c.ctx)
	ended := make(chan error, 1)
	go func() {
		ended <- kubeletsim.RunStandalone(ctx, c.RESTConfig(), kubeletsim.Config{Name: "far"}, kubeletsim.NodePool{Name: "far", Count: 2}, logr.Discard(), func(error) {})
	}()
	changes := got(c.CoreV1().Pods("default").Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=p"}))
	defer changes.Stop()
	for event := range changes.ResultChan() {
		if pod, ok := event.Object.(*corev1.Pod); ok && podstate.Ready(pod) {
			stop()
		}
	}
	stop()
	must(t, <-ended)
	if !strings.HasPrefix(c.pod("p").Spec.NodeName, "far-") || c.pod("elsewhere").Status.StartTime != nil {
		t.Errorf("the pods are %v", c.pods())
	}
}
