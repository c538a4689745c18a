package provisioner

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/claimstate"
	"github.com/minicp-dev/minicp/internal/plantest"
)

func TestExpansionPassesThroughResizing(t *testing.T) {
	claim := plantest.Object[corev1.PersistentVolumeClaim](`{metadata: {name: c}, spec: {resources: {requests: {storage: 2Gi}}}, status: {phase: Bound, capacity: {storage: 1Gi}}}`)
	volume := plantest.Object[corev1.PersistentVolume](`{metadata: {name: v}, spec: {capacity: {storage: 1Gi}}}`)
	step := func() string {
		claim = plantest.Written[*corev1.PersistentVolumeClaim](planResize(plantest.Noon(), claim, volume, true, true))[0]
		return fmt.Sprint(claim.Status.Capacity.Storage(), " ", claim.Status.AllocatedResources.Storage(), " ", claim.Status.AllocatedResourceStatuses,
			" ", claimstate.Condition(claim, corev1.PersistentVolumeClaimResizing) != nil)
	}
	plantest.Equal(t, step(), "1Gi 2Gi map[storage:ControllerResizeInProgress] true")
	plantest.Equal(t, step(), "2Gi 2Gi map[] false")
	plantest.Expect(t, planResize(plantest.Noon(), claim, volume, true, true), "")
}
