// Package podrefs lists the Secrets, ConfigMaps and ResourceClaims that a pod refers to.
package podrefs

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Secrets returns the names of a pod's Secrets. It may repeat a name.
func Secrets(spec *corev1.PodSpec) (names []string) {
	add := func(ref *corev1.LocalObjectReference) {
		if ref != nil && ref.Name != "" {
			names = append(names, ref.Name)
		}
	}
	for _, ref := range spec.ImagePullSecrets {
		add(&ref)
	}
	for _, c := range containers(spec) {
		for _, from := range c.EnvFrom {
			if from.SecretRef != nil {
				add(&from.SecretRef.LocalObjectReference)
			}
		}
		for _, env := range c.Env {
			if env.ValueFrom != nil && env.ValueFrom.SecretKeyRef != nil {
				add(&env.ValueFrom.SecretKeyRef.LocalObjectReference)
			}
		}
	}
	for _, v := range spec.Volumes {
		add(volumeSecret(&v.VolumeSource))
		for _, source := range projections(v) {
			if source.Secret != nil {
				add(&source.Secret.LocalObjectReference)
			}
		}
	}
	return names
}

func volumeSecret(v *corev1.VolumeSource) *corev1.LocalObjectReference {
	switch {
	case v.Secret != nil:
		return &corev1.LocalObjectReference{Name: v.Secret.SecretName}
	case v.AzureFile != nil:
		return &corev1.LocalObjectReference{Name: v.AzureFile.SecretName}
	case v.CSI != nil:
		return v.CSI.NodePublishSecretRef
	case v.CephFS != nil:
		return v.CephFS.SecretRef
	case v.Cinder != nil:
		return v.Cinder.SecretRef
	case v.FlexVolume != nil:
		return v.FlexVolume.SecretRef
	case v.ISCSI != nil:
		return v.ISCSI.SecretRef
	case v.RBD != nil:
		return v.RBD.SecretRef
	case v.ScaleIO != nil:
		return v.ScaleIO.SecretRef
	case v.StorageOS != nil:
		return v.StorageOS.SecretRef
	}
	return nil
}

// ConfigMaps returns the names of a pod's ConfigMaps. It may repeat a name.
func ConfigMaps(spec *corev1.PodSpec) (names []string) {
	for _, c := range containers(spec) {
		for _, from := range c.EnvFrom {
			if from.ConfigMapRef != nil {
				names = append(names, from.ConfigMapRef.Name)
			}
		}
		for _, env := range c.Env {
			if env.ValueFrom != nil && env.ValueFrom.ConfigMapKeyRef != nil {
				names = append(names, env.ValueFrom.ConfigMapKeyRef.Name)
			}
		}
	}
	for _, v := range spec.Volumes {
		if v.ConfigMap != nil {
			names = append(names, v.ConfigMap.Name)
		}
		for _, source := range projections(v) {
			if source.ConfigMap != nil {
				names = append(names, source.ConfigMap.Name)
			}
		}
	}
	return names
}

// ResourceClaims returns the names of a pod's ResourceClaims, including those generated for it.
func ResourceClaims(pod *corev1.Pod) (names []string) {
	for _, claim := range pod.Spec.ResourceClaims {
		if claim.ResourceClaimName != nil {
			names = append(names, *claim.ResourceClaimName)
		}
	}
	for _, claim := range pod.Status.ResourceClaimStatuses {
		if claim.ResourceClaimName != nil {
			names = append(names, *claim.ResourceClaimName)
		}
	}
	if claim := pod.Status.ExtendedResourceClaimStatus; claim != nil {
		names = append(names, claim.ResourceClaimName)
	}
	return names
}

// Projections returns the sources of all of a pod's projected volumes.
func Projections(spec *corev1.PodSpec) (sources []corev1.VolumeProjection) {
	for _, v := range spec.Volumes {
		sources = append(sources, projections(v)...)
	}
	return sources
}

func projections(v corev1.Volume) []corev1.VolumeProjection {
	if v.Projected == nil {
		return nil
	}
	return v.Projected.Sources
}

func containers(spec *corev1.PodSpec) []corev1.Container {
	all := slices.Concat(spec.InitContainers, spec.Containers)
	for _, c := range spec.EphemeralContainers {
		all = append(all, corev1.Container(c.EphemeralContainerCommon))
	}
	return all
}
