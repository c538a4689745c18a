package podspec

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/volume"
)

func (c *checker) validateVolumes(list *check.Field) {
	volumes := c.spec.Volumes
	if len(volumes) == 0 {
		return
	}
	c.volumes = make(map[string]*corev1.VolumeSource, len(volumes))
	for f, v := range check.Each(list, volumes) {
		before := len(f.Errors())
		c.validateSource(f, v)
		f.At("name").RequireFormat(v.Name, check.DNSLabel)
		if c.volumes[v.Name] != nil {
			f.At("name").Duplicate(v.Name)
		}
		if len(f.Errors()) == before {
			c.volumes[v.Name] = &v.VolumeSource
		}
		if claim := v.PersistentVolumeClaim; claim != nil && c.podName != "" && slices.ContainsFunc(volumes, func(other corev1.Volume) bool {
			return other.Ephemeral != nil && c.podName+"-"+other.Name == claim.ClaimName
		}) {
			f.At("persistentVolumeClaim.claimName").Invalid(claim.ClaimName, "must not reference a PVC that gets created for an ephemeral volume")
		}
	}
}

// validateSource checks a volume's one source. The order decides which of two is reported.
func (c *checker) validateSource(at *check.Field, v *corev1.Volume) {
	one := check.Union{Field: at, Noun: "volume type"}
	if f := one.Member("emptyDir", v.EmptyDir != nil); f != nil {
		f.At("sizeLimit").ForbidIf(v.EmptyDir.SizeLimit != nil && v.EmptyDir.SizeLimit.Sign() < 0, "must not be negative")
		check.NilOrBetween(f.At("mode"), v.EmptyDir.Mode, 0, 0o1777)
	}
	if f := one.Member("hostPath", v.HostPath != nil); f != nil {
		volume.HostPath(f, v.HostPath)
	}
	if f := one.Member("gitRepo", v.GitRepo != nil); f != nil {
		f.At("repository").Require(v.GitRepo.Repository)
		f.At("directory").Is(v.GitRepo.Directory, check.DescendingPath)
	}
	if one.Member("gcePersistentDisk", v.GCEPersistentDisk != nil) != nil {
		volume.GCEDisk(at, v.GCEPersistentDisk)
	}
	if f := one.Member("awsElasticBlockStore", v.AWSElasticBlockStore != nil); f != nil {
		volume.AWSDisk(f, v.AWSElasticBlockStore)
	}
	if f := one.Member("secret", v.Secret != nil); f != nil {
		f.At("secretName").Require(v.Secret.SecretName)
		validateMode(f.At("defaultMode"), v.Secret.DefaultMode)
		validateID(f.At("defaultUser"), v.Secret.DefaultUser)
		validateKeys(f, v.Secret.Items)
	}
	if f := one.Member("nfs", v.NFS != nil); f != nil {
		volume.NFS(f, v.NFS)
	}
	if f := one.Member("iscsi", v.ISCSI != nil); f != nil {
		volume.ISCSI(f, v.ISCSI)
		volume.InitiatorFits(at.At("name"), v.ISCSI, v.Name)
	}
	if f := one.Member("glusterfs", v.Glusterfs != nil); f != nil {
		volume.Glusterfs(f, v.Glusterfs.EndpointsName, v.Glusterfs.Path)
	}
	if f := one.Member("flocker", v.Flocker != nil); f != nil {
		volume.Flocker(f, v.Flocker)
	}
	if f := one.Member("persistentVolumeClaim", v.PersistentVolumeClaim != nil); f != nil {
		f.At("claimName").Require(v.PersistentVolumeClaim.ClaimName)
	}
	if f := one.Member("rbd", v.RBD != nil); f != nil {
		volume.RBD(f, v.RBD.CephMonitors, v.RBD.RBDImage)
	}
	if f := one.Member("cinder", v.Cinder != nil); f != nil {
		f.At("volumeID").Require(v.Cinder.VolumeID)
		needName(f.At("secretRef"), v.Cinder.SecretRef)
	}
	if one.Member("cephFS", v.CephFS != nil) != nil {
		at.At("cephfs.monitors").RequireIf(len(v.CephFS.Monitors) == 0, "")
	}
	if f := one.Member("quobyte", v.Quobyte != nil); f != nil {
		volume.Quobyte(f, v.Quobyte)
	}
	if one.Member("downwarAPI", v.DownwardAPI != nil) != nil { // as Kubernetes spells it in this one error
		f := at.At("downwardAPI")
		validateMode(f.At("defaultMode"), v.DownwardAPI.DefaultMode)
		validateID(f.At("defaultUser"), v.DownwardAPI.DefaultUser)
		validateDownwardFiles(f, v.DownwardAPI.Items)
	}
	if f := one.Member("fc", v.FC != nil); f != nil {
		volume.FC(f, v.FC)
	}
	if f := one.Member("flexVolume", v.FlexVolume != nil); f != nil {
		volume.Flex(f, v.FlexVolume.Driver, v.FlexVolume.Options)
	}
	if f := one.Member("configMap", v.ConfigMap != nil); f != nil {
		f.At("name").Require(v.ConfigMap.Name)
		validateMode(f.At("defaultMode"), v.ConfigMap.DefaultMode)
		validateID(f.At("defaultUser"), v.ConfigMap.DefaultUser)
		validateKeys(f, v.ConfigMap.Items)
	}
	c.validateLaterSources(&one, v)
	one.Done()
}

func (c *checker) validateLaterSources(one *check.Union, v *corev1.Volume) {
	if f := one.Member("azureFile", v.AzureFile != nil); f != nil {
		volume.AzureFile(f, v.AzureFile.SecretName, v.AzureFile.ShareName)
	}
	if f := one.Member("vsphereVolume", v.VsphereVolume != nil); f != nil {
		f.At("volumePath").Require(v.VsphereVolume.VolumePath)
	}
	if f := one.Member("photonPersistentDisk", v.PhotonPersistentDisk != nil); f != nil {
		f.At("pdID").Require(v.PhotonPersistentDisk.PdID)
	}
	if f := one.Member("portworxVolume", v.PortworxVolume != nil); f != nil {
		f.At("volumeID").Require(v.PortworxVolume.VolumeID)
	}
	if f := one.Member("azureDisk", v.AzureDisk != nil); f != nil {
		volume.AzureDisk(f, v.AzureDisk)
	}
	if f := one.Member("storageos", v.StorageOS != nil); f != nil {
		volume.StorageOS(f, v.StorageOS.VolumeName, v.StorageOS.VolumeNamespace)
		needName(f.At("secretRef"), v.StorageOS.SecretRef)
	}
	if f := one.Member("projected", v.Projected != nil); f != nil {
		c.validateProjected(f, v.Projected)
	}
	if f := one.Member("scaleIO", v.ScaleIO != nil); f != nil {
		volume.ScaleIO(f, v.ScaleIO.Gateway, v.ScaleIO.System, v.ScaleIO.VolumeName)
	}
	if f := one.Member("csi", v.CSI != nil); f != nil {
		f.At("driver").DriverName(v.CSI.Driver)
		if ref := v.CSI.NodePublishSecretRef; ref != nil && f.At("nodePublishSecretRef.name").Require(ref.Name) {
			f.At("name").Is(ref.Name, check.DNSSubdomain)
		}
	}
	if f := one.Member("ephemeral", v.Ephemeral != nil); f != nil {
		validateClaimTemplate(f.At("volumeClaimTemplate"), v.Ephemeral.VolumeClaimTemplate)
		if c.podName != "" && v.Name != "" {
			for _, problem := range check.DNSSubdomain(c.podName + "-" + v.Name) {
				one.Field.At("name").Invalid(v.Name, fmt.Sprintf("PVC name %q: %s", c.podName+"-"+v.Name, problem))
			}
		}
	}
	if f := one.Member("image", v.Image != nil); f != nil {
		f.At("reference").RequireIf(c.isPod && v.Image.Reference == "", "")
		check.RequireOneOf(f.At("pullPolicy"), v.Image.PullPolicy, corev1.PullAlways, corev1.PullIfNotPresent, corev1.PullNever)
	}
}

func needName(f *check.Field, ref *corev1.LocalObjectReference) {
	if ref != nil {
		f.At("name").Require(ref.Name)
	}
}

func validateClaimTemplate(f *check.Field, template *corev1.PersistentVolumeClaimTemplate) {
	if f.RequireIf(template == nil, "") {
		f.At("metadata").TemplateMetadata(&template.ObjectMeta)
		volume.ValidateClaim(f.At("spec"), &template.Spec)
	}
}
