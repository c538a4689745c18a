// Package volume declares persistent volumes and their claims, and checks the
// volume sources that pods have in common with them.
package volume

import (
	"net"
	"path"
	"regexp"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
)

// HostPath checks the source of that name.
func HostPath(f *check.Field, source *corev1.HostPathVolumeSource) {
	if !f.At("path").Require(source.Path) {
		return
	}
	f.At("path").Is(source.Path, check.NoBacksteps)
	check.NilOrOneOf(f.At("type"), source.Type, corev1.HostPathUnset, corev1.HostPathBlockDev, corev1.HostPathCharDev,
		corev1.HostPathDirectory, corev1.HostPathDirectoryOrCreate, corev1.HostPathFile, corev1.HostPathFileOrCreate, corev1.HostPathSocket)
}

// NFS checks the source of that name.
func NFS(f *check.Field, source *corev1.NFSVolumeSource) {
	f.At("server").Require(source.Server)
	f.At("path").Require(source.Path)
	f.At("path").InvalidIf(!path.IsAbs(source.Path), source.Path, "must be an absolute path")
}

// GCEDisk checks a gcePersistentDisk. Kubernetes reports its errors under another name.
func GCEDisk(parent *check.Field, source *corev1.GCEPersistentDiskVolumeSource) {
	parent.At("persistentDisk.pdName").Require(source.PDName)
	check.Between(parent.At("persistentDisk.partition"), source.Partition, 0, 255)
}

// AWSDisk checks an awsElasticBlockStore.
func AWSDisk(f *check.Field, source *corev1.AWSElasticBlockStoreVolumeSource) {
	f.At("volumeID").Require(source.VolumeID)
	check.Between(f.At("partition"), source.Partition, 0, 255)
}

// ISCSI checks the source of that name.
func ISCSI(f *check.Field, source *corev1.ISCSIVolumeSource) {
	f.At("targetPortal").Require(source.TargetPortal)
	f.At("iqn").RequireFormat(source.IQN, iscsiName)
	check.Between(f.At("lun"), source.Lun, 0, 255)
	f.At("secretRef").RequireIf((source.DiscoveryCHAPAuth || source.SessionCHAPAuth) && source.SecretRef == nil, "CHAP needs a secret")
	f.At("initiatorname").NilOr(source.InitiatorName, iscsiName)
}

// InitiatorFits checks the length of the interface name that an iSCSI initiator leads to.
func InitiatorFits(f *check.Field, source *corev1.ISCSIVolumeSource, volumeName string) {
	f.InvalidIf(source.InitiatorName != nil && len(volumeName)+len(source.TargetPortal) > 63, volumeName,
		"with an initiatorName, the volume's name and targetPortal may take 63 characters together")
}

var iscsiNames = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(iqn\.\d{4}-\d\d\.[[:alnum:].-]+:[^,;*&$|\s]+|eui.[[:alnum:]]{16}|naa.[[:alnum:]]{32})$`)
})

func iscsiName(name string) []string {
	if iscsiNames().MatchString(name) {
		return nil
	}
	return []string{"must be an iSCSI name in the iqn, eui or naa format"}
}

// FC checks a Fibre Channel source.
func FC(f *check.Field, source *corev1.FCVolumeSource) {
	f.At("targetWWNs").RequireIf(len(source.TargetWWNs)+len(source.WWIDs) == 0, "one of targetWWNs and wwids is needed")
	if len(source.TargetWWNs) > 0 {
		f.At("targetWWNs").InvalidIf(len(source.WWIDs) > 0, source.TargetWWNs, "may not be combined with wwids")
		f.At("lun").RequireIf(source.Lun == nil, "targetWWNs need a lun")
		check.NilOrBetween(f.At("lun"), source.Lun, 0, 255)
	}
}

// Flocker checks the source of that name.
func Flocker(f *check.Field, source *corev1.FlockerVolumeSource) {
	f.RequireIf(source.DatasetName == "" && source.DatasetUUID == "", "one of datasetName and datasetUUID is needed")
	f.InvalidIf(source.DatasetName != "" && source.DatasetUUID != "", source.DatasetName, "datasetName may not be combined with datasetUUID")
	f.At("datasetName").InvalidIf(strings.Contains(source.DatasetName, "/"), source.DatasetName, "must not contain '/'")
}

// Quobyte checks the source of that name.
func Quobyte(f *check.Field, source *corev1.QuobyteVolumeSource) {
	f.At("volume").Require(source.Volume)
	if !f.At("registry").Require(source.Registry) || !f.At("tenant").RequireIf(len(source.Tenant) > 64, "must be a UUID of at most 64 characters") {
		return
	}
	for address := range strings.SplitSeq(source.Registry, ",") {
		_, _, err := net.SplitHostPort(address)
		f.At("registry").InvalidIf(err != nil, source.Registry, "must list host:port pairs, separated by commas")
	}
}

// Flex checks a flexVolume.
func Flex(f *check.Field, driver string, options map[string]string) {
	f.At("driver").Require(driver)
	for key := range options {
		domain, _, _ := strings.Cut("."+strings.ToLower(key), "/")
		f.At("options").Key(key).InvalidIf(strings.HasSuffix(domain, ".kubernetes.io") || strings.HasSuffix(domain, ".k8s.io"),
			key, "the domains kubernetes.io and k8s.io are reserved")
	}
}

// AzureDisk checks the source of that name.
func AzureDisk(f *check.Field, source *corev1.AzureDiskVolumeSource) {
	f.At("diskName").Require(source.DiskName)
	f.At("diskURI").Require(source.DataDiskURI)
	check.NilOrOneOf(f.At("cachingMode"), source.CachingMode,
		corev1.AzureDataDiskCachingNone, corev1.AzureDataDiskCachingReadOnly, corev1.AzureDataDiskCachingReadWrite)
	check.NilOrOneOf(f.At("kind"), source.Kind, corev1.AzureDedicatedBlobDisk, corev1.AzureManagedDisk, corev1.AzureSharedBlobDisk)
	prefix, form := "https://", "https://{account}.blob.core.windows.net/{container}/{disk}.vhd"
	if ptr.Deref(source.Kind, "") == corev1.AzureManagedDisk {
		prefix, form = "/subscriptions/", "/subscriptions/{id}/resourcegroups/{group}/providers/microsoft.compute/disks/{disk}"
	}
	if !strings.HasPrefix(source.DataDiskURI, prefix) {
		f.Add(field.NotSupported(f.At("diskURI").Path(), source.DataDiskURI, []string{form}))
	}
}

// Glusterfs checks the source of that name.
func Glusterfs(f *check.Field, endpoints, volume string) {
	f.At("endpoints").Require(endpoints)
	f.At("path").Require(volume)
}

// RBD checks the source of that name.
func RBD(f *check.Field, monitors []string, image string) {
	f.At("monitors").RequireIf(len(monitors) == 0, "")
	f.At("image").Require(image)
}

// AzureFile checks the source of that name.
func AzureFile(f *check.Field, secretName, shareName string) {
	f.At("secretName").Require(secretName)
	f.At("shareName").Require(shareName)
}

// ScaleIO checks the source of that name.
func ScaleIO(f *check.Field, gateway, system, volumeName string) {
	f.At("gateway").Require(gateway)
	f.At("system").Require(system)
	f.At("volumeName").Require(volumeName)
}

// StorageOS checks the source of that name.
func StorageOS(f *check.Field, name, namespace string) {
	f.At("volumeName").RequireFormat(name, check.DNSLabel)
	f.At("volumeNamespace").EmptyOr(namespace, check.DNSLabel)
}
