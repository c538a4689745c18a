package attachdetach

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/minicp-dev/minicp/internal/reconcile"
	"github.com/minicp-dev/minicp/internal/recorder"
)

// attachTimeout is how long an attacher may take before the pods get a warning.
const attachTimeout = 2 * time.Minute

// warnings has the latest FailedAttachVolume message of each waiting pod, so that it is recorded only once.
type warnings map[types.UID]string

// volumeState is one CSI volume's pods and attachments, on all nodes.
type volumeState struct {
	uses        []use
	attachments []*storagev1.VolumeAttachment
	warned      warnings
}

// plan creates the missing attachments, and warns the pods that have to wait. The oldest pod's node goes first.
func (s volumeState) plan(now time.Time) (p reconcile.Plan, warned warnings) {
	slices.SortFunc(s.uses, func(a, b use) int {
		return cmp.Or(a.pod.CreationTimestamp.Compare(b.pod.CreationTimestamp.Time), cmp.Compare(a.pod.Name, b.pod.Name))
	})
	byNode := map[string]*storagev1.VolumeAttachment{}
	for _, attachment := range s.attachments {
		byNode[attachment.Spec.NodeName] = attachment
	}
	warned = warnings{}
	for _, u := range s.uses {
		var problem string
		switch node, attachment := u.pod.Spec.NodeName, byNode[u.pod.Spec.NodeName]; {
		case attachment == nil && len(byNode) > 0 && !allowsMultiAttach(u.volume):
			problem = fmt.Sprintf("Waiting for detach for volume %q %s", u.volume.Name, s.blockers(u.pod, byNode))
		case attachment == nil:
			byNode[node] = newAttachment(u)
			p.Add(reconcile.Create(byNode[node]))
		case attachment.Status.Attached || attachment.CreationTimestamp.IsZero():
			// The volume is attached, or this plan creates its attachment.
		case attachment.Status.AttachError != nil:
			problem = fmt.Sprintf("AttachVolume.Attach failed for volume %q : %s", u.volume.Name, attachment.Status.AttachError.Message)
		case now.Sub(attachment.CreationTimestamp.Time) >= attachTimeout:
			problem = fmt.Sprintf("AttachVolume.Attach failed for volume %q : timed out waiting for external-attacher of %s CSI driver to attach volume %s",
				u.volume.Name, u.volume.Spec.CSI.Driver, u.volume.Spec.CSI.VolumeHandle)
		default:
			p.RequeueAt(attachment.CreationTimestamp.Add(attachTimeout))
		}
		if problem == "" {
			continue
		}
		warned[u.pod.UID] = problem
		if problem != s.warned[u.pod.UID] {
			p.Record(recorder.Warning(u.pod, "FailedAttachVolume", "%s", problem))
		}
	}
	return p, warned
}

func allowsMultiAttach(volume *corev1.PersistentVolume) bool {
	return slices.Contains(volume.Spec.AccessModes, corev1.ReadWriteMany) || slices.Contains(volume.Spec.AccessModes, corev1.ReadOnlyMany)
}

func newAttachment(u use) *storagev1.VolumeAttachment {
	return &storagev1.VolumeAttachment{
		ObjectMeta: metav1.ObjectMeta{Name: u.attachmentName()},
		Spec: storagev1.VolumeAttachmentSpec{
			Attacher: u.volume.Spec.CSI.Driver, NodeName: u.pod.Spec.NodeName,
			Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: new(u.volume.Name)},
		},
	}
}

// blockers describes the pods that use the volume where it is attached. Those of other namespaces are only counted.
func (s volumeState) blockers(waiting *corev1.Pod, byNode map[string]*storagev1.VolumeAttachment) string {
	var names []string
	elsewhere := 0
	for _, u := range s.uses {
		switch {
		case byNode[u.pod.Spec.NodeName] == nil:
		case u.pod.Namespace == waiting.Namespace:
			names = append(names, u.pod.Name)
		default:
			elsewhere++
		}
	}
	switch {
	case len(names) == 0 && elsewhere == 0:
		return "Volume is already exclusively attached to one node and can't be attached to another"
	case len(names) == 0:
		return fmt.Sprintf("Volume is already used by %d pod(s) in different namespaces", elsewhere)
	case elsewhere == 0:
		return "Volume is already used by pod(s) " + strings.Join(names, ", ")
	}
	return fmt.Sprintf("Volume is already used by pod(s) %s and %d pod(s) in different namespaces", strings.Join(names, ", "), elsewhere)
}
