package protection

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/plantest"
)

func TestAPodThatWaitsForAttachmentKeepsItsClaim(t *testing.T) {
	volume := plantest.Object[corev1.PersistentVolume](`spec: {csi: {driver: d, volumeHandle: h}}`)
	inUse := plantest.Object[corev1.Node](`status: {volumesInUse: [kubernetes.io/csi/d^h]}`)
	plantest.Equal(t, mayBeStarting(plantest.Pod("p pending"), inUse, volume), true)
	plantest.Equal(t, mayBeStarting(plantest.Pod("p pending"), &corev1.Node{}, volume), false)
	plantest.Equal(t, mayBeStarting(plantest.Pod("p pending terminating"), inUse, volume), false)
	plantest.Equal(t, mayBeStarting(plantest.Pod("p pending"), inUse, nil), false)
}
