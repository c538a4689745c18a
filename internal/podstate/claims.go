package podstate

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/ephemeral"
)

// ClaimName returns the name of the PersistentVolumeClaim behind a persistentVolumeClaim or ephemeral volume, and ""
// for any other volume. Use it for indexes. To learn whether the pod may use the claim of that name, call Claim.
func ClaimName(pod *corev1.Pod, volume *corev1.Volume) string {
	switch {
	case volume.PersistentVolumeClaim != nil:
		return volume.PersistentVolumeClaim.ClaimName
	case volume.Ephemeral != nil:
		return ephemeral.VolumeClaimName(pod, volume)
	}
	return ""
}

// ClaimNames returns the ClaimName of each volume that has one.
func ClaimNames(pod *corev1.Pod) (names []string) {
	for i := range pod.Spec.Volumes {
		if name := ClaimName(pod, &pod.Spec.Volumes[i]); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// ClaimError says why a volume has no claim that its pod may use.
type ClaimError struct {
	Name      string
	Ephemeral bool
	// Foreign is the error if the claim exists but the pod does not own it. If it is nil, the claim is missing.
	Foreign error
}

func (e *ClaimError) Error() string {
	switch {
	case e.Foreign != nil:
		return e.Foreign.Error()
	case e.Ephemeral:
		return fmt.Sprintf("waiting for ephemeral volume controller to create the persistentvolumeclaim %q", e.Name)
	}
	return fmt.Sprintf("persistentvolumeclaim %q not found", e.Name)
}

// Claim returns the claim behind a pod's volume. It returns a *ClaimError if the claim is missing, or if the volume is
// ephemeral and the pod does not own the claim. For a volume that has no claim, both results are nil. get must return
// nil for an unknown claim, as informer.Cache.Get does.
func Claim(pod *corev1.Pod, volume *corev1.Volume, get func(namespace, name string) *corev1.PersistentVolumeClaim) (*corev1.PersistentVolumeClaim, error) {
	name := ClaimName(pod, volume)
	if name == "" {
		return nil, nil
	}
	claim := get(pod.Namespace, name)
	if claim == nil {
		return nil, &ClaimError{Name: name, Ephemeral: volume.Ephemeral != nil}
	}
	if volume.Ephemeral != nil {
		if err := ephemeral.VolumeIsForPod(pod, claim); err != nil {
			return nil, &ClaimError{Name: name, Ephemeral: true, Foreign: err}
		}
	}
	return claim, nil
}

// UsesClaim reports whether Claim gives this claim for any of the pod's volumes.
func UsesClaim(pod *corev1.Pod, claim *corev1.PersistentVolumeClaim) bool {
	only := func(namespace, name string) *corev1.PersistentVolumeClaim {
		if namespace == claim.Namespace && name == claim.Name {
			return claim
		}
		return nil
	}
	for i := range pod.Spec.Volumes {
		if found, _ := Claim(pod, &pod.Spec.Volumes[i], only); found != nil {
			return true
		}
	}
	return false
}
