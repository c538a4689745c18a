package volumes

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/minicp-dev/minicp/internal/claimstate"
)

// nodeAffinity is a volume's parsed node affinity. The zero value matches every node.
type nodeAffinity struct {
	selector *nodeaffinity.LazyErrorNodeSelector
}

func nodeAffinityOf(volume *corev1.PersistentVolume) nodeAffinity {
	if volume == nil || volume.Spec.NodeAffinity == nil || volume.Spec.NodeAffinity.Required == nil {
		return nodeAffinity{}
	}
	return nodeAffinity{nodeaffinity.NewLazyErrorNodeSelector(volume.Spec.NodeAffinity.Required)}
}

func (r nodeAffinity) has(node *corev1.Node) bool {
	if r.selector == nil {
		return true
	}
	matches, _ := r.selector.Match(node)
	return matches
}

// candidates are the volumes that match a claim apart from node affinity, smallest first. They are indexed by a
// node label that they require, so that 1,000 local volumes are not each checked against 1,000 nodes.
//
// For example:
//
//	volumes  0: 1Gi on host a   1: 2Gi on host b   2: 3Gi anywhere   3: 4Gi on host a
//	byLabel  hostname=a: [0 3]   hostname=b: [1]
//	others   [2]
//
// For node a, pick looks only at [2] and [0 3], and returns volume 0. If another of the pod's claims has taken
// that, it returns volume 2.
type candidates struct {
	volumes    []*corev1.PersistentVolume
	affinities []*nodeAffinity // parsed on first use
	byLabel    map[string]map[string][]int
	others     []int
	// preBound is set if there is only one candidate, which is already reserved for the claim.
	preBound bool
}

func (s *Storage) candidatesFor(claim *corev1.PersistentVolumeClaim, class string) (c candidates) {
	if own := s.preBoundVolume(claim); own != nil {
		c.volumes, c.preBound = []*corev1.PersistentVolume{own}, true
	} else {
		matches := claimstate.Matcher(claim)
		c.volumes = slices.DeleteFunc(s.volumesFor(class), func(volume *corev1.PersistentVolume) bool {
			return s.assumedVolumes[volume.Name] || !matches(volume)
		})
	}
	slices.SortFunc(c.volumes, func(a, b *corev1.PersistentVolume) int {
		return cmp.Or(a.Spec.Capacity.Storage().Cmp(*b.Spec.Capacity.Storage()), cmp.Compare(a.Name, b.Name))
	})
	c.affinities, c.byLabel = make([]*nodeAffinity, len(c.volumes)), map[string]map[string][]int{}
	for i, volume := range c.volumes {
		requirement := requiredLabel(volume)
		if requirement == nil {
			c.others = append(c.others, i)
			continue
		}
		if c.byLabel[requirement.Key] == nil {
			c.byLabel[requirement.Key] = map[string][]int{}
		}
		for _, value := range requirement.Values {
			c.byLabel[requirement.Key][value] = append(c.byLabel[requirement.Key][value], i)
		}
	}
	return c
}

func (s *Storage) preBoundVolume(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	if assumed := s.assumed[claim.UID]; assumed != nil && assumed.volume != "" {
		return s.volumes.Get("", assumed.volume)
	}
	for _, volume := range s.volumesFor(claim.Namespace + "/" + claim.Name) {
		if claimstate.PreBound(volume, claim) {
			return volume
		}
	}
	return nil
}

func requiredLabel(volume *corev1.PersistentVolume) *corev1.NodeSelectorRequirement {
	if affinity := volume.Spec.NodeAffinity; affinity != nil && affinity.Required != nil && len(affinity.Required.NodeSelectorTerms) == 1 {
		for _, r := range affinity.Required.NodeSelectorTerms[0].MatchExpressions {
			if r.Operator == corev1.NodeSelectorOpIn {
				return &r
			}
		}
	}
	return nil
}

// pick returns the smallest volume that the node can use and that is not taken, or nil.
func (c *candidates) pick(node *corev1.Node, taken []*corev1.PersistentVolume) *corev1.PersistentVolume {
	best := len(c.volumes)
	if best == 0 {
		return nil
	}
	consider := func(positions []int) {
		for _, i := range positions {
			if i >= best {
				return
			}
			if c.affinities[i] == nil {
				c.affinities[i] = new(nodeAffinityOf(c.volumes[i]))
			}
			if c.affinities[i].has(node) && !slices.Contains(taken, c.volumes[i]) {
				best = i
			}
		}
	}
	consider(c.others)
	for key, byValue := range c.byLabel {
		consider(byValue[node.Labels[key]])
	}
	if best == len(c.volumes) {
		return nil
	}
	return c.volumes[best]
}
