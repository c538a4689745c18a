package scenarios

import (
	"fmt"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/cptest"
	"github.com/minicp-dev/minicp/internal/devicestate"
	"github.com/minicp-dev/minicp/internal/nodedevices"
	"github.com/minicp-dev/minicp/internal/podrefs"
	"github.com/minicp-dev/minicp/internal/podstate"
)

const oneGPU = `{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: one},
  spec: {spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu.example.com, tolerations: [{key: worn, operator: Exists, effect: NoExecute, tolerationSeconds: 600}]}}]}}}}`

func trainers(replicas int) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: train}, spec: {replicas: %d, selector: {matchLabels: {app: train}}, template: {
  metadata: {labels: {app: train}}, spec: {resourceClaims: [{name: gpu, resourceClaimTemplateName: one}], containers: [{name: app, image: app}]}}}}`, replicas)
}

func gpuPool(nodes, gpus int) controlplane.NodePool {
	return controlplane.NodePool{Name: "gpu", Count: nodes, Devices: []controlplane.Devices{{Driver: "gpu.example.com", Count: gpus}}}
}

// wantRunning also checks that each running pod has a device of its own on its node.
func wantRunning(t *testing.T, cp *cptest.Cluster, want int) {
	t.Helper()
	cp.Settle()
	running := sets.New[devicestate.ID]()
	for _, pod := range listPods(t, cp) {
		if !podstate.Ready(&pod) {
			continue
		}
		claim, err := cp.Client().ResourceV1().ResourceClaims("default").Get(t.Context(), podrefs.ResourceClaims(&pod)[0], metav1.GetOptions{})
		must(t, err)
		id := devicestate.IDOf(&claim.Status.Allocation.Devices.Results[0])
		if running.Has(id) || id.Pool != pod.Spec.NodeName {
			t.Errorf("%s on %s has %s", pod.Name, pod.Spec.NodeName, id)
		}
		running.Insert(id)
	}
	if running.Len() != want {
		t.Errorf("%d pods are running, want %d", running.Len(), want)
	}
}

func TestPoolsPublishDevices(t *testing.T) {
	t.Parallel()
	cp := cptest.Start(t, controlplane.Config{NodePools: []controlplane.NodePool{gpuPool(2, 8)}})
	cp.ApplyYAML(oneGPU)
	cp.ApplyYAML(trainers(100))
	wantRunning(t, cp, 16)
	added := cp.AddNodes(gpuPool(1, 70))[0]
	wantRunning(t, cp, 86)
	cp.Restart()
	wantRunning(t, cp, 86)

	// A new description replaces both slices of the node.
	patch := fmt.Sprintf(`{"metadata": {"annotations": {%q: %q}}}`, nodedevices.Annotation, `[{"driver": "gpu.example.com", "count": 80}]`)
	_, err := cp.Client().CoreV1().Nodes().Patch(t.Context(), added, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	must(t, err)
	wantRunning(t, cp, 96)

	must(t, cp.Client().CoreV1().Nodes().Delete(t.Context(), added, metav1.DeleteOptions{}))
	cp.Advance(5 * time.Minute)
	wantRunning(t, cp, 16)
	published, err := cp.Client().ResourceV1().ResourceSlices().List(t.Context(), metav1.ListOptions{})
	must(t, err)
	if len(published.Items) != 2 {
		t.Errorf("there are %d slices, want 2", len(published.Items))
	}
}

func TestADeviceTaintCountsFromTheClustersTime(t *testing.T) {
	t.Parallel()
	cp := cptest.Start(t, controlplane.Config{NodePools: []controlplane.NodePool{gpuPool(1, 1)}})
	cp.ApplyYAML(oneGPU)
	cp.ApplyYAML(`{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {resourceClaims: [{name: gpu, resourceClaimTemplateName: one}], containers: [{name: app, image: app}]}}`)
	const rule = "{apiVersion: resource.k8s.io/v1, kind: DeviceTaintRule, metadata: {name: worn}, spec: {deviceSelector: {}, taint: {key: worn, effect: %s}}}"
	cp.Advance(time.Hour)
	for _, effect := range []string{"NoExecute", "NoSchedule", "NoExecute"} {
		cp.ApplyYAML(fmt.Sprintf(rule, effect))
		cp.Advance(9 * time.Minute)
		wantRunning(t, cp, 1)
	}
	cp.Advance(2 * time.Minute)
	wantRunning(t, cp, 0)
}

func TestAKubeletWaitsUntilTheClaimIsReserved(t *testing.T) {
	t.Parallel()
	cp := cptest.Start(t, controlplane.Config{NodePools: []controlplane.NodePool{gpuPool(1, 1)}})
	cp.ApplyYAML(`{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: shared}, spec: {devices: {requests: [{name: r, exactly: {deviceClassName: gpu.example.com}}]}}}`)
	const pod = `{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {nodeName: %q, resourceClaims: [{name: gpu, resourceClaimName: shared}], containers: [{name: app, image: app}]}}`
	cp.ApplyYAML(fmt.Sprintf(pod, "pinned", "gpu-0"))
	wantRunning(t, cp, 0)
	cp.ApplyYAML(fmt.Sprintf(pod, "scheduled", ""))
	cp.WaitReady("pod/pinned")
}

func TestASeedFixesTheDevices(t *testing.T) {
	t.Parallel()
	var runs [2][]string
	for i := range runs {
		pool := gpuPool(3, 2)
		pool.Devices[0].Shared = true
		cp := cptest.Start(t, controlplane.Config{Seed: 7, NodePools: []controlplane.NodePool{pool}})
		cp.ApplyYAML(oneGPU)
		cp.ApplyYAML(trainers(10))
		cp.Settle()
		claims, err := cp.Client().ResourceV1().ResourceClaims("default").List(t.Context(), metav1.ListOptions{})
		must(t, err)
		for _, claim := range claims.Items {
			result := claim.Status.Allocation.Devices.Results[0]
			runs[i] = append(runs[i], fmt.Sprint(claim.Name, devicestate.IDOf(&result), *result.ShareID))
		}
	}
	if len(runs[0]) != 10 || !slices.Equal(runs[0], runs[1]) {
		t.Errorf("the runs gave\n%v\n%v", runs[0], runs[1])
	}
}
