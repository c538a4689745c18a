package volumes

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	volumehelper "k8s.io/component-helpers/storage/volume"
)

// reach is the nodes that can use a volume. The zero value is all of them.
type reach struct {
	selector *nodeaffinity.LazyErrorNodeSelector
}

func reachOf(volume *corev1.PersistentVolume) reach {
	if volume == nil || volume.Spec.NodeAffinity == nil || volume.Spec.NodeAffinity.Required == nil {
		return reach{}
	}
	return reach{nodeaffinity.NewLazyErrorNodeSelector(volume.Spec.NodeAffinity.Required)}
}

func (r reach) has(node *corev1.Node) bool {
	if r.selector == nil {
		return true
	}
	matches, _ := r.selector.Match(node)
	return matches
}

// A shelf holds the volumes that suit a claim wherever they are, smallest first.
// They are filed by a node label that they demand, so that a thousand local disks
// are not each held against a thousand nodes.
type shelf struct {
	volumes []*corev1.PersistentVolume
	reaches []*reach // parsed on first use
	byLabel map[string]map[string][]int
	others  []int
	// spokenFor is set if the one volume on it is the claim's already.
	spokenFor bool
}

func (s *Storage) shelfFor(claim *corev1.PersistentVolumeClaim, class string) (sh shelf) {
	if own := s.volumeMeantFor(claim); own != nil {
		sh.volumes, sh.spokenFor = []*corev1.PersistentVolume{own}, true
	} else {
		sh.volumes = slices.DeleteFunc(s.volumesFor(class), func(volume *corev1.PersistentVolume) bool {
			return s.promisedVolumes[volume.Name] || !suits(volume, claim) || !volumehelper.CheckAccessModes(claim, volume)
		})
	}
	slices.SortFunc(sh.volumes, func(a, b *corev1.PersistentVolume) int {
		return cmp.Or(a.Spec.Capacity.Storage().Cmp(*b.Spec.Capacity.Storage()), cmp.Compare(a.Name, b.Name))
	})
	sh.reaches, sh.byLabel = make([]*reach, len(sh.volumes)), map[string]map[string][]int{}
	for i, volume := range sh.volumes {
		demand := demandOf(volume)
		if demand == nil {
			sh.others = append(sh.others, i)
			continue
		}
		if sh.byLabel[demand.Key] == nil {
			sh.byLabel[demand.Key] = map[string][]int{}
		}
		for _, value := range demand.Values {
			sh.byLabel[demand.Key][value] = append(sh.byLabel[demand.Key][value], i)
		}
	}
	return sh
}

func (s *Storage) volumeMeantFor(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	if promised := s.promises[claim.UID]; promised != nil && promised.volume != "" {
		return s.volumes.Get("", promised.volume)
	}
	for _, volume := range s.volumesFor(claim.Namespace + "/" + claim.Name) {
		if suits(volume, claim) {
			return volume
		}
	}
	return nil
}

func suits(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) bool {
	match, err := volumehelper.FindMatchingVolume(claim, []*corev1.PersistentVolume{volume}, nil, nil, false, true)
	return err == nil && match != nil
}

func demandOf(volume *corev1.PersistentVolume) *corev1.NodeSelectorRequirement {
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
func (sh *shelf) pick(node *corev1.Node, taken []*corev1.PersistentVolume) *corev1.PersistentVolume {
	best := len(sh.volumes)
	if best == 0 {
		return nil
	}
	consider := func(places []int) {
		for _, i := range places {
			if i >= best {
				return
			}
			if sh.reaches[i] == nil {
				sh.reaches[i] = new(reachOf(sh.volumes[i]))
			}
			if sh.reaches[i].has(node) && !slices.Contains(taken, sh.volumes[i]) {
				best = i
			}
		}
	}
	consider(sh.others)
	for key, byValue := range sh.byLabel {
		consider(byValue[node.Labels[key]])
	}
	if best == len(sh.volumes) {
		return nil
	}
	return sh.volumes[best]
}
