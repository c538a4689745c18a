package clustertest

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/internal/devicestate"
	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/podrefs"
	"github.com/minicp-dev/minicp/scheduler/internal/scenario"
)

// TestAgainstKubeSchedulerWithDevices is TestAgainstKubeScheduler for pods with claims. minicp then gets each pod that
// kube-scheduler has placed, with that node as its only choice, and must allocate the same devices.
func TestAgainstKubeSchedulerWithDevices(t *testing.T) {
	if *kubeScheduler == "" {
		t.Skip("needs -kube-scheduler: see make compare-scheduler")
	}
	const packing = "[{name: NodeResourcesFit, args: {scoringStrategy: {type: MostAllocated, resources: [{name: cpu}, {name: example.com/gpu}]}}}]"
	outcomes := map[string]int{}
	for seed := range uint64(*referenceSeeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			g := scenario.New(seed)
			pluginConfig := scenario.Pick(g, "[]", packing)
			c := start(t, configured("profiles: [{pluginConfig: %s}]", pluginConfig), "resourceclaim", "garbagecollector")
			c.populateDevices(g)
			recordingExtender := c.startReference(pluginConfig)
			var kept []*corev1.Pod
			for range 40 {
				pod, node, theirs := c.podWithDevices(g, kept), "", ""
				outcomes[c.compare(recordingExtender, pod.DeepCopy(), func(decided *corev1.Pod) {
					node, theirs = decided.Spec.NodeName, c.devicesOf(decided)
				})]++
				if c.Settle(); node == "" {
					continue
				}
				pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: node}
				c.create(pod)
				equal(t, pod.Name+"'s devices", c.devicesOf(c.get(pod.Name)), theirs)
				if kept = append(kept, pod); len(kept) > 8 {
					at := g.IntN(len(kept))
					c.remove(kept[at].Name)
					kept = slices.Delete(kept, at, at+1)
				}
			}
		})
	}
	t.Logf("pods compared: %v", outcomes)
}

func (c *cluster) populateDevices(g *scenario.Generator) {
	ctx, api := c.t.Context(), c.Client().ResourceV1()
	var nodes []string
	for i := range 3 + g.IntN(4) {
		node := g.Node(fmt.Sprint("n", i))
		node.Status.Allocatable[corev1.ResourceCPU], node.Status.Allocatable[corev1.ResourceMemory] = resource.MustParse("24"), resource.MustParse("64Gi")
		nodes = append(nodes, must(c.core.Nodes().Create(ctx, node, metav1.CreateOptions{})).Name)
	}
	for _, class := range scenario.DeviceClasses() {
		must(api.DeviceClasses().Create(ctx, class, metav1.CreateOptions{}))
	}
	for _, slice := range g.Slices(nodes) {
		must(api.ResourceSlices().Create(ctx, slice, metav1.CreateOptions{}))
	}
	if g.OneIn(2) && devicestate.HasTaintRules() {
		must(api.DeviceTaintRules().Create(ctx, scenario.TaintRule(), metav1.CreateOptions{}))
	}
}

// podWithDevices returns a pod with new claims, and perhaps with extended resources or a claim of another pod.
func (c *cluster) podWithDevices(g *scenario.Generator, others []*corev1.Pod) *corev1.Pod {
	pod := g.Pod(1000)
	pod.Namespace, pod.UID = "default", ""
	scenario.SetClass(pod, scenario.PriorityClasses()[0])
	claims := []*resourcev1.ResourceClaim{g.Claim()}
	switch g.IntN(8) {
	case 0, 1:
		// kube-scheduler waits for this empty claim, and by then it has seen the changes to all others.
		claims[0].Spec = resourcev1.ResourceClaimSpec{}
		g.AskForDevices(pod)
	case 2:
		claims = append(claims, g.Claim())
	case 3:
		if len(others) > 0 {
			pod.Spec.ResourceClaims = slices.Clone(scenario.Pick(g, others...).Spec.ResourceClaims[:1])
		}
	}
	for _, claim := range claims {
		must(c.Client().ResourceV1().ResourceClaims("default").Create(c.t.Context(), claim, metav1.CreateOptions{}))
		pod.Spec.ResourceClaims = append(pod.Spec.ResourceClaims, corev1.PodResourceClaim{Name: claim.Name, ResourceClaimName: &claim.Name})
	}
	return pod
}

// devicesOf returns a pod's claims as text, without what differs from one allocation to the next.
func (c *cluster) devicesOf(pod *corev1.Pod) string {
	var text strings.Builder
	if extended := pod.Status.ExtendedResourceClaimStatus; extended != nil {
		fmt.Fprintln(&text, extended.RequestMappings)
	}
	for _, name := range podrefs.ResourceClaims(pod) {
		claim := c.deviceClaim(name)
		if allocation := claim.Status.Allocation; allocation != nil {
			allocation.AllocationTimestamp = nil
			for i := range allocation.Devices.Results {
				if result := &allocation.Devices.Results[i]; result.ShareID != nil {
					*result.ShareID = "some"
				}
			}
			if !features.Since(35) {
				asIn134(&allocation.Devices)
			}
		}
		fmt.Fprintf(&text, "%s %s %v %t\n", must(json.Marshal(claim.Spec)), must(json.Marshal(claim.Status.Allocation)), claim.Finalizers, devicestate.ReservedFor(claim, pod))
	}
	return text.String()
}

// asIn134 drops what the allocator of 1.34 writes differently, to the same effect.
func asIn134(devices *resourcev1.DeviceAllocationResult) {
	for i := range devices.Results {
		devices.Results[i].Tolerations = nil
	}
	for i := range devices.Config {
		devices.Config[i].Requests = nil
	}
}
