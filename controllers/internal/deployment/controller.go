// Package deployment rolls each Deployment's template out through ReplicaSets.
package deployment

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/minicp-dev/minicp/controllers/internal/controllerref"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

var kind = appsv1.SchemeGroupVersion.WithKind("Deployment")

// New returns the Deployment controller. manualStatus says that the ReplicaSet controller is off.
func New(env component.Env, manualStatus bool) component.Runnable {
	deployments := informer.CacheOf[*appsv1.Deployment](env.Informers.Apps().V1().Deployments())
	sets := informer.CacheOf[*appsv1.ReplicaSet](env.Informers.Apps().V1().ReplicaSets())
	pods := informer.CacheOf[*corev1.Pod](env.Informers.Core().V1().Pods())
	children, grandchildren := controllerref.ChildrenIn(sets), controllerref.ChildrenIn(pods)

	r := reconcile.NewRunner(env, reconcile.Options{}, func(now time.Time, key kube.Key) reconcile.Plan {
		d := deployments.Get(key.Namespace, key.Name)
		if d == nil {
			return reconcile.Plan{}
		}
		return plan(now, d, inputs{
			manualStatus: manualStatus,
			candidates:   children.Candidates(d),
			nameTaken:    func(name string) bool { return sets.Get(d.Namespace, name) != nil },
			hasLivePods: func(rs *appsv1.ReplicaSet) bool {
				return slices.ContainsFunc(grandchildren.Of(rs), func(pod *corev1.Pod) bool { return !podstate.Finished(pod) })
			},
		})
	})
	reconcile.For(r, deployments)
	reconcile.Owns(r, sets, kind)
	reconcile.Adopts(r, sets, deployments, func(d *appsv1.Deployment) labels.Selector { return kube.Selector(d.Spec.Selector) })
	// Recreate waits for the last old pod to end.
	pods.OnChange(func(old, current *corev1.Pod) {
		if old == nil || (current != nil && !podstate.Finished(current)) {
			return
		}
		ref := metav1.GetControllerOfNoCopy(old)
		if ref == nil || ref.Kind != "ReplicaSet" {
			return
		}
		if rs := sets.Get(old.Namespace, ref.Name); rs != nil && size(rs) == 0 && rs.Status.Replicas == 0 {
			ref = metav1.GetControllerOfNoCopy(rs)
			if ref != nil && ref.Kind == kind.Kind {
				r.Add(kube.Key{Namespace: rs.Namespace, Name: ref.Name})
			}
		}
	})
	r.RetryWhenAdmissionChanges()
	return r
}
