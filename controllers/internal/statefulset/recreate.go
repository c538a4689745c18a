package statefulset

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/controllers/internal/workload"
	"github.com/minicp-dev/minicp/internal/features"
)

const recreateInProgress = "RecreateInProgress"

func (x *ordinalIndex) recreates() bool {
	return x.set.Spec.UpdateStrategy.Type == appsv1.RecreateStatefulSetStrategyType && features.Enabled(features.StatefulSetRecreateStrategy)
}

// clearOld is the Recreate strategy's first phase. Under either policy, all old pods go at once, and none is created meanwhile.
func (x *ordinalIndex) clearOld() (remove, create []int) {
	return x.highest(mustRecreate, workload.Burst), nil
}

// withRecreateProgress returns the conditions for a new status. A set that was never updated has no Progressing condition.
func (x *ordinalIndex) withRecreateProgress(status appsv1.StatefulSetStatus) []appsv1.StatefulSetCondition {
	isProgress := func(c appsv1.StatefulSetCondition) bool { return c.Type == appsv1.StatefulSetProgressing }
	var old appsv1.StatefulSetCondition
	if i := slices.IndexFunc(status.Conditions, isProgress); i >= 0 {
		old = status.Conditions[i]
	}
	next := appsv1.StatefulSetCondition{
		Type: appsv1.StatefulSetProgressing, Status: corev1.ConditionTrue, Reason: recreateInProgress, LastTransitionTime: metav1.NewTime(x.now),
	}
	switch {
	case x.count(superseded) > 0:
		next.Message = "Deleting old revision pods"
	case old.Reason != recreateInProgress:
		return status.Conditions
	case status.CurrentRevision != status.UpdateRevision || status.ReadyReplicas < *x.set.Spec.Replicas:
		next.Message = "Waiting for new-revision pods to be created"
	default:
		next.Status, next.Reason, next.Message = corev1.ConditionFalse, "RecreateCompleted", "All pods recreated successfully"
	}
	if next.Status == old.Status {
		next.LastTransitionTime = old.LastTransitionTime
	}
	return append(slices.DeleteFunc(slices.Clone(status.Conditions), isProgress), next)
}
