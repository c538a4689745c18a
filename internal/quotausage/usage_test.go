package quotausage

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/minicp-dev/minicp/internal/plantest"
)

func TestOf(t *testing.T) {
	const spec = `spec: {containers: [{resources: {requests: {cpu: 100m, example.com/gpu: "1"}, limits: {memory: 1Gi}}}], initContainers: [{resources: {requests: {cpu: "2"}}}]}`
	for _, c := range []struct {
		resource string
		obj      runtime.Object
		want     string
	}{
		{"pods", plantest.Object[corev1.Pod](spec), "count/pods=1 cpu=2 limits.memory=1Gi pods=1 requests.cpu=2 requests.example.com/gpu=1"},
		{"pods", plantest.Object[corev1.Pod](spec, "status: {phase: Failed}"), "count/pods=1"},
		{"pods", plantest.Object[corev1.Pod](spec, `metadata: {deletionTimestamp: "2026-06-01T11:00:00Z", deletionGracePeriodSeconds: 30}`), "count/pods=1"},
		{
			"services", plantest.Object[corev1.Service]("spec: {type: LoadBalancer, allocateLoadBalancerNodePorts: false, ports: [{nodePort: 30000}, {}]}"),
			"count/services=1 services.loadbalancers=1 services.nodeports=1 services=1",
		},
		{
			"persistentvolumeclaims", plantest.Object[corev1.PersistentVolumeClaim]("spec: {storageClassName: a, resources: {requests: {storage: 1Gi}}}"),
			"a.storageclass.storage.k8s.io/persistentvolumeclaims=1 a.storageclass.storage.k8s.io/requests.storage=1Gi " +
				"count/persistentvolumeclaims=1 persistentvolumeclaims=1 requests.storage=1Gi",
		},
		{"secrets", &corev1.Secret{}, "count/secrets=1 secrets=1"},
		{"widgets.example.com", &metav1.PartialObjectMetadata{}, "count/widgets.example.com=1"},
	} {
		var entries []string
		resource := schema.ParseGroupResource(c.resource)
		for name, amount := range (Cluster{}).Of(plantest.Noon(), resource, c.obj) {
			entries = append(entries, fmt.Sprintf("%s=%s", name, &amount))
			if of, _ := ResourceOf(name); of != resource {
				t.Errorf("%s is traced to %q", name, of)
			}
		}
		slices.Sort(entries)
		plantest.Equal(t, strings.Join(entries, " "), c.want)
	}
}

func TestClaimsCountAgainstExtendedResources(t *testing.T) {
	cluster := Cluster{
		plantest.NewStore(plantest.Object[resourcev1.DeviceClass]("{metadata: {name: gpu}, spec: {extendedResourceName: example.com/gpu}}")).Cache,
		plantest.NewStore(plantest.Object[corev1.Pod]("{metadata: {name: p}, spec: {containers: [{resources: {requests: {example.com/gpu: 2}}}]}}")).Cache,
	}
	const two = "spec: {devices: {requests: [{exactly: {deviceClassName: gpu, count: 2}}]}}"
	const generated = `metadata: {annotations: {resource.kubernetes.io/extended-resource-claim: "true"},
  ownerReferences: [{apiVersion: v1, kind: Pod, name: p, uid: %s, controller: true}]}`
	for _, c := range []struct {
		claim []string
		want  string
	}{
		{[]string{two}, "2 2 2"},
		{[]string{"spec: {devices: {requests: [{firstAvailable: [{deviceClassName: gpu, count: 3}, {deviceClassName: gpu, allocationMode: All}]}]}}"}, "32 32 32"},
		{[]string{two, fmt.Sprintf(generated, "p")}, "2 2 0"},
		{[]string{two, fmt.Sprintf(generated, "another")}, "2 2 2"},
	} {
		usage := cluster.Of(plantest.Noon(), DeviceClaims(), plantest.Object[resourcev1.ResourceClaim](c.claim...))
		var got []string
		for _, name := range []corev1.ResourceName{"gpu.deviceclass.resource.k8s.io/devices", "requests.deviceclass.resource.kubernetes.io/gpu", "requests.example.com/gpu"} {
			got = append(got, new(usage[name]).String())
			plantest.Equal(t, Counts(DeviceClaims(), name), true)
		}
		plantest.Equal(t, strings.Join(got, " "), c.want)
	}
}

func TestInScope(t *testing.T) {
	const notHigh = "scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: NotIn, values: [high]}]}"
	for _, c := range []struct {
		quota, pod string
		want       bool
	}{
		{"scopes: [BestEffort, NotTerminating]", "", true},
		{"scopes: [BestEffort]", "containers: [{resources: {limits: {cpu: 1}}}]", false},
		{"scopes: [Terminating]", "activeDeadlineSeconds: 5", true},
		{"scopes: [PriorityClass]", "", false},
		{notHigh, "", true},
		{notHigh, "priorityClassName: high", false},
		{"scopes: [CrossNamespacePodAffinity]", "affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{namespaces: [a]}]}}", true},
	} {
		if got := InScope(plantest.Object[corev1.ResourceQuota]("spec: {"+c.quota+"}"), plantest.Object[corev1.Pod]("spec: {"+c.pod+"}")); got != c.want {
			t.Errorf("%s with %s: %t", c.quota, c.pod, got)
		}
	}
}

func TestUnspecified(t *testing.T) {
	pod := plantest.Object[corev1.Pod]("spec: {containers: [{name: a, resources: {requests: {cpu: 1}}}, {name: b}]}")
	plantest.Equal(t, Unspecified(pod, []corev1.ResourceName{"cpu", "limits.cpu", "pods"}), map[corev1.ResourceName][]string{"cpu": {"b"}, "limits.cpu": {"a", "b"}})
}
