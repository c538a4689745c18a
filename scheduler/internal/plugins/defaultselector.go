package plugins

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"

	"github.com/minicp-dev/minicp/internal/informer"
)

// DefaultSelector returns a function that gives the selector for the default spread constraints: that of the pod's
// Services and its controller, or nil if it has neither.
func DefaultSelector(factory informers.SharedInformerFactory) func(*corev1.Pod) *metav1.LabelSelector {
	replicaSets := informer.CacheOf[*appsv1.ReplicaSet](factory.Apps().V1().ReplicaSets())
	statefulSets := informer.CacheOf[*appsv1.StatefulSet](factory.Apps().V1().StatefulSets())
	replicators := informer.CacheOf[*corev1.ReplicationController](factory.Core().V1().ReplicationControllers())
	servicesBy := informer.CacheOf[*corev1.Service](factory.Core().V1().Services()).Index("first-selected-label", func(service *corev1.Service) []string {
		if len(service.Spec.Selector) == 0 {
			return nil
		}
		key := slices.Min(slices.Collect(maps.Keys(service.Spec.Selector)))
		return []string{service.Namespace + "/" + key + "=" + service.Spec.Selector[key]}
	})

	byOwner := func(pod *corev1.Pod) *metav1.LabelSelector {
		owner := metav1.GetControllerOfNoCopy(pod)
		switch {
		case owner == nil:
		case owner.APIVersion == "apps/v1" && owner.Kind == "ReplicaSet":
			if set := replicaSets.Get(pod.Namespace, owner.Name); set != nil {
				return set.Spec.Selector
			}
		case owner.APIVersion == "apps/v1" && owner.Kind == "StatefulSet":
			if set := statefulSets.Get(pod.Namespace, owner.Name); set != nil {
				return set.Spec.Selector
			}
		case owner.APIVersion == "v1" && owner.Kind == "ReplicationController":
			if set := replicators.Get(pod.Namespace, owner.Name); set != nil && len(set.Spec.Selector) > 0 {
				return &metav1.LabelSelector{MatchLabels: set.Spec.Selector}
			}
		}
		return nil
	}
	return func(pod *corev1.Pod) *metav1.LabelSelector {
		var served labels.Set
		for key, value := range pod.Labels {
			for _, service := range servicesBy(pod.Namespace + "/" + key + "=" + value) {
				if labels.ValidatedSetSelector(service.Spec.Selector).Matches(labels.Set(pod.Labels)) {
					served = labels.Merge(served, service.Spec.Selector)
				}
			}
		}
		switch owned := byOwner(pod); {
		case served == nil:
			return owned
		case owned == nil:
			return &metav1.LabelSelector{MatchLabels: served}
		default:
			return both(owned, &metav1.LabelSelector{MatchLabels: served})
		}
	}
}
