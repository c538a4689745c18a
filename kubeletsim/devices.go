package kubeletsim

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/minicp-dev/minicp/internal/devicestate"
	"github.com/minicp-dev/minicp/internal/informer"
)

func (f *Fleet) watchDeviceClaims() {
	f.deviceClaims = informer.CacheOf[*resourcev1.ResourceClaim](f.env.Informers.Resource().V1().ResourceClaims())
	wakeOnChange(f, f.deviceClaims)
}

func (v clusterView) DeviceProblem(pod *corev1.Pod) error {
	if !v.config.DeviceClaims {
		return nil
	}
	for i := range pod.Spec.ResourceClaims {
		name, generated, err := resourceclaim.Name(pod, &pod.Spec.ResourceClaims[i])
		if err != nil {
			return err
		}
		if name == nil {
			continue
		}
		claim := v.deviceClaims.Get(pod.Namespace, *name)
		switch {
		case claim == nil:
			return fmt.Errorf("fetch ResourceClaim %s: %w", *name, apierrors.NewNotFound(resourcev1.Resource("resourceclaims"), *name))
		case generated && !metav1.IsControlledBy(claim, pod):
			return resourceclaim.IsForPod(pod, claim, false)
		case !devicestate.ReservedFor(claim, pod):
			return fmt.Errorf("pod %s (%s) is not allowed to use ResourceClaim %s (%s)", pod.Name, pod.UID, claim.Name, claim.UID)
		}
	}
	return nil
}
