package deployment

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/reconcile"
	"github.com/minicp-dev/minicp/internal/revision"
)

// Reasons of the Progressing condition.
const (
	reasonCreated     = "NewReplicaSetCreated"
	reasonFound       = "FoundNewReplicaSet"
	reasonCreateError = "ReplicaSetCreateError"
	reasonUpdated     = "ReplicaSetUpdated"
	reasonComplete    = "NewReplicaSetAvailable"
	reasonTimedOut    = "ProgressDeadlineExceeded"
	reasonPaused      = "DeploymentPaused"
	reasonResumed     = "DeploymentResumed"
)

// syncStatus ends a plan with an update of the Deployment's status and revision annotation. The annotation is written
// through the status subresource too, so that it does not increase the generation.
func (r *rollout) syncStatus(p *reconcile.Plan, created bool) {
	next := *r.Deployment
	next.Status = r.count()
	newRevision := r.current != nil && revisionOf(r.Deployment) != r.currentRevision()
	if newRevision {
		next.Annotations = labels.Merge(r.Annotations, labels.Set{revision.DeploymentAnnotation: strconv.FormatInt(r.currentRevision(), 10)})
	}

	if next.Status.AvailableReplicas >= r.replicas-r.maxUnavailable {
		r.setCondition(&next.Status, appsv1.DeploymentAvailable, corev1.ConditionTrue, "MinimumReplicasAvailable", "Deployment has minimum availability.")
	} else {
		r.setCondition(&next.Status, appsv1.DeploymentAvailable, corev1.ConditionFalse, "MinimumReplicasUnavailable", "Deployment does not have minimum availability.")
	}
	if !r.hasDeadline() {
		removeCondition(&next.Status, appsv1.DeploymentProgressing)
	} else if r.DeletionTimestamp == nil {
		p.RequeueAt(r.syncProgress(&next.Status, created, newRevision))
	}
	r.copyReplicaFailure(&next.Status)

	if newRevision || !equality.Semantic.DeepEqual(next.Status, r.Status) {
		onlyCounts := !newRevision && r.Status.ObservedGeneration == r.Generation && equality.Semantic.DeepEqual(next.Status.Conditions, r.Status.Conditions)
		p.Then(reconcile.UpdateProgress(&next, onlyCounts && !r.complete(r.Status) && !r.complete(next.Status)))
	}
}

func (r *rollout) count() appsv1.DeploymentStatus {
	status := appsv1.DeploymentStatus{
		ObservedGeneration: r.Generation, CollisionCount: r.Status.CollisionCount, Conditions: slices.Clone(r.Status.Conditions),
	}
	var wanted, terminating int32
	for _, rs := range r.all {
		wanted = plus(wanted, size(rs))
		terminating += ptr.Deref(rs.Status.TerminatingReplicas, 0)
		status.Replicas += rs.Status.Replicas
		status.ReadyReplicas += rs.Status.ReadyReplicas
		status.AvailableReplicas += rs.Status.AvailableReplicas
	}
	status.UnavailableReplicas = max(wanted-status.AvailableReplicas, 0)
	if features.Enabled(features.DeploymentReplicaSetTerminatingReplicas) {
		status.TerminatingReplicas = &terminating
	}
	if r.current != nil {
		status.UpdatedReplicas = r.current.Status.Replicas
	}
	return status
}

func (r *rollout) complete(status appsv1.DeploymentStatus) bool {
	return r.current != nil && status.UpdatedReplicas == r.replicas && status.Replicas == r.replicas && status.AvailableReplicas == r.replicas
}

func (r *rollout) hasDeadline() bool {
	return ptr.Deref(r.Spec.ProgressDeadlineSeconds, math.MaxInt32) != math.MaxInt32
}

// syncProgress sets the Progressing condition, and returns the progress deadline, or zero if none applies.
func (r *rollout) syncProgress(status *appsv1.DeploymentStatus, created, newRevision bool) (deadline time.Time) {
	set := func(value corev1.ConditionStatus, reason, format string, args ...any) {
		r.setCondition(status, appsv1.DeploymentProgressing, value, reason, fmt.Sprintf(format, args...))
	}
	restart := func(reason, format string, args ...any) {
		set(corev1.ConditionTrue, reason, format, args...)
		condition(status, appsv1.DeploymentProgressing).LastUpdateTime = r.timestamp()
	}
	subject := fmt.Sprintf("Deployment %q", r.Name)
	if r.current != nil {
		subject = fmt.Sprintf("ReplicaSet %q", r.current.Name)
	}
	var was string
	if c := condition(status, appsv1.DeploymentProgressing); c != nil {
		was = c.Reason
	}

	switch {
	case r.Spec.Paused:
		if was != reasonTimedOut {
			set(corev1.ConditionUnknown, reasonPaused, "Deployment is paused")
		}
		return deadline
	case created:
		restart(reasonCreated, "Created new replica set %q", r.current.Name)
	case r.complete(*status):
		set(corev1.ConditionTrue, reasonComplete, "%s has successfully progressed.", subject)
	case newRevision || (was == "" && r.current != nil):
		restart(reasonFound, "Found new replica set %q", r.current.Name)
	case was == reasonComplete && status.Replicas == status.UpdatedReplicas:
		// The rollout is complete. Scaling or losing pods does not start a new one.
	case was == reasonComplete || progressed(r.Status, *status):
		restart(reasonUpdated, "%s is progressing.", subject)
	case was == reasonPaused:
		set(corev1.ConditionUnknown, reasonResumed, "Deployment is resumed")
	}

	c := condition(status, appsv1.DeploymentProgressing)
	if c == nil || c.Reason == reasonComplete || c.Reason == reasonTimedOut {
		return deadline
	}
	deadline = c.LastUpdateTime.Add(time.Duration(*r.Spec.ProgressDeadlineSeconds) * time.Second)
	if r.now.Before(deadline) {
		return deadline
	}
	set(corev1.ConditionFalse, reasonTimedOut, "%s has timed out progressing.", subject)
	return time.Time{}
}

func progressed(from, to appsv1.DeploymentStatus) bool {
	return to.UpdatedReplicas > from.UpdatedReplicas || to.Replicas-to.UpdatedReplicas < from.Replicas-from.UpdatedReplicas ||
		to.ReadyReplicas > from.ReadyReplicas || to.AvailableReplicas > from.AvailableReplicas
}

// copyReplicaFailure copies a ReplicaSet's ReplicaFailure condition to the Deployment, preferring the current set's.
func (r *rollout) copyReplicaFailure(status *appsv1.DeploymentStatus) {
	for _, rs := range append([]*appsv1.ReplicaSet{r.current}, r.old...) {
		if rs == nil {
			continue
		}
		for _, c := range rs.Status.Conditions {
			if c.Type == appsv1.ReplicaSetReplicaFailure {
				r.setCondition(status, appsv1.DeploymentReplicaFailure, c.Status, c.Reason, c.Message)
				return
			}
		}
	}
	removeCondition(status, appsv1.DeploymentReplicaFailure)
}

// timestamp is now as it will be stored.
func (r *rollout) timestamp() metav1.Time { return metav1.NewTime(r.now.Truncate(time.Second)) }

func condition(status *appsv1.DeploymentStatus, kind appsv1.DeploymentConditionType) *appsv1.DeploymentCondition {
	for i := range status.Conditions {
		if status.Conditions[i].Type == kind {
			return &status.Conditions[i]
		}
	}
	return nil
}

// setCondition moves a condition that changes to the end of the list, as in
// Kubernetes, where some clients read only the last.
func (r *rollout) setCondition(status *appsv1.DeploymentStatus, kind appsv1.DeploymentConditionType, value corev1.ConditionStatus, reason, message string) {
	next := appsv1.DeploymentCondition{
		Type: kind, Status: value, Reason: reason, Message: message, LastUpdateTime: r.timestamp(), LastTransitionTime: r.timestamp(),
	}
	if old := condition(status, kind); old != nil && old.Status == value {
		if old.Reason == reason && old.Message == message {
			return
		}
		next.LastTransitionTime = old.LastTransitionTime
	}
	removeCondition(status, kind)
	status.Conditions = append(status.Conditions, next)
}

func removeCondition(status *appsv1.DeploymentStatus, kind appsv1.DeploymentConditionType) {
	status.Conditions = slices.DeleteFunc(status.Conditions, func(c appsv1.DeploymentCondition) bool { return c.Type == kind })
}
