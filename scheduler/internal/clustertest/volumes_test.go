package clustertest

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/minicp-dev/minicp/scheduler"
	"github.com/minicp-dev/minicp/scheduler/explain"
)

func startWithStorage(t *testing.T) *cluster {
	c := start(t, scheduler.Config{})
	c.node("a", "z1")
	c.node("b", "z2")
	c.storageClasses()
	return c
}

func (c *cluster) storageClasses() {
	c.ApplyYAML(`
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: local}, provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: cloud}
provisioner: disk.example.com
volumeBindingMode: WaitForFirstConsumer
allowedTopologies: [{matchLabelExpressions: [{key: topology.kubernetes.io/zone, values: [z2]}]}]`)
}

func uses(claim string) string {
	return fmt.Sprintf("volumes: [{name: data, persistentVolumeClaim: {claimName: %s}}]", claim)
}

func (c *cluster) claim(name, class string, mode corev1.PersistentVolumeAccessMode) {
	must(c.core.PersistentVolumeClaims("default").Create(c.t.Context(), parse[corev1.PersistentVolumeClaim](
		`{metadata: {name: %s}, spec: {storageClassName: %q, accessModes: [%s], resources: {requests: {storage: 2Gi}}}}`, name, class, mode), metav1.CreateOptions{}))
	c.Settle()
}

func (c *cluster) getClaim(name string) *corev1.PersistentVolumeClaim {
	return must(c.core.PersistentVolumeClaims("default").Get(c.t.Context(), name, metav1.GetOptions{}))
}

func (c *cluster) editClaim(name string, edit func(*corev1.PersistentVolumeClaim)) {
	claim := c.getClaim(name)
	edit(claim)
	must(c.core.PersistentVolumeClaims("default").Update(c.t.Context(), claim, metav1.UpdateOptions{}))
	c.Settle()
}

// volume creates an Available volume, which only that node reaches if one is named.
func (c *cluster) volume(name, class, size, node string, labels map[string]string) {
	volume := parse[corev1.PersistentVolume](`
metadata: {name: %s}
spec: {storageClassName: %q, capacity: {storage: %s}, accessModes: [ReadWriteOnce], csi: {driver: disk.example.com, volumeHandle: %[1]s}}`, name, class, size)
	if volume.Labels = labels; node != "" {
		volume.Spec.NodeAffinity = parse[corev1.VolumeNodeAffinity](
			`required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [%s]}]}]}`, node)
	}
	must(c.core.PersistentVolumes().Create(c.t.Context(), volume, metav1.CreateOptions{}))
	must(c.core.PersistentVolumes().Patch(c.t.Context(), name, types.MergePatchType, []byte(`{"status": {"phase": "Available"}}`), metav1.PatchOptions{}, "status"))
	c.Settle()
}

func (c *cluster) claimOf(volume string) string {
	if ref := must(c.core.PersistentVolumes().Get(c.t.Context(), volume, metav1.GetOptions{})).Spec.ClaimRef; ref != nil {
		return ref.Name
	}
	return ""
}

// bind does what the volume binder would.
func (c *cluster) bind(claim, volume string) {
	c.editClaim(claim, func(claim *corev1.PersistentVolumeClaim) {
		claim.Spec.VolumeName = volume
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volumehelper.AnnBindCompleted, "yes")
	})
}

func TestDelayedBindingToExistingVolumes(t *testing.T) {
	t.Parallel()
	c := startWithStorage(t)
	c.pod("one", "1", uses("one"))
	c.wantPending("one", `0/2 nodes are available: persistentvolumeclaim "one" not found.`)
	c.volume("tiny", "local", "1Gi", "a", nil)
	c.volume("large", "local", "9Gi", "b", nil)
	c.volume("snug", "local", "3Gi", "b", nil)
	c.claim("one", "local", corev1.ReadWriteOnce)
	equal(t, "the smallest volume that fits", c.claimOf("snug"), "one")
	equal(t, "meanwhile", c.Explain("default", "one").Summary, "goes to b once its claims are bound: one")
	c.wantOn("one", "")
	equal(t, "the nomination while it waits", c.get("one").Status.NominatedNodeName, "b")
	c.bind("one", "snug")
	c.wantOn("one", "b")
	equal(t, "the nomination once it is bound", c.get("one").Status.NominatedNodeName, "")

	for _, name := range []string{"two", "three"} {
		c.claim(name, "local", corev1.ReadWriteOnce)
		c.pod(name, "1", uses(name))
	}
	equal(t, "the next volume", c.claimOf("large"), "two")
	c.wantPending("three", "2 node(s) didn't find available persistent volumes to bind")
	c.volume("late", "local", "2Gi", "a", nil)
	c.bind("three", "late")
	c.wantOn("three", "a")

	// If the binder never answers, the bind times out, but the volume stays reserved for the claim.
	c.Advance(10 * time.Minute)
	equal(t, "the events of the timeout", len(c.events("default", "two", "FailedScheduling")), 1)
	c.bind("two", "large")
	c.Advance(10 * time.Second)
	c.wantOn("two", "b")
}

func TestProvisioningForTheChosenNode(t *testing.T) {
	t.Parallel()
	c := startWithStorage(t)
	c.claim("data", "cloud", corev1.ReadWriteOnce)
	c.pod("web", "1", uses("data"))
	equal(t, "the selected node", c.getClaim("data").Annotations[volumehelper.AnnSelectedNode], "b")

	c.editClaim("data", func(claim *corev1.PersistentVolumeClaim) { delete(claim.Annotations, volumehelper.AnnSelectedNode) })
	equal(t, "the provisioner's failure", c.events("default", "web", "FailedScheduling")[0].Message,
		`running PreBind plugin "VolumeBinding": binding volumes: provisioning failed for PVC "data"`)
	c.Advance(time.Second)
	equal(t, "the selected node, again", c.getClaim("data").Annotations[volumehelper.AnnSelectedNode], "b")
	c.volume("made", "cloud", "2Gi", "b", nil)
	c.bind("data", "made")
	c.wantOn("web", "b")

	c.ApplyYAML(`{apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: disk.example.com}, spec: {storageCapacity: true}}`)
	check(c.core.PersistentVolumes().Delete(t.Context(), "made", metav1.DeleteOptions{}))
	c.claim("more", "cloud", corev1.ReadWriteOnce)
	c.pod("hungry", "1", uses("more"))
	c.wantPending("hungry", "1 node(s) did not have enough free storage, 1 node(s) didn't find available persistent volumes to bind")
	c.ApplyYAML(`{apiVersion: storage.k8s.io/v1, kind: CSIStorageCapacity, metadata: {name: pool}, storageClassName: cloud, nodeTopology: {}, capacity: 5Gi}`)
	c.Settle()
	equal(t, "with capacity", c.Explain("default", "hungry").State, explain.Binding)
}

func TestBoundVolumesConfineTheirPods(t *testing.T) {
	t.Parallel()
	c := startWithStorage(t)
	c.volume("pinned", "", "2Gi", "a", nil)
	c.claim("pinned", "", corev1.ReadWriteOncePod)
	c.pod("low", "1", uses("pinned"))
	c.wantPending("low", "pod has unbound immediate PersistentVolumeClaims")
	equal(t, "why", c.Explain("default", "low").Failures[0].Detail, "claim pinned is not bound and has no storage class")
	c.bind("pinned", "pinned")
	c.wantOn("low", "a")

	c.pod("rival", "1", uses("pinned"))
	equal(t, "the rival's failures on b", failures(c.Explain("default", "rival").On("b").Failures),
		"VolumeRestrictions: claim pinned is ReadWriteOncePod and in use [low]\n"+
			"VolumeBinding: volume pinned of claim pinned wants kubernetes.io/hostname In [a] []")
	c.pod("high", "1", uses("pinned"), "priorityClassName: p10")
	c.wantOn("high", "a")
	c.wantGone("low")
	c.remove("high")
	c.wantOn("rival", "a")

	c.ApplyYAML(`{apiVersion: storage.k8s.io/v1, kind: CSINode, metadata: {name: a}, spec: {drivers: [{name: disk.example.com, nodeID: a, allocatable: {count: 1}}]}}`)
	c.volume("zoned", "", "2Gi", "", map[string]string{corev1.LabelTopologyZone: "z1__z3"})
	c.claim("zoned", "", corev1.ReadWriteOnce)
	c.bind("zoned", "zoned")
	c.pod("zoned", "1", uses("zoned"))
	c.wantPending("zoned", "1 node(s) exceed max volume count, 1 node(s) had no available volume zone")
	c.remove("rival")
	c.wantOn("zoned", "a")
}

func TestAnEphemeralVolumeNeedsThePodsOwnClaim(t *testing.T) {
	t.Parallel()
	c := startWithStorage(t)
	pod := newPod("web", "1", `volumes: [{name: tmp, ephemeral: {volumeClaimTemplate: {spec:
  {storageClassName: cloud, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}]`)
	equal(t, "what would happen", c.ExplainNew(pod).Summary, "fits on 1 of 2 nodes, best on b")
	pod = c.create(pod)
	c.wantPending("web", `waiting for ephemeral volume controller to create the persistentvolumeclaim "web-tmp"`)
	c.claim("web-tmp", "cloud", corev1.ReadWriteOnce)
	c.wantPending("web", "PVC default/web-tmp was not created for pod default/web (pod is not owner)")
	equal(t, "the foreign claim's annotations", len(c.getClaim("web-tmp").Annotations), 0)
	c.editClaim("web-tmp", func(claim *corev1.PersistentVolumeClaim) {
		claim.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(pod, corev1.SchemeGroupVersion.WithKind("Pod"))}
	})
	equal(t, "the selected node", c.getClaim("web-tmp").Annotations[volumehelper.AnnSelectedNode], "b")
}

func TestScoringByStorageCapacity(t *testing.T) {
	t.Parallel()
	c := start(t, configured(`
profiles:
- schedulerName: default-scheduler
- {schedulerName: packer, pluginConfig: [{name: VolumeBinding, args: {shape: [{utilization: 0, score: 0}, {utilization: 100, score: 10}]}}]}`))
	c.node("a", "z1")
	c.node("b", "z2")
	c.storageClasses()
	c.volume("snug", "local", "2Gi", "a", nil)
	c.volume("large", "local", "8Gi", "b", nil)
	c.claim("data", "local", corev1.ReadWriteOnce)
	for profile, want := range map[string]string{"default-scheduler": "b=75 a=0 ", "packer": "a=100 b=25 "} {
		got := ""
		for _, node := range c.ExplainNew(newPod("web", "1", uses("data"), "schedulerName: "+profile)).Nodes {
			at := slices.IndexFunc(node.Scores, func(score explain.Score) bool { return score.Plugin == "VolumeBinding" })
			got += fmt.Sprintf("%s=%d ", node.Name, node.Scores[at].Score)
		}
		equal(t, profile+"'s scores", got, want)
	}
}
