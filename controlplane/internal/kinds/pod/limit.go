package pod

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	genericregistry "k8s.io/apiserver/pkg/registry/generic/registry"

	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/internal/informer"
)

// enforceLimit rejects new pods while the cluster has as many as it may.
func enforceLimit(host *registry.Host, store *registry.Store[*corev1.Pod]) {
	limit := host.PodLimit
	informer.CacheOf[*corev1.Pod](host.Informers.Core().V1().Pods()).OnChange(func(old, current *corev1.Pod) {
		if old == nil {
			limit.Added(current.UID)
		} else if current == nil {
			limit.Deleted()
		}
	})
	store.BeginCreate = func(_ context.Context, obj runtime.Object, _ *metav1.CreateOptions) (genericregistry.FinishFunc, error) {
		pod := obj.(*corev1.Pod)
		if err := limit.Reserve(pod.UID); err != nil {
			return nil, apierrors.NewForbidden(podsResource, pod.Name, err)
		}
		return func(context.Context, bool) { limit.Release(pod.UID) }, nil
	}
}
