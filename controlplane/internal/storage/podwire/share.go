package podwire

import (
	"maps"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ShareWithSibling makes a newly decoded pod use the memory of another's equal parts. The pods of
// one workload differ in little more than their names and that of their token's volume.
func ShareWithSibling(pod, sibling *corev1.Pod) {
	if pod.GenerateName != sibling.GenerateName {
		return
	}
	shareMetadata(&pod.ObjectMeta, &sibling.ObjectMeta)
	spec, other := &pod.Spec, &sibling.Spec
	share(&spec.Tolerations, &other.Tolerations)
	share(&spec.SecurityContext, &other.SecurityContext)
	share(&spec.NodeSelector, &other.NodeSelector)
	share(&spec.Affinity, &other.Affinity)
	share(&spec.TopologySpreadConstraints, &other.TopologySpreadConstraints)
	for i := range min(len(spec.Volumes), len(other.Volumes)) {
		share(&spec.Volumes[i].Projected, &other.Volumes[i].Projected)
	}
	shareContainers(spec.InitContainers, other.InitContainers)
	shareContainers(spec.Containers, other.Containers)
	shareResources(pod)
}

func share[T any](own, other *T) {
	if reflect.DeepEqual(own, other) {
		*own = *other
	}
}

func shareContainers(own, other []corev1.Container) {
	for i := range min(len(own), len(other)) {
		a, b := &own[i], &other[i]
		shareList(&a.Resources.Requests, b.Resources.Requests)
		shareList(&a.Resources.Limits, b.Resources.Limits)
		share(&a.Env, &b.Env)
		share(&a.Args, &b.Args)
		share(&a.Ports, &b.Ports)
		share(&a.LivenessProbe, &b.LivenessProbe)
		share(&a.ReadinessProbe, &b.ReadinessProbe)
	}
}

func shareMetadata(own, other *metav1.ObjectMeta) {
	if maps.Equal(own.Labels, other.Labels) {
		own.Labels = other.Labels
	}
	if maps.Equal(own.Annotations, other.Annotations) {
		own.Annotations = other.Annotations
	}
	share(&own.OwnerReferences, &other.OwnerReferences)
	for i, entry := range own.ManagedFields {
		for _, candidate := range other.ManagedFields {
			if entry.FieldsV1 != nil && candidate.FieldsV1 != nil && entry.FieldsV1.Equal(*candidate.FieldsV1) {
				own.ManagedFields[i].FieldsV1 = candidate.FieldsV1
			}
		}
	}
}

// shareResources makes a newly decoded status use the resource lists of the spec, which it repeats.
func shareResources(pod *corev1.Pod) {
	for i := range pod.Status.ContainerStatuses {
		status := &pod.Status.ContainerStatuses[i]
		for j := range pod.Spec.Containers {
			if container := &pod.Spec.Containers[j]; container.Name == status.Name {
				shareAllocation(&status.AllocatedResources, status.Resources, container.Resources)
			}
		}
	}
	if len(pod.Spec.Containers) > 0 {
		shareAllocation(&pod.Status.AllocatedResources, pod.Status.Resources, pod.Spec.Containers[0].Resources)
	}
}

func shareAllocation(allocated *corev1.ResourceList, actual *corev1.ResourceRequirements, desired corev1.ResourceRequirements) {
	shareList(allocated, desired.Requests)
	if actual != nil {
		shareList(&actual.Requests, desired.Requests)
		shareList(&actual.Limits, desired.Limits)
	}
}

func shareList(own *corev1.ResourceList, other corev1.ResourceList) {
	if maps.Equal(*own, other) {
		*own = other
	}
}
