package replicaset

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/minicp-dev/minicp/controllers/podstate"
	"github.com/minicp-dev/minicp/controllers/reconcile"
)

// burst bounds the pods made or deleted by one plan, so that status keeps moving
// and a change of mind is heard.
const burst = 1000

func plan(now time.Time, rs *appsv1.ReplicaSet, candidates []*corev1.Pod) (p reconcile.Plan) {
	pods, claims := reconcile.Claim(rs, kind, reconcile.Matching[*corev1.Pod](reconcile.Selector(rs.Spec.Selector)), candidates)
	if len(claims) > 0 {
		p.Add(claims...)
		return p
	}
	active := slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !podstate.Active(pod) })

	switch missing := int(*rs.Spec.Replicas) - len(active); {
	case rs.DeletionTimestamp != nil:
	case missing > 0:
		create := reconcile.Create(podstate.FromTemplate(&rs.Spec.Template, rs, kind)).
			Reported(func(pod reconcile.Object, err error) reconcile.Event {
				if err != nil {
					return reconcile.Warning(rs, "FailedCreate", "Error creating: %v", err)
				}
				return reconcile.Normal(rs, "SuccessfulCreate", "Created pod: %s", pod.GetName())
			})
		p.Add(slices.Repeat([]reconcile.Write{create}, min(missing, burst))...)
	case missing < 0:
		for _, pod := range active[:min(-missing, burst)] {
			p.Add(reconcile.Delete(pod))
		}
	}

	next := *rs
	next.Status = appsv1.ReplicaSetStatus{ObservedGeneration: rs.Generation, Replicas: int32(len(active))}
	for _, pod := range active {
		if podstate.Ready(pod) {
			next.Status.ReadyReplicas++
		}
		if podstate.Available(now, pod, rs.Spec.MinReadySeconds) {
			next.Status.AvailableReplicas++
		} else {
			p.WakeAt(podstate.AvailableAt(pod, rs.Spec.MinReadySeconds))
		}
	}
	if !equality.Semantic.DeepEqual(next.Status, rs.Status) {
		p.Then(reconcile.UpdateStatus(&next))
	}
	return p
}
