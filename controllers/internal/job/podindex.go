package job

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/podstate"
)

// podIndex is what the controller remembers of a Job between plans.
type podIndex struct {
	// unsettled holds the Job's pods, sorted by name, except those that have finished and lost their finalizer. Those
	// are counted in the status, and no plan needs them again.
	unsettled []*corev1.Pod
	backoff   backoffRecord
}

// Replace implements workload.PodIndex.
func (x *podIndex) Replace(old, current *corev1.Pod) {
	i, found := slices.BinarySearchFunc(x.unsettled, informer.Latest(old, current).Name, func(pod *corev1.Pod, name string) int {
		return cmp.Compare(pod.Name, name)
	})
	switch keep := current != nil && (tracked(current) || !podstate.Finished(current)); {
	case keep && found:
		x.unsettled[i] = current
	case keep:
		x.unsettled = slices.Insert(x.unsettled, i, current)
	case found:
		x.unsettled = slices.Delete(x.unsettled, i, i+1)
	}
}
