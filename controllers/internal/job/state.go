package job

import (
	"slices"
	"strconv"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/jobindex"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

// maxUncounted bounds the UIDs in a status.
const maxUncounted = 500

// syncState is a Job with its pods classified, for one reconcile.
//
// Each finished pod is counted exactly once, even if it is deleted or a write fails, in three steps:
//
//  1. Its UID is added to status.uncountedTerminatedPods.
//  2. Its tracking finalizer is removed, so that it can be deleted.
//  3. Its UID is removed from the status, and status.succeeded or status.failed is incremented.
type syncState struct {
	*batchv1.Job
	now         time.Time
	completions int

	active, terminating []*corev1.Pod
	// tracked holds the pods that have the finalizer.
	tracked []*corev1.Pod
	// uncounted holds the UIDs in the status.
	uncounted sets.Set[types.UID]
	// succeeded and failed include the pods that the status has yet to count.
	succeeded, failed int
	// backoff includes the pods that this reconcile found finished.
	backoff backoffRecord
	// failJobMessage is set if a pod has matched a FailJob rule.
	failJobMessage string

	succeededIndexes, failedIndexes jobindex.Set
	// awaitingRetry holds the latest failed pod of each index that has not been retried yet. The pod keeps its
	// finalizer until then, because its annotations hold the index's failure count.
	awaitingRetry map[int]*corev1.Pod
}

func newSyncState(now time.Time, job *batchv1.Job, pods []*corev1.Pod, record backoffRecord) *syncState {
	uncounted := ptr.Deref(job.Status.UncountedTerminatedPods, batchv1.UncountedTerminatedPods{})
	s := &syncState{
		Job: job, now: now, completions: int(ptr.Deref(job.Spec.Completions, 0)),
		uncounted: sets.New(slices.Concat(uncounted.Succeeded, uncounted.Failed)...),
		succeeded: int(job.Status.Succeeded) + len(uncounted.Succeeded), failed: int(job.Status.Failed) + len(uncounted.Failed),
	}
	var succeeded, failed []*corev1.Pod
	for _, pod := range pods {
		if podstate.Active(pod) {
			s.active = append(s.active, pod)
		} else if podstate.Terminating(pod) {
			s.terminating = append(s.terminating, pod)
		}
		if !tracked(pod) {
			continue
		}
		s.tracked = append(s.tracked, pod)
		switch {
		case s.uncounted.Has(pod.UID):
		case pod.Status.Phase == corev1.PodSucceeded:
			s.succeeded++
			succeeded = append(succeeded, pod)
		case s.hasFailed(pod):
			failed = append(failed, pod)
			action, message := matchFailurePolicy(job.Spec.PodFailurePolicy, pod)
			if action != batchv1.PodFailurePolicyActionIgnore {
				s.failed++
			}
			if action == batchv1.PodFailurePolicyActionFailJob && s.failJobMessage == "" {
				s.failJobMessage = message
			}
		}
	}
	s.backoff = record.with(succeeded, failed)
	if s.indexed() {
		s.classifyIndexes()
	}
	return s
}

func (s *syncState) classifyIndexes() {
	var succeeded, failed []int
	s.failedIndexes = s.parseIndexes(ptr.Deref(s.Status.FailedIndexes, ""))
	for _, pod := range s.tracked {
		if index, ok := s.indexOf(pod); ok && pod.Status.Phase == corev1.PodSucceeded && !s.failedIndexes.Has(index) {
			succeeded = append(succeeded, index)
		}
	}
	s.succeededIndexes = s.parseIndexes(s.Status.CompletedIndexes).With(succeeded...)
	s.succeeded = s.succeededIndexes.Len()
	if s.Spec.BackoffLimitPerIndex == nil {
		return
	}

	s.awaitingRetry = map[int]*corev1.Pod{}
	for _, pod := range s.tracked {
		index, ok := s.indexOf(pod)
		if !ok || !s.hasFailed(pod) || s.succeededIndexes.Has(index) {
			continue
		}
		action, _ := matchFailurePolicy(s.Spec.PodFailurePolicy, pod)
		if action == batchv1.PodFailurePolicyActionFailIndex || attemptsAfter(s.Spec.PodFailurePolicy, pod).counted > int(*s.Spec.BackoffLimitPerIndex) {
			failed = append(failed, index)
		} else if other := s.awaitingRetry[index]; other == nil || attemptsBefore(pod).total() > attemptsBefore(other).total() {
			s.awaitingRetry[index] = pod
		}
	}
	s.failedIndexes = s.failedIndexes.With(failed...)
	for _, pod := range s.tracked {
		if index, ok := s.indexOf(pod); ok && (s.failedIndexes.Has(index) || !s.hasFailed(pod)) {
			delete(s.awaitingRetry, index)
		}
	}
}

func (s *syncState) indexed() bool {
	return ptr.Deref(s.Spec.CompletionMode, "") == batchv1.IndexedCompletion
}

func (s *syncState) suspended() bool { return ptr.Deref(s.Spec.Suspend, false) }

func (s *syncState) indexOf(pod *corev1.Pod) (int, bool) {
	index, err := strconv.Atoi(pod.Annotations[batchv1.JobCompletionIndexAnnotation])
	return index, err == nil && index >= 0 && index < s.completions
}

// waitsForTermination reports whether a pod is replaced only once it has ended.
func (s *syncState) waitsForTermination() bool {
	return s.Spec.PodFailurePolicy != nil || ptr.Deref(s.Spec.PodReplacementPolicy, "") == batchv1.Failed
}

func (s *syncState) hasFailed(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed || (podstate.Terminating(pod) && !s.waitsForTermination())
}

// trackFinishedPods applies steps 1 and 3 (see syncState) to status. It returns the pods that are ready for step 2 once
// status has been written.
func (s *syncState) trackFinishedPods(status *batchv1.JobStatus, terminalCondition *batchv1.JobCondition) (release []*corev1.Pod) {
	stillTracked := sets.New[types.UID]()
	for _, pod := range s.tracked {
		stillTracked.Insert(pod.UID)
	}
	count := func(uids []types.UID, counter *int32) []types.UID {
		left := slices.DeleteFunc(slices.Clone(uids), func(uid types.UID) bool { return !stillTracked.Has(uid) })
		*counter += int32(len(uids) - len(left))
		return left
	}
	before := ptr.Deref(status.UncountedTerminatedPods, batchv1.UncountedTerminatedPods{})
	next := &batchv1.UncountedTerminatedPods{Succeeded: count(before.Succeeded, &status.Succeeded), Failed: count(before.Failed, &status.Failed)}
	status.UncountedTerminatedPods = next

	for _, pod := range s.tracked {
		index, validIndex := s.indexOf(pod)
		switch failing := terminalCondition != nil && terminalCondition.Type == batchv1.JobFailureTarget; {
		case s.uncounted.Has(pod.UID):
		case len(next.Succeeded)+len(next.Failed) >= maxUncounted:
			continue
		case pod.Status.Phase == corev1.PodSucceeded:
			if !s.indexed() {
				next.Succeeded = append(next.Succeeded, pod.UID)
			}
		case terminalCondition == nil && s.DeletionTimestamp == nil && (!s.hasFailed(pod) || (validIndex && s.awaitingRetry[index] == pod)):
			continue
		case (s.hasFailed(pod) || failing) && (validIndex || !s.indexed()):
			if action, _ := matchFailurePolicy(s.Spec.PodFailurePolicy, pod); action != batchv1.PodFailurePolicyActionIgnore {
				next.Failed = append(next.Failed, pod.UID)
			}
		}
		release = append(release, pod)
	}

	if s.indexed() {
		status.Succeeded, status.CompletedIndexes = int32(s.succeeded), s.succeededIndexes.String()
	}
	if s.Spec.BackoffLimitPerIndex != nil {
		status.FailedIndexes = new(s.failedIndexes.String())
	}
	return release
}

func tracked(pod *corev1.Pod) bool {
	return slices.Contains(pod.Finalizers, batchv1.JobTrackingFinalizer)
}

func removeFinalizer(pod *corev1.Pod) reconcile.Write {
	next := *pod
	next.Finalizers = slices.DeleteFunc(slices.Clone(pod.Finalizers), func(f string) bool { return f == batchv1.JobTrackingFinalizer })
	return reconcile.Update(&next)
}

// parseIndexes leaves out the indexes that a scale-down has cut off.
func (s *syncState) parseIndexes(text string) jobindex.Set {
	set, _ := jobindex.Parse(text, s.completions)
	return set
}
