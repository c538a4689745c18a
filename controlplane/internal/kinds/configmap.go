package kinds

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/controlplane/internal/registry"
)

func configMaps() registry.Kind[*corev1.ConfigMap] {
	type T = *corev1.ConfigMap
	return registry.Kind[T]{
		GroupVersion: corev1.SchemeGroupVersion, Plural: "configmaps", ShortNames: []string{"cm"}, Namespaced: true,
		Columns: []registry.Column[T]{
			registry.Number("Data", func(cm T) int { return len(cm.Data) + len(cm.BinaryData) }),
			registry.Age[T](),
		},
	}
}
