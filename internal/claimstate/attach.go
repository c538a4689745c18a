package claimstate

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/podstate"
)

const (
	// ControllerManagedAttach is the annotation by which a kubelet leaves attaching volumes to the attach-detach controller.
	ControllerManagedAttach = "volumes.kubernetes.io/controller-managed-attach-detach"

	csiPrefix = "kubernetes.io/csi/"
)

var attachmentName = regexp.MustCompile(`^csi-[0-9a-f]{64}$`)

// UniqueName is what a node's volumesAttached and volumesInUse call a CSI volume. It is empty for any other volume,
// and for nil. PersistentVolumes with the same driver and handle are one volume, and have the same name.
func UniqueName(volume *corev1.PersistentVolume) corev1.UniqueVolumeName {
	if volume == nil || volume.Spec.CSI == nil {
		return ""
	}
	return corev1.UniqueVolumeName(csiPrefix + volume.Spec.CSI.Driver + "^" + volume.Spec.CSI.VolumeHandle)
}

// AttachmentName is the name of the VolumeAttachment of a volume on a node. It is empty if the volume is not a CSI one.
func AttachmentName(volume corev1.UniqueVolumeName, node string) string {
	name, isCSI := strings.CutPrefix(string(volume), csiPrefix)
	if !isCSI {
		return ""
	}
	driver, handle, _ := strings.Cut(name, "^")
	return fmt.Sprintf("csi-%x", sha256.Sum256([]byte(handle+driver+node)))
}

// ControllerCreated reports whether a VolumeAttachment has the form that the attach-detach controller gives it.
// The built-in controllers leave all others alone.
func ControllerCreated(attachment *storagev1.VolumeAttachment) bool {
	return attachment.Spec.Source.PersistentVolumeName != nil && attachmentName.MatchString(attachment.Name)
}

// Attachable reports whether a volume must be attached before it is mounted: whether it is a CSI volume, and no
// CSIDriver says otherwise. driver returns nil for an unknown name, as an informer.Cache's Get does.
func Attachable(volume *corev1.PersistentVolume, driver func(namespace, name string) *storagev1.CSIDriver) bool {
	if UniqueName(volume) == "" {
		return false
	}
	d := driver("", volume.Spec.CSI.Driver)
	return d == nil || ptr.Deref(d.Spec.AttachRequired, true)
}

// IsAttached reports whether a node's volumesAttached lists a volume.
func IsAttached(node *corev1.Node, volume corev1.UniqueVolumeName) bool {
	return slices.ContainsFunc(node.Status.VolumesAttached, func(attached corev1.AttachedVolume) bool { return attached.Name == volume })
}

// UsesClaims reports whether any of a pod's volumes is a claim or a generic ephemeral volume.
func UsesClaims(pod *corev1.Pod) bool {
	for i := range pod.Spec.Volumes {
		if volume := &pod.Spec.Volumes[i]; volume.PersistentVolumeClaim != nil || volume.Ephemeral != nil {
			return true
		}
	}
	return false
}

// NodeKey is an index function that returns the node of an unfinished pod that uses claims.
func NodeKey(pod *corev1.Pod) []string {
	if pod.Spec.NodeName == "" || !UsesClaims(pod) || podstate.Finished(pod) {
		return nil
	}
	return []string{pod.Spec.NodeName}
}
