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

// Zone is the VolumeZone plugin: it honours the zone and region labels of bound volumes.
type Zone struct{ *Storage }

// Name implements framework.Plugin.
func (Zone) Name() string { return "VolumeZone" }

// zoneLabels pairs each label with the one that stands in for it on a node.
func zoneLabels() [4][2]string {
	return [...][2]string{
		{corev1.LabelTopologyZone, corev1.LabelTopologyZone},
		{corev1.LabelTopologyRegion, corev1.LabelTopologyRegion},
		{corev1.LabelFailureDomainBetaZone, corev1.LabelTopologyZone},
		{corev1.LabelFailureDomainBetaRegion, corev1.LabelTopologyRegion},
	}
}

type zoneDemand struct {
	volume string
	keys   [2]string
	values []string
}

type zoneFilter struct {
	pod      *corev1.Pod
	demands  []zoneDemand
	conflict *framework.Status
}

// PreFilter implements framework.FilterPlugin. Claims without a volume are VolumeBinding's concern.
func (z Zone) PreFilter(pod *framework.PodInfo, _ framework.Snapshot) (framework.Filter, *framework.Status) {
	var demands []zoneDemand
	claims, _ := z.claimsOf(pod.Pod)
	for _, claim := range claims {
		volume := z.volumes.Get("", claim.Spec.VolumeName)
		if volume == nil {
			continue
		}
		for _, keys := range zoneLabels() {
			if value := volume.Labels[keys[0]]; value != "" {
				demands = append(demands, zoneDemand{volume.Name, keys, strings.Split(value, "__")})
			}
		}
	}
	if len(demands) == 0 {
		return nil, nil
	}
	return &zoneFilter{pod.Pod, demands, framework.Unresolvable("node(s) had no available volume zone")}, nil
}

// unmet returns nil for a node without any zone label, as in a cluster of one zone.
func (f *zoneFilter) unmet(node *corev1.Node) *zoneDemand {
	zoned := false
	for _, keys := range zoneLabels() {
		_, has := node.Labels[keys[0]]
		zoned = zoned || has
	}
	for i := 0; zoned && i < len(f.demands); i++ {
		demand := &f.demands[i]
		if !slices.Contains(demand.values, cmp.Or(node.Labels[demand.keys[0]], node.Labels[demand.keys[1]])) {
			return demand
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
	demand := f.unmet(node.Node)
	return fmt.Sprintf("volume %s is in %s=%s", demand.volume, demand.keys[0], strings.Join(demand.values, " or ")), nil
}

func (f *zoneFilter) CouldHelp(change framework.Change) bool {
	if volume, ok := change.Latest().(*corev1.PersistentVolume); ok {
		return slices.ContainsFunc(f.demands, func(demand zoneDemand) bool { return demand.volume == volume.Name })
	}
	return offersNode(change) || touchesClaims(change, f.pod)
}

func (*zoneFilter) Topics() queue.Topic { return queue.NodeChanged | queue.ObjectChanged }
