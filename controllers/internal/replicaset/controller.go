// Package replicaset keeps the number of pods that each ReplicaSet and each
// ReplicationController asks for.
package replicaset

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/minicp-dev/minicp/controllers/internal/controllerref"
	"github.com/minicp-dev/minicp/controllers/internal/workload"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

var kind = appsv1.SchemeGroupVersion.WithKind("ReplicaSet")

// New returns the ReplicaSet controller.
func New(env component.Env) component.Runnable {
	sets := informer.CacheOf[*appsv1.ReplicaSet](env.Informers.Apps().V1().ReplicaSets())
	pods := informer.CacheOf[*corev1.Pod](env.Informers.Core().V1().Pods())
	children, siblings := controllerref.ChildrenIn(pods), controllerref.ChildrenIn(sets)
	backoff := workload.NewBackoff(env, kind, sets, nil)

	r := reconcile.NewRunner(env, reconcile.Options{}, func(now time.Time, key kube.Key) reconcile.Plan {
		rs := sets.Get(key.Namespace, key.Name)
		if rs == nil {
			return reconcile.Plan{}
		}
		s := fromReplicaSet(rs)
		if ref := metav1.GetControllerOfNoCopy(rs); ref != nil {
			s.relatedPods = func() (related []*corev1.Pod) {
				for _, sibling := range siblings.Of(&metav1.ObjectMeta{Namespace: rs.Namespace, UID: ref.UID}) {
					related = append(related, children.Of(sibling)...)
				}
				return related
			}
		}
		candidates := children.Candidates(rs)
		s.podLimit, s.delay = env.PodLimit.Max, backoff.Delays(now, rs)[""]
		return plan(now, s, candidates)
	})
	reconcile.For(r, sets)
	reconcile.Owns(r, pods, kind)
	reconcile.Adopts(r, pods, sets, func(rs *appsv1.ReplicaSet) labels.Selector { return kube.Selector(rs.Spec.Selector) })
	r.RetryWhenAdmissionChanges()
	return r
}

func fromReplicaSet(rs *appsv1.ReplicaSet) set {
	return set{
		owner: rs, kind: kind, selector: kube.Selector(rs.Spec.Selector), template: &rs.Spec.Template,
		replicas: *rs.Spec.Replicas, minReadySeconds: rs.Spec.MinReadySeconds,
		status: rs.Status, countsTerminating: true,
		withStatus: func(status appsv1.ReplicaSetStatus) kube.Object {
			next := *rs
			next.Status = status
			return &next
		},
	}
}
