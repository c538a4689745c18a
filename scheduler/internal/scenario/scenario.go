// Package scenario generates small, crowded clusters from a seed, for tests. Values come from small sets, so that
// constraints often conflict.
package scenario

import (
	"fmt"
	"math/rand/v2"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// GPU is an extended resource that some nodes have.
const GPU corev1.ResourceName = "example.com/gpu"

// Generator is a stream of objects. Its names never repeat.
type Generator struct {
	*rand.Rand
	serial int
}

// New returns the generator of a seed.
func New(seed uint64) *Generator { return &Generator{Rand: rand.New(rand.NewPCG(seed, 7))} }

// OneIn is true once in n times.
func (g *Generator) OneIn(n int) bool { return g.IntN(n) == 0 }

// Pick returns one of the choices.
func Pick[T any](g *Generator, choices ...T) T { return choices[g.IntN(len(choices))] }

// Namespaces are the namespaces of the generated pods.
func Namespaces() []*corev1.Namespace {
	return []*corev1.Namespace{
		{ObjectMeta: metav1.ObjectMeta{Name: "red", Labels: map[string]string{"team": "a"}}},
		{ObjectMeta: metav1.ObjectMeta{Name: "blue", Labels: map[string]string{"team": "b"}}},
	}
}

// PriorityClasses are those that pods name.
func PriorityClasses() (classes []*schedulingv1.PriorityClass) {
	for _, value := range []int32{-5, 0, 10, 20, 30} {
		classes = append(classes, &schedulingv1.PriorityClass{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("p", value)}, Value: value, PreemptionPolicy: new(corev1.PreemptLowerPriority),
		})
	}
	return append(classes, &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "never"}, Value: 25, PreemptionPolicy: new(corev1.PreemptNever)})
}

// SetClass gives a pod a class, as admission would.
func SetClass(pod *corev1.Pod, class *schedulingv1.PriorityClass) {
	pod.Spec.PriorityClassName, pod.Spec.Priority, pod.Spec.PreemptionPolicy = class.Name, &class.Value, class.PreemptionPolicy
}

// Node returns a node without a kubelet.
func (g *Generator) Node(name string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{
		Name: name, Labels: map[string]string{corev1.LabelHostname: name}, Annotations: map[string]string{"minicp.dev/managed": "false"},
	}}
	if !g.OneIn(8) {
		node.Labels[corev1.LabelTopologyZone] = Pick(g, "z1", "z2", "z3")
	}
	if !g.OneIn(3) {
		node.Labels["disk"] = Pick(g, "ssd", "hdd")
	}
	if g.OneIn(3) {
		node.Spec.Taints = []corev1.Taint{{Key: "reserved", Value: Pick(g, "x", "y"), Effect: Pick(g, corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule)}}
	}
	node.Spec.Unschedulable = g.OneIn(10)
	node.Status.Allocatable = corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse(Pick(g, "4", "6", "8")), corev1.ResourceMemory: resource.MustParse(Pick(g, "8Gi", "16Gi")),
		corev1.ResourcePods: resource.MustParse(Pick(g, "4", "20", "20")),
	}
	if g.OneIn(2) {
		node.Status.Allocatable[GPU] = resource.MustParse("2")
	}
	node.Status.Capacity = node.Status.Allocatable
	return node
}

// Pod returns an unbound pod. Each kind of constraint appears with a probability of 1/rarity.
func (g *Generator) Pod(rarity int) *corev1.Pod {
	g.serial++
	name := fmt.Sprint("pod-", g.serial)
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, Namespace: Pick(g, "red", "red", "blue"), UID: types.UID(name), Generation: 1,
			Labels: map[string]string{"app": Pick(g, "web", "db", "job")},
		},
		Spec: corev1.PodSpec{Containers: []corev1.Container{g.container("main")}, TerminationGracePeriodSeconds: new(int64(0))},
	}
	spec := &pod.Spec
	SetClass(pod, Pick(g, PriorityClasses()...))
	if g.OneIn(2) {
		pod.Labels["tier"] = Pick(g, "front", "back")
	}
	if g.OneIn(6) {
		sidecar := g.container("sidecar")
		sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		spec.InitContainers = append(spec.InitContainers, sidecar)
	}
	if g.OneIn(6) {
		spec.InitContainers = append(spec.InitContainers, g.container("init"))
	}
	if g.OneIn(rarity) {
		spec.Containers[0].Ports = []corev1.ContainerPort{{
			ContainerPort: 80, HostPort: 80, Protocol: Pick(g, corev1.ProtocolTCP, corev1.ProtocolTCP, corev1.ProtocolUDP), HostIP: Pick(g, "", "10.0.0.1", "10.0.0.2"),
		}}
	}
	if g.OneIn(2) {
		spec.Tolerations = []corev1.Toleration{Pick(g,
			corev1.Toleration{Operator: corev1.TolerationOpExists}, corev1.Toleration{Key: "reserved", Value: "x"},
			corev1.Toleration{Key: "reserved", Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule})}
	}
	if g.OneIn(2 * rarity) {
		spec.NodeSelector = map[string]string{"disk": Pick(g, "ssd", "hdd")}
	}
	g.affinity(pod, rarity)
	for _, key := range []string{corev1.LabelTopologyZone, corev1.LabelHostname} {
		if g.OneIn(rarity) {
			spec.TopologySpreadConstraints = append(spec.TopologySpreadConstraints, g.spread(key))
		}
	}
	return pod
}

// Placed returns a running pod. No two start in the same second.
func (g *Generator) Placed(node string) *corev1.Pod {
	pod := g.Pod(10)
	pod.Spec.NodeName = node
	start := time.Date(2026, 1, 1, 0, 0, 1000*g.IntN(1000)+g.serial%1000, 0, time.UTC)
	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, StartTime: &metav1.Time{Time: start}}
	return pod
}

// Budget returns a disruption budget with its status.
func (g *Generator) Budget() *policyv1.PodDisruptionBudget {
	g.serial++
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("budget-", g.serial), Namespace: Pick(g, "red", "blue")},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: g.selector(), MinAvailable: new(intstr.FromInt32(1))},
		Status:     policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: g.Int32N(2)},
	}
}

func (g *Generator) container(name string) corev1.Container {
	c := corev1.Container{Name: name, Image: "app", Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{}}}
	if !g.OneIn(8) {
		c.Resources.Requests[corev1.ResourceCPU] = resource.MustParse(Pick(g, "500m", "1", "1", "2", "2", "3", "5"))
	}
	if g.OneIn(2) {
		c.Resources.Requests[corev1.ResourceMemory] = resource.MustParse(Pick(g, "1Gi", "2Gi", "5Gi"))
	}
	if g.OneIn(10) {
		c.Resources.Requests[GPU] = resource.MustParse("1")
		c.Resources.Limits = corev1.ResourceList{GPU: resource.MustParse("1")}
	}
	return c
}
