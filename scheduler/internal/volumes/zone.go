package volumes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/queue"
)

// Zone is the VolumeZone plugin: it applies the zone and region labels of bound volumes.
type Zone struct{ *Storage }

// Name implements framework.Plugin.
func (Zone) Name() string { return "VolumeZone" }

// zoneLabels pairs each volume label with the node label that is accepted in its place.
func zoneLabels() [4][2]string {
	return [...][2]string{
		{corev1.LabelTopologyZone, corev1.LabelTopologyZone},
		{corev1.LabelTopologyRegion, corev1.LabelTopologyRegion},
		{corev1.LabelFailureDomainBetaZone, corev1.LabelTopologyZone},
		{corev1.LabelFailureDomainBetaRegion, corev1.LabelTopologyRegion},
	}
}

type zoneRequirement struct {
	volume string
	keys   [2]string
	values []string
}

type zoneFilter struct {
	pod          *corev1.Pod
	requirements []zoneRequirement
	conflict     *framework.Status
}

// PreFilter implements framework.FilterPlugin. Claims without a volume are VolumeBinding's concern.
func (z Zone) PreFilter(pod *framework.PodInfo, _ framework.Snapshot) (framework.Filter, *framework.Status) {
	var requirements []zoneRequirement
	claims, _ := z.claimsOf(pod.Pod)
	for _, claim := range claims {
		volume := z.volumes.Get("", claim.Spec.VolumeName)
		if volume == nil {
			continue
		}
		for _, keys := range zoneLabels() {
			if value := volume.Labels[keys[0]]; value != "" {
				requirements = append(requirements, zoneRequirement{volume.Name, keys, strings.Split(value, "__")})
			}
		}
	}
	if len(requirements) == 0 {
		return nil, nil
	}
	return &zoneFilter{pod.Pod, requirements, framework.Unresolvable("node(s) had no available volume zone")}, nil
}

// unmet returns nil for a node without any zone label, as in a cluster of one zone.
func (f *zoneFilter) unmet(node *corev1.Node) *zoneRequirement {
	zoned := false
	for _, keys := range zoneLabels() {
		_, has := node.Labels[keys[0]]
		zoned = zoned || has
	}
	for i := 0; zoned && i < len(f.requirements); i++ {
		requirement := &f.requirements[i]
		if !slices.Contains(requirement.values, cmp.Or(node.Labels[requirement.keys[0]], node.Labels[requirement.keys[1]])) {
			return requirement
		}
	}
	return nil
}

func (f *zoneFilter) Filter(node *framework.NodeInfo) *framework.Status {
	if f.unmet(node.Node) != nil {
		return f.conflict
	}
	return nil
}

func (f *zoneFilter) Describe(node *framework.NodeInfo) (string, []*framework.PodInfo) {
	requirement := f.unmet(node.Node)
	return fmt.Sprintf("volume %s is in %s=%s", requirement.volume, requirement.keys[0], strings.Join(requirement.values, " or ")), nil
}

func (f *zoneFilter) CouldHelp(change framework.Change) bool {
	if volume, ok := change.Latest().(*corev1.PersistentVolume); ok {
		return slices.ContainsFunc(f.requirements, func(requirement zoneRequirement) bool { return requirement.volume == volume.Name })
	}
	return nodeAddedOrRelabeled(change) || touchesClaims(change, f.pod)
}

func (*zoneFilter) EventsToRegister() queue.EventKind { return queue.NodeChanged | queue.ObjectChanged }
