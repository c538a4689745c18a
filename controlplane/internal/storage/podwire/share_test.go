package podwire

import (
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func TestSiblingsShareOnlyWhatIsEqual(t *testing.T) {
	newPod := func(limit string) *corev1.Pod {
		requests := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}
		pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name: "app", Env: []corev1.EnvVar{{Name: "A"}},
			Resources: corev1.ResourceRequirements{Requests: requests, Limits: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(limit)}},
		}}}}
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app", AllocatedResources: requests.DeepCopy()}}
		return pod
	}
	sibling, pod := newPod("2"), newPod("3")
	ShareWithSibling(pod, sibling)
	if !reflect.DeepEqual(pod, newPod("3")) || !reflect.DeepEqual(sibling, newPod("2")) {
		t.Errorf("sharing changed a pod: %v and %v", pod, sibling)
	}
	container := sibling.Spec.Containers[0]
	if &pod.Spec.Containers[0].Env[0] != &container.Env[0] ||
		reflect.ValueOf(pod.Status.ContainerStatuses[0].AllocatedResources).Pointer() != reflect.ValueOf(container.Resources.Requests).Pointer() {
		t.Error("the pods do not share their variables and requests")
	}
}
