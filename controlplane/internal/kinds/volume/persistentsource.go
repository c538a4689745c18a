package volume

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
)

// DefaultSpec fills in what a volume has in common with the inline one of an attachment.
func DefaultSpec(spec *corev1.PersistentVolumeSpec) {
	fill.RoundUp(spec.Capacity)
	DefaultHostPath(spec.HostPath)
	if spec.ISCSI != nil {
		DefaultISCSI(&spec.ISCSI.ISCSIInterface)
	}
	if spec.RBD != nil {
		DefaultRBD(&spec.RBD.RBDPool, &spec.RBD.RadosUser, &spec.RBD.Keyring)
	}
	if spec.ScaleIO != nil {
		DefaultScaleIO(&spec.ScaleIO.StorageMode, &spec.ScaleIO.FSType)
	}
	DefaultAzureDisk(spec.AzureDisk)
}

// validateSource checks the one source of a persistent volume. The order decides
// which of two is reported.
func validateSource(spec *check.Field, s *corev1.PersistentVolumeSource, name string) {
	one := check.Union{Field: spec, Noun: "volume type"}
	if f := one.Member("hostPath", s.HostPath != nil); f != nil {
		HostPath(f, s.HostPath)
	}
	if one.Member("gcePersistentDisk", s.GCEPersistentDisk != nil) != nil {
		GCEDisk(spec, s.GCEPersistentDisk)
	}
	if f := one.Member("awsElasticBlockStore", s.AWSElasticBlockStore != nil); f != nil {
		AWSDisk(f, s.AWSElasticBlockStore)
	}
	if f := one.Member("glusterfs", s.Glusterfs != nil); f != nil {
		Glusterfs(f, s.Glusterfs.EndpointsName, s.Glusterfs.Path)
		f.At("endpointsNamespace").NilOr(s.Glusterfs.EndpointsNamespace, check.DNSLabel)
	}
	if f := one.Member("flocker", s.Flocker != nil); f != nil {
		Flocker(f, s.Flocker)
	}
	if f := one.Member("nfs", s.NFS != nil); f != nil {
		NFS(f, s.NFS)
	}
	if f := one.Member("rbd", s.RBD != nil); f != nil {
		RBD(f, s.RBD.CephMonitors, s.RBD.RBDImage)
	}
	if f := one.Member("quobyte", s.Quobyte != nil); f != nil {
		Quobyte(f, s.Quobyte)
	}
	if one.Member("cephFS", s.CephFS != nil) != nil {
		spec.At("cephfs.monitors").RequireIf(len(s.CephFS.Monitors) == 0, "")
	}
	if f := one.Member("iscsi", s.ISCSI != nil); f != nil {
		validateISCSI(f, s.ISCSI, name)
	}
	if f := one.Member("cinder", s.Cinder != nil); f != nil {
		f.At("volumeID").Require(s.Cinder.VolumeID)
		if ref := s.Cinder.SecretRef; ref != nil {
			needSecret(f, ref.Name, ref.Namespace)
		}
	}
	if f := one.Member("fc", s.FC != nil); f != nil {
		FC(f, s.FC)
	}
	if s.FlexVolume != nil { // Kubernetes lets it stand beside a source above
		one.Chosen = true
		Flex(spec.At("flexVolume"), s.FlexVolume.Driver, s.FlexVolume.Options)
	}
	if f := one.Member("azureFile", s.AzureFile != nil); f != nil {
		AzureFile(f, s.AzureFile.SecretName, s.AzureFile.ShareName)
		f.At("secretNamespace").Require(ptr.Deref(s.AzureFile.SecretNamespace, metav1.NamespaceDefault))
	}
	if f := one.Member("vsphereVolume", s.VsphereVolume != nil); f != nil {
		f.At("volumePath").Require(s.VsphereVolume.VolumePath)
	}
	if f := one.Member("photonPersistentDisk", s.PhotonPersistentDisk != nil); f != nil {
		f.At("pdID").Require(s.PhotonPersistentDisk.PdID)
	}
	if f := one.Member("portworxVolume", s.PortworxVolume != nil); f != nil {
		f.At("volumeID").Require(s.PortworxVolume.VolumeID)
	}
	if f := one.Member("azureDisk", s.AzureDisk != nil); f != nil {
		AzureDisk(f, s.AzureDisk)
	}
	if f := one.Member("scaleIO", s.ScaleIO != nil); f != nil {
		ScaleIO(f, s.ScaleIO.Gateway, s.ScaleIO.System, s.ScaleIO.VolumeName)
	}
	if f := one.Member("local", s.Local != nil); f != nil {
		f.At("path").RequireFormat(s.Local.Path, check.NoBacksteps)
	}
	if f := one.Member("storageos", s.StorageOS != nil); f != nil {
		StorageOS(f, s.StorageOS.VolumeName, s.StorageOS.VolumeNamespace)
		if ref := s.StorageOS.SecretRef; ref != nil {
			needSecret(f, ref.Name, ref.Namespace)
		}
	}
	if f := one.Member("csi", s.CSI != nil); f != nil {
		validateCSI(f, s.CSI)
	}
	one.Done()
}

func needSecret(source *check.Field, name, namespace string) {
	source.At("secretRef.name").Require(name)
	source.At("secretRef.namespace").Require(namespace)
}

func validateISCSI(f *check.Field, source *corev1.ISCSIPersistentVolumeSource, name string) {
	common := &corev1.ISCSIVolumeSource{
		TargetPortal: source.TargetPortal, IQN: source.IQN, Lun: source.Lun, InitiatorName: source.InitiatorName,
		DiscoveryCHAPAuth: source.DiscoveryCHAPAuth, SessionCHAPAuth: source.SessionCHAPAuth,
	}
	if source.SecretRef != nil {
		common.SecretRef = &corev1.LocalObjectReference{}
		f.At("secretRef.name").Require(source.SecretRef.Name)
	}
	ISCSI(f, common)
	InitiatorFits(f.At("targetportal"), common, name)
}

func validateCSI(f *check.Field, source *corev1.CSIPersistentVolumeSource) {
	f.At("driver").DriverName(source.Driver)
	f.At("volumeHandle").Require(source.VolumeHandle)
	secret := func(f *check.Field, ref *corev1.SecretReference) {
		if ref != nil {
			f.At("name").RequireFormat(ref.Name, check.DNSSubdomain)
			f.At("namespace").RequireFormat(ref.Namespace, check.DNSLabel)
		}
	}
	secret(f.At("controllerPublishSecretRef"), source.ControllerPublishSecretRef)
	secret(f.At("controllerExpandSecretRef"), source.ControllerExpandSecretRef)
	secret(f.At("nodePublishSecretRef"), source.NodePublishSecretRef)
	secret(f.At("nodeExpandSecretRef"), source.NodeExpandSecretRef)
}
