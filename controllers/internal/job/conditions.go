package job

import (
	"fmt"
	"math"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// terminalCondition returns the FailureTarget or SuccessCriteriaMet condition that the Job has or should get, or nil.
// Once written, it never changes.
func (s *syncState) terminalCondition(deadline time.Time) *batchv1.JobCondition {
	if reached := trueCondition(s.Status.Conditions, batchv1.JobFailureTarget, batchv1.JobSuccessCriteriaMet); reached != nil {
		return reached
	}
	fail := func(reason, message string) *batchv1.JobCondition {
		return new(s.condition(batchv1.JobFailureTarget, corev1.ConditionTrue, reason, message))
	}
	succeed := func(reason, message string) *batchv1.JobCondition {
		return new(s.condition(batchv1.JobSuccessCriteriaMet, corev1.ConditionTrue, reason, message))
	}
	limit, failedIndexes := int(ptr.Deref(s.Spec.BackoffLimit, math.MaxInt32)), s.failedIndexes.Len()
	switch rule := s.successRule(); {
	case s.failJobMessage != "":
		return fail(batchv1.JobReasonPodFailurePolicy, s.failJobMessage)
	case s.failed > limit || s.restarts() >= max(limit, 1):
		return fail(batchv1.JobReasonBackoffLimitExceeded, "Job has reached the specified backoff limit")
	case !deadline.IsZero() && !s.now.Before(deadline):
		return fail(batchv1.JobReasonDeadlineExceeded, "Job was active longer than specified deadline")
	case s.Spec.MaxFailedIndexes != nil && failedIndexes > int(*s.Spec.MaxFailedIndexes):
		return fail(batchv1.JobReasonMaxFailedIndexesExceeded, "Job has exceeded the specified maximal number of failed indexes")
	case failedIndexes > 0 && failedIndexes+s.succeeded >= s.completions:
		return fail(batchv1.JobReasonFailedIndexes, "Job has failed indexes")
	case rule >= 0:
		return succeed(batchv1.JobReasonSuccessPolicy, fmt.Sprintf("Matched rules at index %d", rule))
	case len(s.active) == 0 && s.succeeded >= int(ptr.Deref(s.Spec.Completions, 1)):
		return succeed(batchv1.JobReasonCompletionsReached, "Reached expected number of succeeded pods")
	}
	return nil
}

// restarts counts the container restarts of the active pods.
func (s *syncState) restarts() (n int) {
	if s.Spec.Template.Spec.RestartPolicy != corev1.RestartPolicyOnFailure {
		return 0
	}
	for _, pod := range s.active {
		for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			n += int(container.RestartCount)
		}
	}
	return n
}

// successRule is the position of the first rule of the success policy that is met, or -1.
func (s *syncState) successRule() int {
	if s.Spec.SuccessPolicy == nil || s.succeeded == 0 {
		return -1
	}
	return slices.IndexFunc(s.Spec.SuccessPolicy.Rules, func(rule batchv1.SuccessPolicyRule) bool {
		if rule.SucceededIndexes == nil {
			return rule.SucceededCount != nil && s.succeeded >= int(*rule.SucceededCount)
		}
		named := s.parseIndexes(*rule.SucceededIndexes)
		return len(named) > 0 && named.Shared(s.succeededIndexes) >= int(ptr.Deref(rule.SucceededCount, int32(named.Len())))
	})
}

func (s *syncState) condition(kind batchv1.JobConditionType, status corev1.ConditionStatus, reason, message string) batchv1.JobCondition {
	now := metav1.NewTime(s.now)
	return batchv1.JobCondition{Type: kind, Status: status, Reason: reason, Message: message, LastProbeTime: now, LastTransitionTime: now}
}

func setCondition(status *batchv1.JobStatus, condition batchv1.JobCondition) {
	status.Conditions = slices.Clone(status.Conditions)
	if i := slices.IndexFunc(status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == condition.Type }); i >= 0 {
		status.Conditions[i] = condition
	} else {
		status.Conditions = append(status.Conditions, condition)
	}
}
