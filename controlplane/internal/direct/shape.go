package direct

import (
	"bytes"
	"encoding/binary"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/controllers/podstate"
)

// shape spells out all that the outcome of a status update for managedFields depends on:
// the owners, and for each field whether it was set, is set, and has changed.
type shape []byte

func shapeOf(owners []metav1.ManagedFieldsEntry, old, next *corev1.PodStatus, manager string) shape {
	s := make(shape, 0, 4096)
	s.text(manager)
	s.count(len(owners))
	for _, entry := range owners {
		s.text(entry.Manager, string(entry.Operation), entry.APIVersion, entry.Subresource, entry.FieldsType, entry.FieldsV1.GetRawString())
	}
	scalar(&s, old.ObservedGeneration, next.ObservedGeneration)
	scalar(&s, old.Phase, next.Phase)
	scalar(&s, old.Message, next.Message)
	scalar(&s, old.Reason, next.Reason)
	scalar(&s, old.NominatedNodeName, next.NominatedNodeName)
	scalar(&s, old.HostIP, next.HostIP)
	scalar(&s, old.PodIP, next.PodIP)
	s.count(len(old.PodIPs), len(next.PodIPs))
	s.field(old.StartTime != nil, next.StartTime != nil, true)
	s.time(old.StartTime, next.StartTime)
	// These lists are owned whole.
	s.field(len(old.HostIPs) > 0, len(next.HostIPs) > 0, slices.Equal(old.HostIPs, next.HostIPs))
	s.containers(old.InitContainerStatuses, next.InitContainerStatuses)
	s.containers(old.ContainerStatuses, next.ContainerStatuses)
	s.containers(old.EphemeralContainerStatuses, next.EphemeralContainerStatuses)
	s.conditions(old, next)
	s.conditions(next, old)
	return s
}

// onlyShapedFieldsDiffer tells whether a shape covers all that differs, apart from the spec.
func onlyShapedFieldsDiffer(old, pod *corev1.Pod) bool {
	return distinct(old.Status.Conditions) && distinct(pod.Status.Conditions) &&
		reflect.DeepEqual(unshapedMeta(old.ObjectMeta), unshapedMeta(pod.ObjectMeta)) &&
		reflect.DeepEqual(unshapedStatus(old.Status), unshapedStatus(pod.Status))
}

func unshapedMeta(meta metav1.ObjectMeta) *metav1.ObjectMeta {
	meta.ManagedFields, meta.ResourceVersion = nil, ""
	return &meta
}

func unshapedStatus(s corev1.PodStatus) *corev1.PodStatus {
	s.ObservedGeneration, s.Phase, s.Message, s.Reason, s.NominatedNodeName, s.HostIP, s.PodIP = 0, "", "", "", "", "", ""
	s.PodIPs, s.StartTime, s.HostIPs, s.Conditions = nil, nil, nil, nil
	s.InitContainerStatuses, s.ContainerStatuses, s.EphemeralContainerStatuses = nil, nil, nil
	return &s
}

func distinct(conditions []corev1.PodCondition) bool {
	for i := range conditions {
		for j := range i {
			if conditions[i].Type == conditions[j].Type {
				return false
			}
		}
	}
	return true
}

func (s *shape) count(counts ...int) {
	for _, n := range counts {
		*s = binary.AppendVarint(*s, int64(n))
	}
}

func (s *shape) text(texts ...string) {
	for _, text := range texts {
		s.count(len(text))
		*s = append(*s, text...)
	}
}

func (s *shape) field(was, is, same bool) {
	for _, fact := range []bool{was, is, same} {
		if fact {
			*s = append(*s, 1)
		} else {
			*s = append(*s, 0)
		}
	}
}

func scalar[T comparable](s *shape, old, next T) {
	var unset T
	s.field(old != unset, next != unset, old == next)
}

// time compares whole seconds, as no more is stored.
func (s *shape) time(old, next *metav1.Time) {
	s.field(!old.IsZero(), !next.IsZero(), seconds(old) == seconds(next))
}

func (s *shape) containers(old, next []corev1.ContainerStatus) {
	s.field(len(old) > 0, len(next) > 0, slices.EqualFunc(old, next, func(a, b corev1.ContainerStatus) bool {
		if a.Ready != b.Ready {
			return false
		}
		// Generated code for these types has no way to fail.
		before, _ := a.Marshal()
		after, _ := b.Marshal()
		return bytes.Equal(before, after)
	}))
}

// conditions describes each of one status's conditions beside its like in the other.
func (s *shape) conditions(status, other *corev1.PodStatus) {
	s.count(len(status.Conditions))
	for i := range status.Conditions {
		a := &status.Conditions[i]
		b := podstate.Condition(other, a.Type)
		s.text(string(a.Type))
		s.field(true, b != nil, true)
		if b == nil {
			b = &corev1.PodCondition{}
		}
		scalar(s, a.ObservedGeneration, b.ObservedGeneration)
		scalar(s, a.Status, b.Status)
		scalar(s, a.Reason, b.Reason)
		scalar(s, a.Message, b.Message)
		s.time(&a.LastProbeTime, &b.LastProbeTime)
		s.time(&a.LastTransitionTime, &b.LastTransitionTime)
	}
}
