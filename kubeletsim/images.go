package kubeletsim

import (
	"slices"
	"sync"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/kubeletsim/internal/life"
)

const (
	// maxListedImages is the kubelet's default for nodeStatusMaxImages.
	maxListedImages = 50
	// maxCachedImages stands in for image garbage collection: the oldest image goes first.
	maxCachedImages = 200
)

// imageCache records which images each node has. The zero value is empty.
type imageCache struct {
	mu    sync.Mutex
	nodes map[string][]cachedImage
}

type cachedImage struct {
	name string
	// pulled says that a pod has waited for this image's pull, so the next one need not.
	pulled bool
	// names caches runtimeNames.
	names []string
}

func (c *imageCache) addFrom(pod *corev1.Pod) {
	for _, statuses := range [...][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses, pod.Status.EphemeralContainerStatuses} {
		for i := range statuses {
			if statuses[i].ImageID != "" {
				c.add(pod.Spec.NodeName, cachedImage{name: statuses[i].Image})
			}
		}
	}
}

func (c *imageCache) setPulled(node, image string) {
	c.add(node, cachedImage{name: image, pulled: true})
}

func (c *imageCache) add(node string, image cachedImage) {
	c.mu.Lock()
	defer c.mu.Unlock()
	images := c.nodes[node]
	if i := slices.IndexFunc(images, func(have cachedImage) bool { return have.name == image.name }); i >= 0 {
		images[i].pulled = images[i].pulled || image.pulled
		return
	}
	if c.nodes == nil {
		c.nodes = map[string][]cachedImage{}
	}
	if len(images) == maxCachedImages {
		images = slices.Delete(images, 0, 1)
	}
	c.nodes[node] = append(images, image)
}

func (c *imageCache) pulled(node, image string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(c.nodes[node], func(have cachedImage) bool { return have.pulled && have.name == image })
}

func (c *imageCache) forget(node string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.nodes, node)
}

// listed returns a node's status.images with the cached images added.
func (c *imageCache) listed(node *corev1.Node) []corev1.ContainerImage {
	c.mu.Lock()
	defer c.mu.Unlock()
	list := slices.Clip(node.Status.Images)
	for i := range c.nodes[node.Name] {
		if len(list) >= maxListedImages {
			break
		}
		image := &c.nodes[node.Name][i]
		if image.names == nil {
			image.names = runtimeNames(image.name)
		}
		if len(image.names) > 0 && !slices.ContainsFunc(list, func(have corev1.ContainerImage) bool {
			return slices.Contains(have.Names, image.names[len(image.names)-1])
		}) {
			list = append(list, corev1.ContainerImage{Names: image.names, SizeBytes: life.ImageSize})
		}
	}
	return list
}

// runtimeNames returns the names under which a container runtime lists an image: first by digest, then by tag if it has
// one.
func runtimeNames(image string) []string {
	named, err := reference.ParseDockerRef(image)
	if err != nil {
		return []string{}
	}
	if _, byDigest := named.(reference.Digested); byDigest {
		return []string{named.String()}
	}
	return []string{named.Name() + "@" + life.ImageID(image), named.String()}
}
