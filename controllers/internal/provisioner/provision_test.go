package provisioner

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/minicp-dev/minicp/internal/plantest"
)

func newRequest(claim, class string) request {
	return request{
		claim: plantest.Object[corev1.PersistentVolumeClaim](`{metadata: {name: c}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, claim),
		class: plantest.Object[storagev1.StorageClass](`{metadata: {name: disk}, provisioner: disk.example.com}`, class), hasAttributes: true,
		nodes: func() []*corev1.Node {
			return []*corev1.Node{
				plantest.Object[corev1.Node](`metadata: {labels: {topology.kubernetes.io/zone: a}}`),
				plantest.Object[corev1.Node](`metadata: {labels: {topology.kubernetes.io/zone: b}}`),
			}
		},
	}
}

func TestZone(t *testing.T) {
	for _, zone := range []string{"a", "b"} {
		plantest.Equal(t, newRequest(``, `allowedTopologies: [{matchLabelExpressions: [{key: topology.kubernetes.io/zone, values: [`+zone+`]}]}]`).zone(), zone)
	}
	plantest.Equal(t, newRequest(`spec: {accessModes: [ReadWriteMany]}`, ``).zone(), "")
}

func TestRequestsThatCreateNoVolume(t *testing.T) {
	const failed = `event Warning ProvisioningFailed: failed to provision volume with StorageClass "disk": `
	plantest.Expect(t, newRequest(`spec: {selector: {}}`, ``).plan(), failed+"claim Selector is not supported")
	plantest.Expect(t, newRequest(`spec: {dataSource: {kind: PersistentVolumeClaim, name: old}}`, ``).plan(),
		failed+`error getting handle for DataSource Type PersistentVolumeClaim by Name old: persistentvolumeclaims "old" not found`)
	plantest.Expect(t, newRequest(`spec: {dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: old}}`, ``).plan(),
		failed+`error getting handle for DataSource Type VolumeSnapshot by Name old: volumesnapshots.snapshot.storage.k8s.io "old" not found`)
	plantest.Expect(t, newRequest(`spec: {dataSourceRef: {apiGroup: example.com, kind: Backup, name: old}}`, ``).plan(),
		"event Normal Provisioning: Assuming an external populator will provision the volume")
	plantest.Expect(t, newRequest(``, `volumeBindingMode: WaitForFirstConsumer`).plan(), "")
	back := newRequest(`metadata: {annotations: {volume.kubernetes.io/selected-node: gone}}`, ``).plan()
	plantest.Equal(t, plantest.Written[*corev1.PersistentVolumeClaim](back)[0].Annotations, map[string]string{})
}
