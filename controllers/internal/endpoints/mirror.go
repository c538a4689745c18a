package endpoints

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

const mirrorManager = "endpointslicemirroring-controller.k8s.io"

// NewMirror returns the controller that gives slices to a Service without a
// selector, from the Endpoints of its name.
func NewMirror(env component.Env) component.Runnable {
	services := informer.CacheOf[*corev1.Service](env.Informers.Core().V1().Services())
	published := informer.CacheOf[*corev1.Endpoints](env.Informers.Core().V1().Endpoints())
	var slicesOf func(kube.Key) []*discoveryv1.EndpointSlice
	r := reconcile.NewRunner(env, reconcile.Options{}, func(_ time.Time, key kube.Key) reconcile.Plan {
		return planMirror(services.Get(key.Namespace, key.Name), published.Get(key.Namespace, key.Name), slicesOf(key))
	})
	slicesOf = watchSlices(env, r, mirrorManager)
	reconcile.For(r, services)
	reconcile.For(r, published)
	return r
}

func planMirror(service *corev1.Service, source *corev1.Endpoints, have []*discoveryv1.EndpointSlice) (p reconcile.Plan) {
	if service == nil || len(service.Spec.Selector) > 0 || source == nil || source.DeletionTimestamp != nil || source.Labels[discoveryv1.LabelSkipMirror] == "true" {
		p.Add(layout{}.pack(nil, have)...)
		return p
	}
	var want groups
	for _, subset := range source.Subsets {
		for i, addresses := range [][]corev1.EndpointAddress{subset.Addresses, subset.NotReadyAddresses} {
			for _, a := range addresses {
				want.add(familyOf(a.IP), subset.Ports, discoveryv1.Endpoint{
					Addresses: []string{a.IP}, Conditions: discoveryv1.EndpointConditions{Ready: new(i == 0)},
					Hostname: optional(a.Hostname), NodeName: a.NodeName, TargetRef: a.TargetRef,
				})
			}
		}
	}
	annotations := withTriggerTime(source.Annotations, time.Time{})
	delete(annotations, corev1.LastAppliedConfigAnnotation)
	p.Add(layout{size: maxAddresses, meta: metav1.ObjectMeta{
		Namespace: source.Namespace, GenerateName: source.Name + "-", Annotations: annotations,
		Labels:          labels.Merge(source.Labels, labels.Set{discoveryv1.LabelServiceName: source.Name, discoveryv1.LabelManagedBy: mirrorManager}),
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(source, corev1.SchemeGroupVersion.WithKind("Endpoints"))},
	}}.pack(want, have)...)
	return p
}
