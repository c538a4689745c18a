package replicaset

import (
	"cmp"
	"math/bits"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/controllers/internal/workload"
	"github.com/minicp-dev/minicp/internal/podstate"
)

// sortForDeletion sorts pods into the order in which a scale-down deletes them.
func (s set) sortForDeletion(now time.Time, active []*corev1.Pod) {
	related := active
	if s.relatedPods != nil {
		related = s.relatedPods()
	}
	podsOnNode := map[string]int{}
	for _, pod := range related {
		if podstate.Active(pod) {
			podsOnNode[pod.Spec.NodeName]++
		}
	}

	type ranked struct {
		pod *corev1.Pod
		// rank is compared element by element. The lowest is deleted first.
		rank [5]int
	}
	ranking := make([]ranked, len(active))
	for i, pod := range active {
		var readyFor int
		if podstate.Ready(pod) {
			readyFor = logAge(now.Sub(podstate.AvailableAt(pod, 0)))
		}
		ranking[i] = ranked{pod, [...]int{
			deletionCost(pod), -podsOnNode[pod.Spec.NodeName], readyFor, -mostRestarts(pod),
			logAge(now.Sub(pod.CreationTimestamp.Time)),
		}}
	}
	slices.SortFunc(ranking, func(a, b ranked) int {
		return cmp.Or(workload.ByProgress(a.pod, b.pod), slices.Compare(a.rank[:], b.rank[:]), cmp.Compare(a.pod.UID, b.pod.UID))
	})
	for i := range ranking {
		active[i] = ranking[i].pod
	}
}

// logAge rounds an age to a power of two. Pods of similar age then tie, so a scale-down does not simply undo the last
// scale-up, which may have filled one zone.
func logAge(age time.Duration) int { return bits.Len64(uint64(max(age, 0))) }

func deletionCost(pod *corev1.Pod) int {
	value, ok := pod.Annotations[corev1.PodDeletionCost]
	if !ok {
		return 0
	}
	cost, _ := strconv.Atoi(value) // Validation admits only numbers.
	return cost
}

func mostRestarts(pod *corev1.Pod) (most int) {
	for i := range pod.Status.ContainerStatuses {
		most = max(most, int(pod.Status.ContainerStatuses[i].RestartCount))
	}
	return most
}
