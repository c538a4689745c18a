package attachdetach

import (
	"time"

	storagev1 "k8s.io/api/storage/v1"

	"github.com/minicp-dev/minicp/internal/claimstate"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

// NewAttacher returns a stand-in for the external attacher of every CSI driver. There is no storage system to
// call, so it marks each attachment as attached at once, and needs no finalizer to detach it.
func NewAttacher(env component.Env) component.Runnable {
	attachments := informer.CacheOf[*storagev1.VolumeAttachment](env.Informers.Storage().V1().VolumeAttachments())
	pending := func(attachment *storagev1.VolumeAttachment) bool {
		return attachment != nil && !attachment.Status.Attached && attachment.DeletionTimestamp == nil && claimstate.ControllerCreated(attachment)
	}
	runner := reconcile.NewRunner(env, reconcile.Options{}, func(_ time.Time, name string) (p reconcile.Plan) {
		if attachment := attachments.Get("", name); pending(attachment) {
			next := *attachment
			next.Status.Attached, next.Status.AttachError = true, nil
			p.Add(reconcile.UpdateStatus(&next))
		}
		return p
	})
	attachments.OnChange(func(_, attachment *storagev1.VolumeAttachment) {
		if pending(attachment) {
			runner.Add(attachment.Name)
		}
	})
	return runner
}
