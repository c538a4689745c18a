// Package replicaset keeps the number of pods that each ReplicaSet asks for.
package replicaset

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/minicp-dev/minicp/controllers/reconcile"
)

var kind = appsv1.SchemeGroupVersion.WithKind("ReplicaSet")

// New returns the ReplicaSet controller.
func New(env reconcile.Env) reconcile.Part {
	sets := reconcile.CacheOf[*appsv1.ReplicaSet](env.Informers.Apps().V1().ReplicaSets())
	pods := reconcile.CacheOf[*corev1.Pod](env.Informers.Core().V1().Pods())
	children := reconcile.ChildrenIn(pods)

	r := reconcile.NewRunner(env, reconcile.Options{}, func(now time.Time, key reconcile.Key) reconcile.Plan {
		rs := sets.Get(key.Namespace, key.Name)
		if rs == nil {
			return reconcile.Plan{}
		}
		return plan(now, rs, children.Candidates(rs))
	})
	reconcile.For(r, sets)
	reconcile.Owns(r, pods, kind)
	reconcile.Adopts(r, pods, sets, func(rs *appsv1.ReplicaSet) labels.Selector { return reconcile.Selector(rs.Spec.Selector) })
	r.RetryWhenAdmissionChanges()
	return r
}
