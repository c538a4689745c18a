package kinds

import (
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/controlplane/internal/registry"
)

func replicaSets() registry.Kind[*appsv1.ReplicaSet] {
	type T = *appsv1.ReplicaSet
	spec := registry.At(func(rs T) *appsv1.ReplicaSetSpec { return &rs.Spec })
	return registry.Kind[T]{
		GroupVersion: appsv1.SchemeGroupVersion, Plural: "replicasets", ShortNames: []string{"rs"},
		Categories: []string{"all"}, Namespaced: true,
		Default: func(rs T) {
			if rs.Spec.Replicas == nil {
				rs.Spec.Replicas = new(int32(1))
			}
		},
		Spec: spec, NewGeneration: spec.Changed,
		Status: &registry.Status[T]{At: registry.At(func(rs T) *appsv1.ReplicaSetStatus { return &rs.Status })},
		Scale: &registry.Scale[T]{
			Replicas: func(rs T) **int32 { return &rs.Spec.Replicas },
			Status: func(rs T) autoscalingv1.ScaleStatus {
				return autoscalingv1.ScaleStatus{Replicas: rs.Status.Replicas, Selector: metav1.FormatLabelSelector(rs.Spec.Selector)}
			},
		},
		Columns: []registry.Column[T]{
			registry.Number("Desired", func(rs T) int32 { return *rs.Spec.Replicas }),
			registry.Number("Current", func(rs T) int32 { return rs.Status.Replicas }),
			registry.Number("Ready", func(rs T) int32 { return rs.Status.ReadyReplicas }),
			registry.Age[T](),
		},
	}
}
