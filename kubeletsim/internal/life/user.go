package life

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// nonRootUID is the UID assumed for a non-root image whose user is not known.
const nonRootUID = 65532

// user returns the user that a container runs as, or the error if runAsNonRoot forbids it.
func (p *pod) user(c *container) (_ *corev1.ContainerUser, problem string) {
	shared, own := ptr.Deref(p.Spec.SecurityContext, corev1.PodSecurityContext{}), ptr.Deref(c.spec.SecurityContext, corev1.SecurityContext{})
	nonRoot, runAs, image := ptr.Deref(cmp.Or(own.RunAsNonRoot, shared.RunAsNonRoot), false), cmp.Or(own.RunAsUser, shared.RunAsUser), c.script.ImageUser
	user := &corev1.LinuxContainerUser{GID: ptr.Deref(cmp.Or(own.RunAsGroup, shared.RunAsGroup), 0)}
	switch {
	case runAs != nil:
		user.UID = *runAs
		if user.UID == 0 {
			problem = "container's runAsUser breaks non-root policy"
		}
	case image == nil:
		// The image's user is unknown, so assume that it satisfies runAsNonRoot.
		if nonRoot {
			user.UID = nonRootUID
		}
	case image.Name != "":
		if image.Name != "root" {
			user.UID = nonRootUID
		}
		problem = fmt.Sprintf("container has runAsNonRoot and image has non-numeric user (%s), cannot verify user is non-root", image.Name)
	default:
		user.UID = image.UID
		if user.UID == 0 {
			problem = "container has runAsNonRoot and image will run as root"
		}
	}
	if nonRoot && problem != "" {
		return nil, fmt.Sprintf("%s (pod: %q, container: %s)", problem, p.fullName(), c.spec.Name)
	}
	user.SupplementalGroups = []int64{user.GID}
	if shared.FSGroup != nil {
		user.SupplementalGroups = append(user.SupplementalGroups, *shared.FSGroup)
	}
	user.SupplementalGroups = append(user.SupplementalGroups, shared.SupplementalGroups...)
	return &corev1.ContainerUser{Linux: user}, ""
}
