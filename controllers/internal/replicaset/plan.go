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

	"github.com/minicp-dev/minicp/controllers/internal/controllerref"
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
	// relatedPods returns the pods of all ReplicaSets that have the same controller. It is nil if there is no
	// controller.
	relatedPods func() []*corev1.Pod
	podLimit    podlimit.Max
	delay       workload.Delay
}

func plan(now time.Time, s set, candidates []*corev1.Pod) (p reconcile.Plan) {
	var terminating int32
	candidates = slices.DeleteFunc(candidates, func(pod *corev1.Pod) bool {
		if podstate.Terminating(pod) && metav1.IsControlledBy(pod, s.owner) {
			terminating++
		}
		return !podstate.Active(pod)
	})
	active, claims := controllerref.Claim(s.owner, s.kind, controllerref.Matching[*corev1.Pod](s.selector), candidates)
	if len(claims) > 0 {
		p.Add(claims...)
		return p
	}

	var (
		deletions int
		failure   string
	)
	// Each plan reads every pod, so let a huge set write more per plan. That keeps the cost per pod constant.
	burst := max(workload.Burst, len(active)/8)
	switch missing := int(s.replicas) - len(active); {
	case s.owner.GetDeletionTimestamp() != nil:
	case missing > 0:
		failure = "FailedCreate"
		create := workload.CreatePod(s.owner, podstate.FromTemplate(s.template, s.owner, s.kind))
		creates := slices.Repeat([]reconcile.Write{create}, s.delay.Allow(&p, s.owner, min(missing, burst)))
		workload.CreatePods(&p, s.owner, s.podLimit.Check(s.workloadSize()), creates)
	case missing < 0:
		failure, deletions = "FailedDelete", min(-missing, burst)
		if deletions < len(active) {
			s.sortForDeletion(now, active)
		}
		for _, pod := range active[:deletions] {
			p.Add(workload.DeletePod(s.owner, pod))
		}
	}

	status, nextAvailable := s.count(now, active[deletions:], terminating+int32(deletions))
	status.Conditions = slices.DeleteFunc(slices.Clone(s.status.Conditions), isFailure)
	p.Then(s.updateStatus(status)...)
	p.RequeueAt(nextAvailable)
	if failure != "" {
		p.OnFailure = func(err error) (p reconcile.Plan) {
			if kube.IsStale(err) || workload.IsNamespaceTerminating(err) {
				return p
			}
			status, _ := s.count(now, active, terminating)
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

// count computes the status counters, and when the next pod becomes available.
func (s set) count(now time.Time, active []*corev1.Pod, terminating int32) (status appsv1.ReplicaSetStatus, nextAvailable time.Time) {
	status.ObservedGeneration, status.Replicas = s.owner.GetGeneration(), int32(len(active))
	if s.countsTerminating {
		status.TerminatingReplicas = &terminating
	}
	fullyLabeled := labels.SelectorFromValidatedSet(s.template.Labels)
	for _, pod := range active {
		if fullyLabeled.Matches(labels.Set(pod.Labels)) {
			status.FullyLabeledReplicas++
		}
		if !podstate.Ready(pod) {
			continue
		}
		status.ReadyReplicas++
		if podstate.Available(now, pod, s.minReadySeconds) {
			status.AvailableReplicas++
		} else if at := podstate.AvailableAt(pod, s.minReadySeconds); nextAvailable.IsZero() || at.Before(nextAvailable) {
			nextAvailable = at
		}
	}
	return status, nextAvailable
}

func (s set) updateStatus(status appsv1.ReplicaSetStatus) []reconcile.Write {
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
