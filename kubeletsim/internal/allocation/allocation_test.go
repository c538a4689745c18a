package allocation

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func cpus(amount string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount), corev1.ResourcePods: resource.MustParse("110")}
}

func podWith(name, cpu string) *corev1.Pod {
	requests := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)},
		Spec:       corev1.PodSpec{NodeName: "node", Containers: []corev1.Container{{Name: "app", Resources: corev1.ResourceRequirements{Requests: requests}}}},
		Status:     corev1.PodStatus{QOSClass: corev1.PodQOSBurstable},
	}
}

func TestOnlyOneOfTwoPodsGetsTheLastCPUs(t *testing.T) {
	var manager Manager
	node, a, b := &corev1.Node{Status: corev1.NodeStatus{Allocatable: cpus("4")}}, podWith("a", "3"), podWith("b", "3")
	// A step that is retried reserves again.
	for range 2 {
		if !manager.Reserve(a, Desired(a), node) || manager.Reserve(b, Desired(b), node) {
			t.Fatal("the first pod should fit, and the second should not")
		}
	}
	manager.Release(a)
	if !manager.Reserve(b, Desired(b), node) {
		t.Error("the second pod does not fit after the first has gone")
	}
}

func TestADeferredResizeHoldsTheOldAmount(t *testing.T) {
	pod, old := podWith("a", "20"), corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodResizePending, Status: corev1.ConditionTrue, Reason: corev1.PodReasonDeferred}}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app", AllocatedResources: old, Resources: &corev1.ResourceRequirements{Requests: old}}}
	if held := Held(pod).Amount(corev1.ResourceCPU); held != 1000 {
		t.Errorf("the pod holds %dm, want 1000m", held)
	}
}

func TestVictimsSpareGuaranteedAndSmallPods(t *testing.T) {
	admitted, critical := []*corev1.Pod{podWith("small", "1"), podWith("large", "3"), podWith("guaranteed", "2")}, podWith("critical", "2")
	admitted[2].Status.QOSClass, critical.Spec.Priority = corev1.PodQOSGuaranteed, new(int32(criticalPriority))
	var used Allocation
	for _, pod := range admitted {
		used = used.Plus(Held(pod))
	}
	if victims := Victims(critical, &corev1.Node{Status: corev1.NodeStatus{Allocatable: cpus("6")}}, used, admitted); len(victims) != 1 || victims[0].Name != "large" {
		t.Errorf("the victims are %v, want the large pod", victims)
	}
}
