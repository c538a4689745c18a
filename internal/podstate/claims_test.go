package podstate

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func TestPodsWhoseClaimNamesCollideNeverShare(t *testing.T) {
	podWith := func(name, volume string) *corev1.Pod {
		return &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, UID: types.UID(name)},
			Spec: corev1.PodSpec{Volumes: []corev1.Volume{
				{Name: volume, VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}}},
			}},
		}
	}
	owner, other := podWith("a-b", "c"), podWith("a", "b-c")
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{
		Namespace: "default", Name: "a-b-c",
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, corev1.SchemeGroupVersion.WithKind("Pod"))},
	}}
	get := func(string, string) *corev1.PersistentVolumeClaim { return claim }

	if got, err := Claim(owner, &owner.Spec.Volumes[0], get); got != claim || err != nil || !UsesClaim(owner, claim) {
		t.Errorf("the owner got %v, %v", got, err)
	}
	var problem *ClaimError
	if got, err := Claim(other, &other.Spec.Volumes[0], get); got != nil || !errors.As(err, &problem) || problem.Foreign == nil || UsesClaim(other, claim) {
		t.Errorf("the other pod got %v, %v", got, err)
	}
	claim = nil
	if _, err := Claim(other, &other.Spec.Volumes[0], get); !errors.As(err, &problem) || problem.Foreign != nil || problem.Name != "a-b-c" {
		t.Errorf("a missing claim gave %v", err)
	}
}
