package provisioner

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/minicp-dev/minicp/internal/reconcile"
)

// planDelete deletes a Released volume whose reclaim policy is Delete. It first removes the provisioner's
// finalizer, which keeps a volume that is deleted before its claim until the provisioner has seen it released.
func planDelete(volume *corev1.PersistentVolume) (p reconcile.Plan) {
	deletes := volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete
	released := volume.Status.Phase == corev1.VolumeReleased && volume.Spec.ClaimRef != nil
	deleting := volume.DeletionTimestamp != nil
	switch at := slices.Index(volume.Finalizers, volumehelper.PVDeletionProtectionFinalizer); {
	case at >= 0 && (!deletes || released || deleting && volume.Status.Phase != corev1.VolumeBound):
		next := *volume
		next.Finalizers = slices.Delete(slices.Clone(volume.Finalizers), at, at+1)
		p.Add(reconcile.Update(&next))
	case deletes && released && !deleting:
		write := reconcile.Delete(volume)
		// Do not delete the volume if its reclaim policy has just been changed.
		write.Options.Preconditions.ResourceVersion = new(volume.ResourceVersion)
		p.Add(write)
	}
	return p
}
