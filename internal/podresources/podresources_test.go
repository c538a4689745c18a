package podresources

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"
)

func parsePod(t *testing.T, text string) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{}
	if err := yaml.UnmarshalStrict([]byte(text), pod); err != nil {
		t.Fatal(err)
	}
	return pod
}

func TestAmountSaturates(t *testing.T) {
	for _, c := range []struct {
		name corev1.ResourceName
		text string
		want int64
	}{{"cpu", "1500m", 1500}, {"cpu", "1e16", MaxAmount}, {"memory", "1Ki", 1024}, {"memory", "1e30", MaxAmount}} {
		if got := Amount(c.name, resource.MustParse(c.text)); got != c.want {
			t.Errorf("%s of %s is %d, want %d", c.text, c.name, got, c.want)
		}
	}
}

func TestRequestsDuringAPodLevelResize(t *testing.T) {
	pod := parsePod(t, `
spec: {nodeName: node, overhead: {cpu: 100m}, resources: {requests: {cpu: 1}}, containers: [{name: a}]}
status: {allocatedResources: {cpu: 2}, resources: {requests: {cpu: 2}}}`)
	held, desired := Amount("cpu", Requests(pod)["cpu"]), Amount("cpu", DesiredRequests(pod)["cpu"])
	if held != 2100 || desired != 1100 {
		t.Errorf("the pod counts for %dm and desires %dm, want 2100m and 1100m", held, desired)
	}
}

func TestHostPortsIncludeSidecarsButNotInitContainers(t *testing.T) {
	pod := parsePod(t, `spec:
  initContainers: [{name: init, ports: [{hostPort: 1}]}, {name: sidecar, restartPolicy: Always, ports: [{hostPort: 2}]}]
  containers: [{name: app, ports: [{hostPort: 3}, {containerPort: 4}]}]`)
	var got []int32
	for port := range HostPorts(pod) {
		got = append(got, port.HostPort)
	}
	if !slices.Equal(got, []int32{3, 2}) {
		t.Errorf("the host ports are %v, want 3 and 2", got)
	}
}

func TestPortsConflict(t *testing.T) {
	held := corev1.ContainerPort{HostPort: 80, HostIP: "10.0.0.1"}
	for port, want := range map[corev1.ContainerPort]bool{
		{HostPort: 80, Protocol: "TCP"}: true, {HostPort: 80, HostIP: "0.0.0.0"}: true, {HostPort: 80, HostIP: "10.0.0.1"}: true,
		{HostPort: 80, Protocol: "UDP"}: false, {HostPort: 80, HostIP: "10.0.0.2"}: false, {HostPort: 81}: false,
	} {
		if PortsConflict(&held, &port) != want || PortsConflict(&port, &held) != want {
			t.Errorf("a conflict with %+v should be %t", port, want)
		}
	}
}

func TestOnlyRestartPolicyAlwaysIsASidecar(t *testing.T) {
	pod := parsePod(t, `spec: {initContainers: [{name: a}, {name: b, restartPolicy: Always}, {name: c, restartPolicy: OnFailure}]}`)
	for i := range pod.Spec.InitContainers {
		if container := &pod.Spec.InitContainers[i]; IsSidecar(container) != (container.Name == "b") {
			t.Errorf("IsSidecar(%s) = %t", container.Name, IsSidecar(container))
		}
	}
}
