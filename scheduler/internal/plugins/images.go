package plugins

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/cache"
)

// ImageLocality prefers nodes that report the pod's images.
type ImageLocality struct{ Cache *cache.Cache }

// Name implements framework.Plugin.
func (ImageLocality) Name() string { return "ImageLocality" }

// SkipsScore implements engine.ScoreSkipper.
func (p ImageLocality) SkipsScore(*framework.PodInfo) bool { return !p.Cache.HasImages() }

// Score grows with the size of the images that the node has. Each size is scaled by the share of nodes that have
// the image, so that its pods do not all go to the first node that pulled it.
func (p ImageLocality) Score(pod *framework.PodInfo, cluster framework.Snapshot, nodes []*framework.NodeInfo, scores []int64) {
	const minThreshold, maxThreshold = 23 << 20, 1000 << 20
	names := imagesOf(pod.Pod)
	for _, name := range names {
		image := p.Cache.Image(name)
		if image == nil {
			continue
		}
		share := float64(image.Nodes) / float64(len(cluster.Nodes()))
		for i, node := range nodes {
			scores[i] += int64(float64(image.SizeOn(node)) * share)
		}
	}
	ceiling := maxThreshold * int64(max(len(names), 1))
	for i, bytes := range scores {
		scores[i] = framework.MaxScore * (min(max(bytes, minThreshold), ceiling) - minThreshold) / (ceiling - minThreshold)
	}
}

func imagesOf(pod *corev1.Pod) (names []string) {
	add := func(name string) {
		if strings.LastIndex(name, ":") <= strings.LastIndex(name, "/") {
			name += ":latest"
		}
		names = append(names, name)
	}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			add(containers[i].Image)
		}
	}
	for i := range pod.Spec.Volumes {
		if image := pod.Spec.Volumes[i].Image; image != nil {
			add(image.Reference)
		}
	}
	return names
}
