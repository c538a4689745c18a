package attachdetach

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/minicp-dev/minicp/internal/claimstate"
	"github.com/minicp-dev/minicp/internal/nodestate"
	"github.com/minicp-dev/minicp/internal/reconcile"
	"github.com/minicp-dev/minicp/internal/recorder"
)

// maxWaitForUnmount is how long a node that is not Ready keeps a volume that its kubelet still lists as in use.
const maxWaitForUnmount = 6 * time.Minute

// nodeState is one node's attachments, and the volumes that its pods need. node is nil if it was deleted.
type nodeState struct {
	name        string
	node        *corev1.Node
	uses        []use
	attachments []*storagev1.VolumeAttachment
	// detachRequested says, by attachment name, since when no pod has needed the volume.
	detachRequested map[string]time.Time
}

// plan updates the node's volumesAttached, and then deletes the attachments that are no longer needed. In that
// order, the status write gets a conflict if the kubelet has just begun to use one of those volumes again.
func (s nodeState) plan(now time.Time) (p reconcile.Plan, detachRequested map[string]time.Time) {
	var status corev1.NodeStatus
	if s.node != nil {
		status = s.node.Status
	}
	// An attachment's name is a hash, so each volume is looked up by it.
	needed, inUse := map[string][]use{}, sets.New[string]()
	for _, u := range s.uses {
		name := u.attachmentName()
		needed[name] = append(needed[name], u)
	}
	for _, volume := range status.VolumesInUse {
		inUse.Insert(claimstate.AttachmentName(volume, s.name))
	}

	var deletes []reconcile.Write
	attached, detachRequested := sets.New[string](), map[string]time.Time{}
	for _, attachment := range s.attachments {
		if attachment.DeletionTimestamp != nil {
			continue
		}
		if needed[attachment.Name] == nil {
			since := cmp.Or(s.detachRequested[attachment.Name], now)
			detachRequested[attachment.Name] = since
			if !inUse.Has(attachment.Name) || s.forceDetach(&p, now, since) {
				deletes = append(deletes, reconcile.Delete(attachment))
				continue
			}
		}
		if attachment.Status.Attached {
			attached.Insert(attachment.Name)
		}
	}
	if s.node != nil {
		s.reportAttached(&p, attached, needed)
	}
	p.Then(deletes...)
	return p, detachRequested
}

// forceDetach reports whether to detach a volume that is still in use. If that is due later, it sets the plan's requeue time.
func (s nodeState) forceDetach(p *reconcile.Plan, now, requested time.Time) bool {
	outOfService := slices.ContainsFunc(s.node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeOutOfService })
	if outOfService || nodestate.Ready(s.node) {
		return outOfService
	}
	deadline := requested.Add(maxWaitForUnmount)
	if now.Before(deadline) {
		p.RequeueAt(deadline)
		return false
	}
	return true
}

// reportAttached makes the CSI volumes in the node's volumesAttached those of the named attachments.
func (s nodeState) reportAttached(p *reconcile.Plan, attached sets.Set[string], needed map[string][]use) {
	next := *s.node
	next.Status.VolumesAttached = slices.DeleteFunc(slices.Clone(s.node.Status.VolumesAttached), func(volume corev1.AttachedVolume) bool {
		name := claimstate.AttachmentName(volume.Name, s.name)
		return name != "" && !attached.Has(name)
	})
	for _, name := range sets.List(attached) {
		uses := needed[name]
		if uses == nil || claimstate.IsAttached(s.node, claimstate.UniqueName(uses[0].volume)) {
			continue
		}
		next.Status.VolumesAttached = append(next.Status.VolumesAttached, corev1.AttachedVolume{Name: claimstate.UniqueName(uses[0].volume)})
		for _, u := range uses {
			p.Record(recorder.Normal(u.pod, "SuccessfulAttachVolume", "AttachVolume.Attach succeeded for volume %q ", u.volume.Name))
		}
	}
	if !slices.Equal(next.Status.VolumesAttached, s.node.Status.VolumesAttached) {
		p.Add(reconcile.UpdateStatus(&next))
	}
}
