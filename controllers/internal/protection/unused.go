package protection

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/internal/claimstate"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

// trackUnused maintains the Unused condition of Bound claims.
func trackUnused(env component.Env, claims informer.Cache[*corev1.PersistentVolumeClaim], pods informer.Cache[*corev1.Pod]) component.Runnable {
	podsOf := pods.Index("claimstate.Keys", claimstate.Keys)
	r := reconcile.NewRunner(env, reconcile.Options{}, func(now time.Time, key kube.Key) reconcile.Plan {
		return planUnused(now, claims.Get(key.Namespace, key.Name), podsOf(key.String()))
	})
	claims.OnChange(func(_, claim *corev1.PersistentVolumeClaim) {
		if claim != nil && claim.Status.Phase == corev1.ClaimBound {
			r.Add(kube.KeyOf(claim))
		}
	})
	pods.OnChange(func(old, current *corev1.Pod) {
		if old != nil && current != nil && podstate.Finished(old) == podstate.Finished(current) {
			return
		}
		pod := informer.Latest(old, current)
		for _, name := range podstate.ClaimNames(pod) {
			r.Add(kube.Key{Namespace: pod.Namespace, Name: name})
		}
	})
	return r
}

func planUnused(now time.Time, claim *corev1.PersistentVolumeClaim, pods []*corev1.Pod) (p reconcile.Plan) {
	if claim == nil || claim.Status.Phase != corev1.ClaimBound || claim.DeletionTimestamp != nil {
		return p
	}
	condition := corev1.PersistentVolumeClaimCondition{
		Type: corev1.PersistentVolumeClaimUnused, LastTransitionTime: metav1.NewTime(now),
		Status: corev1.ConditionTrue, Reason: "NoPodsUsingPVC", Message: "No pods are currently referencing this PVC",
	}
	if slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return !podstate.Finished(pod) && podstate.UsesClaim(pod, claim) }) {
		condition.Status, condition.Reason, condition.Message = corev1.ConditionFalse, "PodUsingPVC", "A pod is currently referencing this PVC"
	}
	if current := claimstate.Condition(claim, condition.Type); current == nil || current.Status != condition.Status {
		next := *claim
		next.Status.Conditions = append(claimstate.WithoutCondition(claim, condition.Type), condition)
		p.Add(reconcile.UpdateStatus(&next))
	}
	return p
}
