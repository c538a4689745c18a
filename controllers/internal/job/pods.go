package job

import (
	"cmp"
	"slices"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controllers/internal/workload"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

const (
	indexVariable = "JOB_COMPLETION_INDEX"
	// maxPrefix is as much of a generateName as the API server keeps.
	maxPrefix = 58
)

// managePods deletes excess pods, or else creates missing ones.
func (s *syncState) managePods(p *reconcile.Plan, tooMany error) {
	want := s.wantedPods()
	if excess := s.excess(want); len(excess) > 0 {
		for _, pod := range excess[:min(len(excess), workload.Burst)] {
			remove := workload.DeletePod(s.Job, pod)
			if tracked(pod) {
				// Remove the finalizer first, so that the deletion does not count as a failure.
				remove.Before = []reconcile.Write{removeFinalizer(pod)}
			}
			p.Add(remove)
		}
		return
	}

	occupying := s.active
	if s.waitsForTermination() {
		occupying = slices.Concat(s.active, s.terminating)
	}
	missing := min(want-len(occupying), workload.Burst)
	switch resume := s.backoff.resumeAt(); {
	case missing <= 0:
	case s.Spec.BackoffLimitPerIndex == nil && resume.After(s.now):
		p.RequeueAt(resume)
	case s.indexed():
		workload.CreatePods(p, s.Job, tooMany, s.startIndexes(p, occupying, missing))
	default:
		workload.CreatePods(p, s.Job, tooMany, slices.Repeat([]reconcile.Write{workload.CreatePod(s.Job, s.newPod())}, missing))
	}
}

func (s *syncState) wantedPods() int {
	switch parallelism := int(ptr.Deref(s.Spec.Parallelism, 1)); {
	case s.suspended():
		return 0
	case s.Spec.Completions != nil:
		return max(min(parallelism, s.completions-s.succeeded), 0)
	case s.succeeded > 0:
		// In a work-queue Job, one success means that the queue is empty. Let the running pods finish, and start no
		// more.
		return len(s.active)
	default:
		return parallelism
	}
}

// excess returns the active pods beyond want, and those whose index is invalid, duplicated or finished.
func (s *syncState) excess(want int) (excess []*corev1.Pod) {
	if len(s.active) <= want && (!s.indexed() || s.indexesAreDistinct()) {
		return nil
	}
	best := slices.SortedStableFunc(slices.Values(s.active), func(a, b *corev1.Pod) int {
		return cmp.Or(workload.ByProgress(b, a), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
	})
	taken := map[int]bool{}
	for _, pod := range best {
		index, unfinished := s.unfinishedIndexOf(pod)
		if want == 0 || (s.indexed() && (!unfinished || taken[index])) {
			excess = append(excess, pod)
			continue
		}
		taken[index] = true
		want--
	}
	return excess
}

// indexesAreDistinct reports whether each active pod has an unfinished index of its own.
func (s *syncState) indexesAreDistinct() bool {
	taken := make(sets.Set[int], len(s.active))
	for _, pod := range s.active {
		index, ok := s.unfinishedIndexOf(pod)
		if !ok || taken.Has(index) {
			return false
		}
		taken.Insert(index)
	}
	return true
}

func (s *syncState) unfinishedIndexOf(pod *corev1.Pod) (int, bool) {
	index, valid := s.indexOf(pod)
	return index, valid && !s.succeededIndexes.Has(index) && !s.failedIndexes.Has(index)
}

// startIndexes creates pods for the lowest n indexes that need one. An index in backoff counts toward n.
func (s *syncState) startIndexes(p *reconcile.Plan, occupying []*corev1.Pod, n int) (creates []reconcile.Write) {
	var busy []int
	for _, pod := range occupying {
		if index, ok := s.indexOf(pod); ok {
			busy = append(busy, index)
		}
	}
	skipped := slices.Concat(s.succeededIndexes, s.failedIndexes).With(busy...)
	for index := skipped.Skip(0); index < s.completions && n > 0; index, n = skipped.Skip(index+1), n-1 {
		var earlier attempts
		if failed := s.awaitingRetry[index]; failed != nil {
			earlier = attemptsAfter(s.Spec.PodFailurePolicy, failed)
			if resume := endedAt(failed).Add(backoff(earlier.total())); resume.After(s.now) {
				p.RequeueAt(resume)
				continue
			}
		}
		creates = append(creates, workload.CreatePod(s.Job, s.newIndexedPod(index, earlier)))
	}
	return creates
}

func (s *syncState) newPod() *corev1.Pod {
	pod := podstate.FromTemplate(&s.Spec.Template, s.Job, kind)
	if !tracked(pod) {
		pod.Finalizers = append(pod.Finalizers, batchv1.JobTrackingFinalizer)
	}
	return pod
}

func (s *syncState) newIndexedPod(index int, earlier attempts) *corev1.Pod {
	pod, number := s.newPod(), strconv.Itoa(index)
	suffix := "-" + number + "-"
	pod.GenerateName = s.Name[:min(len(s.Name), maxPrefix-len(suffix))] + suffix
	pod.Spec.Hostname = s.Name + "-" + number
	marker := labels.Set{batchv1.JobCompletionIndexAnnotation: number}
	pod.Labels, pod.Annotations = labels.Merge(pod.Labels, marker), labels.Merge(pod.Annotations, marker)
	if s.Spec.BackoffLimitPerIndex != nil {
		pod.Annotations[batchv1.JobIndexFailureCountAnnotation] = strconv.Itoa(earlier.counted)
	}
	if earlier.ignored > 0 {
		pod.Annotations[batchv1.JobIndexIgnoredFailureCountAnnotation] = strconv.Itoa(earlier.ignored)
	}
	pod.Spec.InitContainers, pod.Spec.Containers = withIndexVariable(pod.Spec.InitContainers), withIndexVariable(pod.Spec.Containers)
	return pod
}

func withIndexVariable(containers []corev1.Container) []corev1.Container {
	containers = slices.Clone(containers)
	for i, container := range containers {
		if !slices.ContainsFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == indexVariable }) {
			containers[i].Env = append(slices.Clone(container.Env), corev1.EnvVar{Name: indexVariable, ValueFrom: &corev1.EnvVarSource{
				FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.labels['" + batchv1.JobCompletionIndexAnnotation + "']"},
			}})
		}
	}
	return containers
}
