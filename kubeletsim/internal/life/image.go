package life

import (
	"fmt"

	"github.com/distribution/reference"
)

// ImageSize is the size in bytes of every image. It is too small for the scheduler to prefer a node for it.
const ImageSize = 1 << 20

// ImageID is the digest that stands for an image's content.
func ImageID(image string) string { return "sha256:" + digest(image) }

// imageNameProblem is why an image's name does not parse.
func imageNameProblem(image string) string {
	if _, err := reference.ParseNormalizedNamed(image); err != nil {
		return fmt.Sprintf("Failed to apply default image tag %q: couldn't parse image name %q: %v", image, image, err)
	}
	return ""
}
