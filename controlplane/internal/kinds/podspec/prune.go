package podspec

import (
	corev1 "k8s.io/api/core/v1"
)

// Prune drops the fields whose feature gates are off by default.
func Prune(spec *corev1.PodSpec) {
	spec.SchedulingGroup = nil    // GenericWorkload
	spec.EvictionResponders = nil // EvictionRequestAPI
	for c := range Containers(spec) {
		for i := range c.VolumeMounts {
			c.VolumeMounts[i].BindMountOptions = nil // VolumeBindMountOptions
		}
		for _, probe := range [...]*corev1.Probe{c.LivenessProbe, c.ReadinessProbe, c.StartupProbe} {
			if probe != nil {
				pruneHTTPGet(probe.HTTPGet)
				if probe.GRPC != nil {
					probe.GRPC.Mode = nil // GRPCContainerProbeTLS
				}
			}
		}
		if c.Lifecycle != nil {
			pruneLifecycle(c)
		}
	}
	for i := range spec.Volumes {
		pruneVolume(&spec.Volumes[i].VolumeSource)
	}
}

func pruneLifecycle(c *corev1.Container) {
	if c.Lifecycle.StopSignal != nil { // ContainerStopSignals
		c.Lifecycle.StopSignal = nil
		if *c.Lifecycle == (corev1.Lifecycle{}) {
			c.Lifecycle = nil
			return
		}
	}
	for _, hook := range [...]*corev1.LifecycleHandler{c.Lifecycle.PostStart, c.Lifecycle.PreStop} {
		if hook != nil {
			pruneHTTPGet(hook.HTTPGet)
		}
	}
}

func pruneHTTPGet(get *corev1.HTTPGetAction) {
	if get != nil {
		get.Protocol = nil // H2CContainerProbe
	}
}

// pruneVolume drops what EmptyDirVolumeMode and AtomicWriteVolumeUserFields add.
func pruneVolume(v *corev1.VolumeSource) {
	if v.EmptyDir != nil {
		v.EmptyDir.Mode = nil
	}
	if v.Secret != nil {
		v.Secret.DefaultUser = nil
		pruneKeys(v.Secret.Items)
	}
	if v.ConfigMap != nil {
		v.ConfigMap.DefaultUser = nil
		pruneKeys(v.ConfigMap.Items)
	}
	if v.DownwardAPI != nil {
		v.DownwardAPI.DefaultUser = nil
		pruneFiles(v.DownwardAPI.Items)
	}
	if v.Projected == nil {
		return
	}
	v.Projected.DefaultUser = nil
	for _, source := range v.Projected.Sources {
		if source.Secret != nil {
			pruneKeys(source.Secret.Items)
		}
		if source.ConfigMap != nil {
			pruneKeys(source.ConfigMap.Items)
		}
		if source.DownwardAPI != nil {
			pruneFiles(source.DownwardAPI.Items)
		}
		if source.ServiceAccountToken != nil {
			source.ServiceAccountToken.User = nil
		}
		if source.ClusterTrustBundle != nil {
			source.ClusterTrustBundle.User = nil
		}
		if source.PodCertificate != nil {
			source.PodCertificate.User = nil
		}
	}
}

func pruneKeys(items []corev1.KeyToPath) {
	for i := range items {
		items[i].User = nil
	}
}

func pruneFiles(items []corev1.DownwardAPIVolumeFile) {
	for i := range items {
		items[i].User = nil
	}
}
