package volume

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
)

// Pods and PersistentVolumes share these defaults. Where their sources have different Go types, a function takes the fields.

// DefaultHostPath fills in the source, if there is one.
func DefaultHostPath(source *corev1.HostPathVolumeSource) {
	if source != nil {
		fill.Nil(&source.Type, corev1.HostPathUnset)
	}
}

// DefaultAzureDisk fills in the source, if there is one.
func DefaultAzureDisk(disk *corev1.AzureDiskVolumeSource) {
	if disk != nil {
		fill.Nil(&disk.CachingMode, corev1.AzureDataDiskCachingReadWrite)
		fill.Nil(&disk.Kind, corev1.AzureSharedBlobDisk)
		fill.Nil(&disk.FSType, "ext4")
		fill.Nil(&disk.ReadOnly, false)
	}
}

// DefaultISCSI fills in the field of an iSCSI source.
func DefaultISCSI(iscsiInterface *string) { fill.Zero(iscsiInterface, "default") }

// DefaultRBD fills in the fields of an RBD source.
func DefaultRBD(pool, user, keyring *string) {
	fill.Zero(pool, "rbd")
	fill.Zero(user, "admin")
	fill.Zero(keyring, "/etc/ceph/keyring")
}

// DefaultScaleIO fills in the fields of a ScaleIO source.
func DefaultScaleIO(storageMode, fsType *string) {
	fill.Zero(storageMode, "ThinProvisioned")
	fill.Zero(fsType, "xfs")
}
