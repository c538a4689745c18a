package replicaset

import (
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/minicp-dev/minicp/controllers/internal/workload"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podlimit"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/reconcile"
	"github.com/minicp-dev/minicp/internal/saturate"
)

// set is a ReplicaSet or a ReplicationController.
type set struct {
	owner                     kube.Object
	kind                      schema.GroupVersionKind
	selector                  labels.Selector
	template                  *corev1.PodTemplateSpec
	replicas, minReadySeconds int32
	status                    appsv1.ReplicaSetStatus
	countsTerminating         bool
	withStatus                func(appsv1.ReplicaSetStatus) kube.Object
	podLimit                  podlimit.Max
	delay                     workload.Delay
	minAge                    time.Duration
}

// plan reconciles a set with its pods. firstToDelete returns the n active pods that a scale-down deletes first.
func plan(now time.Time, s set, x *podIndex, firstToDelete func(n int) []*corev1.Pod) (p reconcile.Plan) {
	var (
		deleted []*corev1.Pod
		failure string
	)
	switch missing := int(s.replicas) - len(x.active); {
	case s.owner.GetDeletionTimestamp() != nil:
	case missing > 0:
		failure = "FailedCreate"
		create := workload.CreatePod(s.owner, podstate.FromTemplate(s.template, s.owner, s.kind))
		creates := slices.Repeat([]reconcile.Write{create}, s.delay.Allow(&p, s.owner, min(missing, workload.Burst)))
		workload.CreatePods(&p, s.owner, s.podLimit.Check(s.workloadSize()), creates)
	case missing < 0:
		failure, deleted = "FailedDelete", firstToDelete(min(-missing, workload.Burst))
		for _, pod := range deleted {
			p.Add(workload.DeletePod(s.owner, pod))
		}
	}

	status, nextAvailable := x.status(now, deleted)
	status.Conditions = slices.DeleteFunc(slices.Clone(s.status.Conditions), isFailure)
	for _, write := range s.updateStatus(status) {
		write.Deferrable = s.intermediate(status)
		p.Then(write)
	}
	p.RequeueAt(nextAvailable)
	if failure != "" {
		p.OnFailure = func(err error) (p reconcile.Plan) {
			if kube.IsStale(err) || workload.IsNamespaceTerminating(err) {
				return p
			}
			status, _ := x.status(now, nil)
			status.Conditions = withFailure(s.status.Conditions, now, failure, err)
			p.Add(s.updateStatus(status)...)
			return p
		}
	}
	return p
}

// workloadSize is the size of the set, or of its Deployment if that is larger.
func (s set) workloadSize() int32 {
	desired, _ := strconv.Atoi(s.owner.GetAnnotations()[workload.DesiredReplicasAnnotation])
	if metav1.GetControllerOfNoCopy(s.owner) == nil {
		return s.replicas
	}
	return max(s.replicas, saturate.Int32(desired))
}

// intermediate reports whether a new status is a step on the way that lets no rollout proceed. A Deployment waits for
// pods to become available, for the number of pods to fall, and for the observed generation. Once a growing set has
// pods, it has to wait for the next of them anyway.
func (s set) intermediate(status appsv1.ReplicaSetStatus) bool {
	old := s.status
	if status.AvailableReplicas != old.AvailableReplicas || status.Replicas < old.Replicas || len(status.Conditions) != len(old.Conditions) {
		return false
	}
	growing := 0 < status.AvailableReplicas && status.AvailableReplicas < s.replicas && status.Replicas <= s.replicas
	return growing || (old.ObservedGeneration == s.owner.GetGeneration() && s.replicas > 0 && status.Replicas <= s.replicas)
}

func (s set) updateStatus(status appsv1.ReplicaSetStatus) []reconcile.Write {
	status.ObservedGeneration = s.owner.GetGeneration()
	if !s.countsTerminating {
		status.TerminatingReplicas = nil
	}
	if equality.Semantic.DeepEqual(status, s.status) {
		return nil
	}
	return []reconcile.Write{reconcile.UpdateStatus(s.withStatus(status))}
}

func isFailure(c appsv1.ReplicaSetCondition) bool { return c.Type == appsv1.ReplicaSetReplicaFailure }

// withFailure adds the ReplicaFailure condition, but never changes its message. Each error names a different generated
// pod, and writing it would requeue the set without backoff.
func withFailure(conditions []appsv1.ReplicaSetCondition, now time.Time, reason string, err error) []appsv1.ReplicaSetCondition {
	if slices.ContainsFunc(conditions, isFailure) {
		return conditions
	}
	return append(slices.Clone(conditions), appsv1.ReplicaSetCondition{
		Type: appsv1.ReplicaSetReplicaFailure, Status: corev1.ConditionTrue,
		LastTransitionTime: metav1.NewTime(now), Reason: reason, Message: err.Error(),
	})
}
