package job

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/saturate"
)

const (
	firstBackoff = 10 * time.Second
	maxBackoff   = 10 * time.Minute
)

// backoff returns the delay after that many consecutive failures.
func backoff(failures int) time.Duration {
	if failures == 0 {
		return 0
	}
	return min(firstBackoff<<min(failures-1, 16), maxBackoff)
}

// backoffRecord holds a Job's failures since its last success. It is kept in memory, because the failed pods may be deleted.
type backoffRecord struct {
	failures map[types.UID]time.Time
	success  time.Time
}

// with returns a copy of the record that includes the given pods. Including a pod again changes nothing.
func (r backoffRecord) with(succeeded, failed []*corev1.Pod) backoffRecord {
	if len(succeeded)+len(failed) == 0 {
		return r
	}
	for _, pod := range succeeded {
		if at := endedAt(pod); at.After(r.success) {
			r.success = at
		}
	}
	failures := make(map[types.UID]time.Time, len(r.failures)+len(failed))
	for _, pod := range failed {
		failures[pod.UID] = endedAt(pod)
	}
	// A known failure keeps its first time, which may change as a terminating pod ends.
	maps.Copy(failures, r.failures)
	maps.DeleteFunc(failures, func(_ types.UID, at time.Time) bool { return !at.After(r.success) })
	r.failures = failures
	return r
}

// resumeAt returns when the Job may create pods again.
func (r backoffRecord) resumeAt() (last time.Time) {
	for _, at := range r.failures {
		if at.After(last) {
			last = at
		}
	}
	return last.Add(backoff(len(r.failures)))
}

func endedAt(pod *corev1.Pod) (at time.Time) {
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if end := container.State.Terminated; end != nil && end.FinishedAt.After(at) {
			at = end.FinishedAt.Time
		}
	}
	ready := podstate.Condition(&pod.Status, corev1.PodReady)
	switch {
	case podstate.Finished(pod) && !at.IsZero():
		return at
	case pod.DeletionTimestamp != nil && pod.DeletionGracePeriodSeconds != nil:
		return pod.DeletionTimestamp.Add(-saturate.Seconds(*pod.DeletionGracePeriodSeconds))
	case ready != nil && ready.Status == corev1.ConditionFalse && !ready.LastTransitionTime.IsZero():
		return ready.LastTransitionTime.Time
	}
	return pod.CreationTimestamp.Time
}

// matchFailurePolicy returns the action that a pod failure policy prescribes for a failed pod.
func matchFailurePolicy(policy *batchv1.PodFailurePolicy, pod *corev1.Pod) (_ batchv1.PodFailurePolicyAction, message string) {
	if policy == nil {
		return batchv1.PodFailurePolicyActionCount, ""
	}
	for i, rule := range policy.Rules {
		if cause := matchRule(rule, pod); cause != "" {
			return rule.Action, fmt.Sprintf("%s matching %s rule at index %d", cause, rule.Action, i)
		}
	}
	return batchv1.PodFailurePolicyActionCount, ""
}

func matchRule(rule batchv1.PodFailurePolicyRule, pod *corev1.Pod) (cause string) {
	if codes := rule.OnExitCodes; codes != nil {
		for _, container := range slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses) {
			end := container.State.Terminated
			if end != nil && end.ExitCode != 0 && (codes.ContainerName == nil || *codes.ContainerName == container.Name) &&
				slices.Contains(codes.Values, end.ExitCode) == (codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn) {
				return fmt.Sprintf("Container %s for pod %s/%s failed with exit code %d", container.Name, pod.Namespace, pod.Name, end.ExitCode)
			}
		}
	}
	for _, pattern := range rule.OnPodConditions {
		if c := podstate.Condition(&pod.Status, pattern.Type); c != nil && c.Status == pattern.Status {
			return fmt.Sprintf("Pod %s/%s has condition %s", pod.Namespace, pod.Name, pattern.Type)
		}
	}
	return ""
}

// attempts counts the failures of one index. Each pod carries the counts of its predecessors in annotations.
type attempts struct{ counted, ignored int }

func attemptsBefore(pod *corev1.Pod) attempts {
	number := func(annotation string) int {
		n, _ := strconv.Atoi(pod.Annotations[annotation])
		return max(n, 0)
	}
	return attempts{number(batchv1.JobIndexFailureCountAnnotation), number(batchv1.JobIndexIgnoredFailureCountAnnotation)}
}

func (a attempts) total() int { return a.counted + a.ignored }

func attemptsAfter(policy *batchv1.PodFailurePolicy, failed *corev1.Pod) attempts {
	a := attemptsBefore(failed)
	if action, _ := matchFailurePolicy(policy, failed); action == batchv1.PodFailurePolicyActionIgnore {
		a.ignored++
	} else {
		a.counted++
	}
	return a
}
