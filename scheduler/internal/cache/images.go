package cache

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/scheduler/framework"
)

// Image is an image name and the nodes that report it.
type Image struct {
	// Nodes counts the reports.
	Nodes int
	// sizes is by node index. A slice is several times faster to score from than the nodes' statuses.
	sizes []int64
}

// SizeOn returns the image's size on a node, or zero if the node lacks it.
func (i *Image) SizeOn(node *framework.NodeInfo) int64 {
	if node.Index >= len(i.sizes) {
		return 0
	}
	return i.sizes[node.Index]
}

func (c *Cache) addImages(index int, node *corev1.Node) {
	// If a node lists a name twice, the first size counts.
	for _, reported := range slices.Backward(node.Status.Images) {
		for _, name := range reported.Names {
			image := c.images[name]
			if image == nil {
				image = &Image{}
				c.images[name] = image
			}
			if missing := index + 1 - len(image.sizes); missing > 0 {
				image.sizes = append(image.sizes, make([]int64, missing)...)
			}
			image.Nodes++
			image.sizes[index] = reported.SizeBytes
		}
	}
}

func (c *Cache) removeImages(index int, node *corev1.Node) {
	for _, reported := range node.Status.Images {
		for _, name := range reported.Names {
			image := c.images[name]
			image.sizes[index] = 0
			if image.Nodes--; image.Nodes == 0 {
				delete(c.images, name)
			}
		}
	}
}
