package podspec

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/controlplane/internal/gated"
	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/podresources"
)

// Gated lists the gated fields of a pod's spec.
func Gated() []gated.Field {
	const owners = features.AtomicWriteVolumeUserFields
	return []gated.Field{
		gated.Fields[corev1.PodSpec](features.DynamicResourceAllocation, "resourceClaims"),
		gated.Fields[corev1.PodSpec](features.EvictionRequestAPI, "evictionResponders"),
		gated.Fields[corev1.PodSpec](features.GenericWorkload, "schedulingGroup"),
		gated.Fields[corev1.PodSpec](features.HostnameOverride, "hostnameOverride"),
		gated.Fields[corev1.PodSpec](features.PodLevelResources, "resources"),
		gated.Fields[corev1.PodSpec](features.UserNamespacesSupport, "hostUsers"),
		gated.Fields[corev1.PodSecurityContext](features.SELinuxChangePolicy, "seLinuxChangePolicy"),
		gated.Fields[corev1.PodSecurityContext](features.SupplementalGroupsPolicy, "supplementalGroupsPolicy"),
		gated.Fields[corev1.TopologySpreadConstraint](features.MatchLabelKeysInPodTopologySpread, "matchLabelKeys"),

		gated.Fields[corev1.Container](features.ContainerRestartRules, "restartPolicyRules"),
		gated.Fields[corev1.Container](features.InPlacePodVerticalScaling, "resizePolicy"),
		gated.Fields[corev1.EphemeralContainerCommon](features.ContainerRestartRules, "restartPolicyRules"),
		gated.Fields[corev1.EphemeralContainerCommon](features.InPlacePodVerticalScaling, "resizePolicy"),
		gated.Custom(features.ContainerRestartRules, "containers", hasOwnRestartPolicy, dropOwnRestartPolicies),
		gated.Custom(features.ContainerStopSignals, "lifecycle", hasStopSignal, dropStopSignal),
		gated.Custom(features.ProcMountType, "procMount",
			func(sc *corev1.SecurityContext) bool {
				return sc.ProcMount != nil && *sc.ProcMount != corev1.DefaultProcMount
			},
			func(sc *corev1.SecurityContext) { sc.ProcMount = new(corev1.DefaultProcMount) }),
		gated.Fields[corev1.ResourceRequirements](features.DynamicResourceAllocation, "claims"),
		gated.Fields[corev1.EnvVarSource](features.EnvFiles, "fileKeyRef"),
		gated.Fields[corev1.HTTPGetAction](features.H2CContainerProbe, "protocol"),
		gated.Fields[corev1.GRPCAction](features.GRPCContainerProbeTLS, "mode"),
		gated.Fields[corev1.VolumeMount](features.VolumeBindMountOptions, "bindMountOptions"),

		gated.Custom(features.ImageVolume, "volumes", hasImageVolume, dropImageVolumes),
		gated.Fields[corev1.EmptyDirVolumeSource](features.EmptyDirVolumeMode, "mode"),
		gated.Fields[corev1.VolumeProjection](features.ClusterTrustBundleProjection, "clusterTrustBundle"),
		gated.Fields[corev1.VolumeProjection](features.PodCertificateRequest, "podCertificate"),
		gated.Fields[corev1.SecretVolumeSource](owners, "defaultUser"),
		gated.Fields[corev1.ConfigMapVolumeSource](owners, "defaultUser"),
		gated.Fields[corev1.DownwardAPIVolumeSource](owners, "defaultUser"),
		gated.Fields[corev1.ProjectedVolumeSource](owners, "defaultUser"),
		gated.Fields[corev1.KeyToPath](owners, "user"),
		gated.Fields[corev1.DownwardAPIVolumeFile](owners, "user"),
		gated.Fields[corev1.ServiceAccountTokenProjection](owners, "user"),
		gated.Fields[corev1.ClusterTrustBundleProjection](owners, "user"),
		gated.Fields[corev1.PodCertificateProjection](owners, "user"),
	}
}

// withOwnRestartPolicy yields the containers that have a restart policy and are not sidecars.
func withOwnRestartPolicy(spec *corev1.PodSpec, yield func(*corev1.Container)) {
	i := 0
	for c := range Containers(spec) {
		if sidecar := i < len(spec.InitContainers) && podresources.IsSidecar(c); c.RestartPolicy != nil && !sidecar {
			yield(c)
		}
		i++
	}
}

func hasOwnRestartPolicy(spec *corev1.PodSpec) (found bool) {
	withOwnRestartPolicy(spec, func(*corev1.Container) { found = true })
	return found
}

func dropOwnRestartPolicies(spec *corev1.PodSpec) {
	withOwnRestartPolicy(spec, func(c *corev1.Container) { c.RestartPolicy = nil })
}

func hasStopSignal(c *corev1.Container) bool {
	return c.Lifecycle != nil && c.Lifecycle.StopSignal != nil
}

func dropStopSignal(c *corev1.Container) {
	if c.Lifecycle.StopSignal = nil; *c.Lifecycle == (corev1.Lifecycle{}) {
		c.Lifecycle = nil
	}
}

func isImageVolume(v corev1.Volume) bool { return v.Image != nil }

func hasImageVolume(spec *corev1.PodSpec) bool {
	return slices.ContainsFunc(spec.Volumes, isImageVolume)
}

// dropImageVolumes drops their mounts too.
func dropImageVolumes(spec *corev1.PodSpec) {
	for c := range Containers(spec) {
		c.VolumeMounts = slices.DeleteFunc(c.VolumeMounts, func(mount corev1.VolumeMount) bool {
			return slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name && isImageVolume(v) })
		})
	}
	spec.Volumes = slices.DeleteFunc(spec.Volumes, isImageVolume)
}
