package clustertest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"sigs.k8s.io/yaml"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/cptest"
	"github.com/minicp-dev/minicp/internal/mutation"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/scheduler"
	"github.com/minicp-dev/minicp/scheduler/explain"
	"github.com/minicp-dev/minicp/scheduler/internal/scenario"
)

func TestMain(m *testing.M) {
	mutation.Detect(true)
	klog.SetLogger(logr.Discard())
	m.Run()
}

// cluster runs only the scheduler, and the controllers that a test names. There are no kubelets, so a pod with a grace period stays Terminating until the
// test removes it.
type cluster struct {
	*cptest.Cluster
	t    *testing.T
	core typedcorev1.CoreV1Interface
}

func start(t *testing.T, config scheduler.Config, controllers ...string) *cluster {
	t.Helper()
	cp := cptest.Start(t, controlplane.Config{
		Nodes: controlplane.NoNodes, Controllers: append(controllers, "scheduler"), Scheduler: config, KubernetesVersion: *version,
		DisableAdmissionPlugins: []string{"ServiceAccount", "TaintNodesByCondition", "StorageObjectInUseProtection"},
	})
	c := &cluster{cp, t, cp.Client().CoreV1()}
	for _, class := range scenario.PriorityClasses() {
		must(c.Client().SchedulingV1().PriorityClasses().Create(t.Context(), class, metav1.CreateOptions{}))
	}
	for _, namespace := range scenario.Namespaces() {
		must(c.core.Namespaces().Create(t.Context(), namespace, metav1.CreateOptions{}))
	}
	return c
}

// must is for requests that only a broken test or server fails.
func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func parse[T any](format string, args ...any) *T {
	value := new(T)
	check(yaml.UnmarshalStrict(fmt.Appendf(nil, format, args...), value))
	return value
}

func configured(format string, args ...any) scheduler.Config {
	return scheduler.Config{Configuration: parse[configv1.KubeSchedulerConfiguration](format, args...)}
}

// node creates a node with 4 CPUs in a zone.
func (c *cluster) node(name, zone string) {
	must(c.core.Nodes().Create(c.t.Context(), parse[corev1.Node](`
metadata: {name: %s, labels: {kubernetes.io/hostname: %[1]s, topology.kubernetes.io/zone: %s}}
status: {capacity: {cpu: 4, memory: 8Gi, pods: 110}, allocatable: {cpu: 4, memory: 8Gi, pods: 110}}`, name, zone), metav1.CreateOptions{}))
	c.Settle()
}

func (c *cluster) editNode(name string, edit func(*corev1.Node)) {
	node := must(c.core.Nodes().Get(c.t.Context(), name, metav1.GetOptions{}))
	edit(node)
	must(c.core.Nodes().Update(c.t.Context(), node, metav1.UpdateOptions{}))
	c.Settle()
}

// newPod takes fields of the spec in YAML. Its app label is its name up to a dash.
func newPod(name, cpu string, spec ...string) *corev1.Pod {
	app, _, _ := strings.Cut(name, "-")
	pod := parse[corev1.Pod](`
metadata: {name: %s, namespace: default, labels: {app: %s}}
spec: {containers: [{name: main, image: app, resources: {requests: {cpu: %s}}}], %s}`, name, app, cpu, strings.Join(spec, ", "))
	if pod.Spec.TerminationGracePeriodSeconds == nil {
		pod.Spec.TerminationGracePeriodSeconds = new(int64(0))
	}
	return pod
}

func (c *cluster) create(pod *corev1.Pod) *corev1.Pod {
	pod = must(c.core.Pods(pod.Namespace).Create(c.t.Context(), pod, metav1.CreateOptions{}))
	c.Settle()
	return pod
}

func (c *cluster) pod(name, cpu string, spec ...string) *corev1.Pod {
	return c.create(newPod(name, cpu, spec...))
}

// get returns nil for a pod that was deleted.
func (c *cluster) get(name string) *corev1.Pod {
	pod, err := c.core.Pods("default").Get(c.t.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return must(pod, err)
}

func (c *cluster) remove(name string) {
	check(c.core.Pods("default").Delete(c.t.Context(), name, *metav1.NewDeleteOptions(0)))
	c.Settle()
}

func (c *cluster) wantOn(name, node string) {
	c.t.Helper()
	if pod := c.get(name); pod == nil || pod.Spec.NodeName != node {
		c.t.Fatalf("%s is not on %q: %s", name, node, c.Explain("default", name).Summary)
	}
}

func (c *cluster) wantGone(names ...string) {
	c.t.Helper()
	for _, name := range names {
		if c.get(name) != nil {
			c.t.Fatalf("%s still exists", name)
		}
	}
}

func message(pod *corev1.Pod) string {
	if condition := podstate.Condition(&pod.Status, corev1.PodScheduled); condition != nil {
		return condition.Message
	}
	return ""
}

func (c *cluster) wantPending(name, substring string) {
	c.t.Helper()
	if pod := c.get(name); pod.Spec.NodeName != "" || !strings.Contains(message(pod), substring) {
		c.t.Fatalf("%s is on %q with the message\n  %s\nwant it pending with\n  %s", name, pod.Spec.NodeName, message(pod), substring)
	}
}

func (c *cluster) events(namespace, name, reason string) []corev1.Event {
	return slices.DeleteFunc(must(c.core.Events(namespace).List(c.t.Context(), metav1.ListOptions{})).Items,
		func(event corev1.Event) bool { return event.InvolvedObject.Name != name || event.Reason != reason })
}

func avoids(app, key string) string {
	return fmt.Sprintf(`affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
  [{topologyKey: %s, labelSelector: {matchLabels: {app: %s}}}]}}`, key, app)
}

func names(refs []explain.PodRef) string {
	var all []string
	for _, ref := range refs {
		all = append(all, ref.Name)
	}
	return strings.Join(all, ",")
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}
