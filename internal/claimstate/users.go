package claimstate

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/podstate"
)

// Keys is an index function that returns NAMESPACE/NAME for each claim that a pod names.
func Keys(pod *corev1.Pod) []string {
	names := podstate.ClaimNames(pod)
	for i, name := range names {
		names[i] = pod.Namespace + "/" + name
	}
	return names
}

// ClaimRefKey is an index function that returns the NAMESPACE/NAME of a volume's claimRef.
func ClaimRefKey(volume *corev1.PersistentVolume) []string {
	if ref := volume.Spec.ClaimRef; ref != nil {
		return []string{ref.Namespace + "/" + ref.Name}
	}
	return nil
}

// Consumers returns the active pods that use a claim, sorted by name.
func Consumers(pods []*corev1.Pod, claim *corev1.PersistentVolumeClaim) []*corev1.Pod {
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !podstate.Active(pod) || !podstate.UsesClaim(pod, claim) })
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	return pods
}

// VolumeNameKey is an index function that returns the name of a claim's volume.
func VolumeNameKey(claim *corev1.PersistentVolumeClaim) []string {
	return []string{claim.Spec.VolumeName}
}
