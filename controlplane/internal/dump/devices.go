package dump

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/podrefs"
	"github.com/minicp-dev/minicp/internal/podstate"
)

// noteMissingDevices names the device kinds that the source has left out. Nothing can stand in for them, as a pod does
// not show what its claims ask for.
func (c *cluster) noteMissingDevices() {
	if !slices.ContainsFunc(list[*corev1.Pod](c), func(pod *corev1.Pod) bool {
		return pod.Spec.NodeName != "" && podstate.Active(pod) && podrefs.ResourceClaims(pod) != nil
	}) {
		return
	}
	for kind, plural := range map[string]string{"DeviceClass": "DeviceClasses", "ResourceSlice": "ResourceSlices", "ResourceClaim": "ResourceClaims"} {
		if c.counts[kind] == 0 {
			c.notes.add(noDevices, plural, 0)
		}
	}
}
