package life

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/features"
)

// ImageSize is the size in bytes of every image. It is too small for the scheduler to prefer a node for it.
const ImageSize = 1 << 20

// ImageID returns the simulated digest of an image.
func ImageID(image string) string { return "sha256:" + digest(image) }

// imageNameProblem is why an image's name does not parse.
func imageNameProblem(image string) string {
	if _, err := reference.ParseNormalizedNamed(image); err != nil {
		return fmt.Sprintf("Failed to apply default image tag %q: couldn't parse image name %q: %v", image, image, err)
	}
	return ""
}

func pullError(image string) string {
	return fmt.Sprintf("failed to pull image %q: the pull is simulated to fail", image)
}

// pullTime returns how long pulling the container's image takes. It is zero once the node has pulled it.
func (p *pod) pullTime(c *container) time.Duration {
	if c.script.PullTime == 0 || c.status.ImageID != "" || slices.Contains(p.out.Pulled, c.spec.Image) || p.Cluster.Pulled(p.Node, c.spec.Image) {
		return 0
	}
	return c.script.PullTime
}

// pull starts pulling a container's image, or records why it cannot be pulled.
func (p *pod) pull(c *container, sameImage bool) {
	defer p.markChanged()
	if !sameImage {
		c.status.Image, c.status.ImageID, c.PullBackoff = c.spec.Image, "", 0
	}
	c.Since, c.Next = p.at, time.Time{}
	fail := func(reason, message, eventReason, eventMessage string) {
		c.wait(reason, message)
		p.event(c, corev1.EventTypeWarning, eventReason, eventMessage)
		p.event(c, corev1.EventTypeWarning, "Failed", "Error: "+reason)
	}
	image := c.spec.Image
	if problem := imageNameProblem(image); problem != "" {
		fail(invalidImageName, problem, "InspectFailed", problem)
		return
	}
	if c.script.PullFails && c.spec.ImagePullPolicy == corev1.PullNever {
		problem := fmt.Sprintf("Container image %q is not present with pull policy of Never", image)
		fail(errNeverPull, problem, errNeverPull, problem)
		return
	}
	if c.spec.ImagePullPolicy == corev1.PullAlways || p.pullTime(c) > 0 || c.script.PullFails {
		p.event(c, corev1.EventTypeNormal, "Pulling", "Pulling image "+strconv.Quote(image))
	}
	if !c.script.PullFails {
		c.wait(p.creating(), "")
		return
	}
	fail(errImagePull, pullError(image), "Failed", fmt.Sprintf("Failed to pull image %q: %s", image, pullError(image)))
	p.event(c, corev1.EventTypeNormal, "BackOff", "Back-off pulling image "+strconv.Quote(image))
	p.event(c, corev1.EventTypeWarning, "Failed", "Error: "+imagePullBackOff)
	c.PullBackoff, c.Next = doubled(c.PullBackoff), p.at.Add(retryEvery)
}

// pulled records that a container's image is on the node.
func (p *pod) pulled(c *container, took time.Duration) {
	if took > 0 {
		p.out.Pulled = append(p.out.Pulled, c.spec.Image)
	}
	if took > 0 || c.spec.ImagePullPolicy == corev1.PullAlways {
		p.event(c, corev1.EventTypeNormal, "Pulled",
			fmt.Sprintf("Successfully pulled image %q in %s (%s including waiting). Image size: %d bytes.", c.spec.Image, took, took, ImageSize))
		return
	}
	present := " already present on machine"
	if features.Enabled(features.KubeletEnsureSecretPulledImages) {
		present = " already present on machine and can be accessed by the pod"
	}
	p.event(c, corev1.EventTypeNormal, "Pulled", "Container image "+strconv.Quote(c.spec.Image)+present)
}

// withImageDigests returns a copy of a container's mounts in which those of image volumes name their images.
func (p *pod) withImageDigests(mounts []corev1.VolumeMountStatus) []corev1.VolumeMountStatus {
	mounts = slices.Clone(mounts)
	for i := range mounts {
		for _, volume := range p.Spec.Volumes {
			if volume.Name == mounts[i].Name && volume.Image != nil {
				mounts[i].VolumeStatus = &corev1.VolumeStatus{Image: &corev1.ImageVolumeStatus{ImageRef: ImageID(volume.Image.Reference)}}
			}
		}
	}
	return mounts
}
