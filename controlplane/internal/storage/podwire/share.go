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
	same(&spec.RestartPolicy, other.RestartPolicy)
	same(&spec.DNSPolicy, other.DNSPolicy)
	same(&spec.SchedulerName, other.SchedulerName)
	same(&spec.ServiceAccountName, other.ServiceAccountName)
	same(&spec.DeprecatedServiceAccount, other.ServiceAccountName)
	share(&spec.PreemptionPolicy, &other.PreemptionPolicy)
	share(&spec.TerminationGracePeriodSeconds, &other.TerminationGracePeriodSeconds)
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

// same is share for a string. Each string that is not shared is an object for the garbage collector to mark.
func same[T ~string](own *T, other T) {
	if *own == other {
		*own = other
	}
}

func shareContainers(own, other []corev1.Container) {
	for i := range min(len(own), len(other)) {
		a, b := &own[i], &other[i]
		same(&a.Name, b.Name)
		same(&a.Image, b.Image)
		same(&a.ImagePullPolicy, b.ImagePullPolicy)
		same(&a.TerminationMessagePath, b.TerminationMessagePath)
		same(&a.TerminationMessagePolicy, b.TerminationMessagePolicy)
		for j := range min(len(a.VolumeMounts), len(b.VolumeMounts)) {
			same(&a.VolumeMounts[j].MountPath, b.VolumeMounts[j].MountPath)
		}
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
	same(&own.Namespace, other.Namespace)
	same(&own.GenerateName, other.GenerateName)
	if maps.Equal(own.Labels, other.Labels) {
		own.Labels = other.Labels
	}
	if maps.Equal(own.Annotations, other.Annotations) {
		own.Annotations = other.Annotations
	}
	share(&own.OwnerReferences, &other.OwnerReferences)
	shareManagedFields(own, other)
}

func shareManagedFields(own, other *metav1.ObjectMeta) {
	for i := range own.ManagedFields {
		entry := &own.ManagedFields[i]
		for _, candidate := range other.ManagedFields {
			same(&entry.Manager, candidate.Manager)
			same(&entry.Operation, candidate.Operation)
			same(&entry.APIVersion, candidate.APIVersion)
			same(&entry.FieldsType, candidate.FieldsType)
			same(&entry.Subresource, candidate.Subresource)
			if entry.FieldsV1 != nil && candidate.FieldsV1 != nil && entry.FieldsV1.Equal(*candidate.FieldsV1) {
				entry.FieldsV1 = candidate.FieldsV1
			}
		}
	}
}

// shareStatus makes a newly decoded status use the strings of another pod's.
func shareStatus(own, other *corev1.PodStatus) {
	same(&own.Phase, other.Phase)
	same(&own.QOSClass, other.QOSClass)
	for i := range min(len(own.Conditions), len(other.Conditions)) {
		same(&own.Conditions[i].Type, other.Conditions[i].Type)
		same(&own.Conditions[i].Status, other.Conditions[i].Status)
	}
	for i := range min(len(own.ContainerStatuses), len(other.ContainerStatuses)) {
		a, b := &own.ContainerStatuses[i], &other.ContainerStatuses[i]
		same(&a.Name, b.Name)
		same(&a.Image, b.Image)
		same(&a.ImageID, b.ImageID)
		share(&a.User, &b.User)
		share(&a.Resources, &b.Resources)
		for j := range min(len(a.VolumeMounts), len(b.VolumeMounts)) {
			same(&a.VolumeMounts[j].MountPath, b.VolumeMounts[j].MountPath)
			share(&a.VolumeMounts[j].RecursiveReadOnly, &b.VolumeMounts[j].RecursiveReadOnly)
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
