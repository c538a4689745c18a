package scenarios

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/cptest"
	"github.com/minicp-dev/minicp/controlplane/readiness"
	"github.com/minicp-dev/minicp/internal/podstate"
)

// setWithVolumes is a StatefulSet whose pods mount their claims.
func setWithVolumes(replicas int) string {
	return fmt.Sprintf(`
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: %d
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: db}}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: app, image: app, volumeMounts: [{name: data, mountPath: /data}]}]}`, replicas)
}

// Many pods on few nodes make the kubelets and the controller conflict over node status.
func TestManyVolumesAttachAndDetachWithoutTheClock(t *testing.T) {
	t.Parallel()
	cp := cptest.Start(t, controlplane.Config{Nodes: 2})
	for _, replicas := range []int{150, 0} {
		cp.ApplyYAML(setWithVolumes(replicas))
		cp.Settle()
		attachments, err := cp.Client().StorageV1().VolumeAttachments().List(t.Context(), metav1.ListOptions{})
		must(t, err)
		nodes, err := cp.Client().CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
		must(t, err)
		var ready, attached, inUse int
		for _, node := range nodes.Items {
			attached, inUse = attached+len(node.Status.VolumesAttached), inUse+len(node.Status.VolumesInUse)
		}
		for _, pod := range listPods(t, cp) {
			if podstate.Ready(&pod) {
				ready++
			}
		}
		if got := [...]int{ready, len(attachments.Items), attached, inUse}; got != [...]int{replicas, replicas, replicas, replicas} {
			t.Fatalf("ready pods, attachments, volumesAttached and volumesInUse are %v, want %d of each", got, replicas)
		}
	}
}

const singleNodeVolume = `
{apiVersion: v1, kind: PersistentVolume, metadata: {name: disk}, spec: {storageClassName: disk, capacity: {storage: 1Gi},
  accessModes: [ReadWriteOnce], csi: {driver: disk.example.com, volumeHandle: disk}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: disk, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`

func podWithVolume(number, node int) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: app-%d}, spec: {nodeName: node-%d,
  containers: [{name: app, image: app, volumeMounts: [{name: data, mountPath: /data}]}], volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}}`, number, node)
}

func TestAReadWriteOnceVolumeIsNeverUsedOnTwoNodes(t *testing.T) {
	t.Parallel()
	cp := cptest.Start(t, controlplane.Config{})
	cp.ApplyYAML(singleNodeVolume)
	pods, random := cp.Client().CoreV1().Pods("default"), rand.New(rand.NewPCG(1, 0))
	for step := range 150 {
		existing := listPods(t, cp)
		running := sets.New[string]()
		for _, pod := range existing {
			if pod.Status.Phase == corev1.PodRunning {
				running.Insert(pod.Spec.NodeName)
			}
		}
		if running.Len() > 1 {
			t.Fatalf("step %d: pods run on %v", step, sets.List(running))
		}
		if len(existing) > 1+random.IntN(3) {
			if err := pods.Delete(t.Context(), existing[random.IntN(len(existing))].Name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
				must(t, err)
			}
			continue
		}
		cp.ApplyYAML(podWithVolume(step, random.IntN(3)))
	}
	cp.Settle()
	if !slices.ContainsFunc(listPods(t, cp), func(pod corev1.Pod) bool { return podstate.Ready(&pod) }) {
		t.Error("no pod has got the volume")
	}
}

func TestReadinessNamesTheWaitForADetach(t *testing.T) {
	t.Parallel()
	cp := cptest.Start(t, controlplane.Config{})
	cp.ApplyYAML(singleNodeVolume)
	for i := range 2 {
		cp.ApplyYAML(podWithVolume(i, i))
		cp.Settle()
	}
	client, err := readiness.New(cp.RESTConfig())
	must(t, err)
	diagnosis, err := client.Diagnose(t.Context(), readiness.Ref{Kind: "pod", Namespace: "default", Name: "app-1"})
	must(t, err)
	if root := diagnosis.Root(); root.Cause != readiness.AttachFailed || !strings.HasSuffix(root.Message, "already used by pod(s) app-0") {
		t.Errorf("the diagnosis is %s", diagnosis)
	}
}
