package claimstate

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/podstate"
)

// Keys returns NAMESPACE/NAME for each claim that a pod names. It suits an index.
func Keys(pod *corev1.Pod) []string {
	names := podstate.ClaimNames(pod)
	for i, name := range names {
		names[i] = pod.Namespace + "/" + name
	}
	return names
}

// Promised returns the NAMESPACE/NAME of the claim that a volume is set aside for. It suits an index.
func Promised(volume *corev1.PersistentVolume) []string {
	if ref := volume.Spec.ClaimRef; ref != nil {
		return []string{ref.Namespace + "/" + ref.Name}
	}
	return nil
}

// Consumers keeps the pods that use a claim and are yet to finish, in order of name.
func Consumers(pods []*corev1.Pod, claim *corev1.PersistentVolumeClaim) []*corev1.Pod {
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !podstate.Active(pod) || !podstate.UsesClaim(pod, claim) })
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	return pods
}
