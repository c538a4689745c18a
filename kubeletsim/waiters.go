package kubeletsim

import (
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

// waiters holds the pods that wait for a change, grouped by the namespace or node that must change. The zero
// value is empty.
type waiters struct {
	mu     sync.Mutex
	groups map[string]sets.Set[kube.Key]
}

// set records whether a pod is waiting, and reports whether it was newly added.
func (w *waiters) set(group string, pod kube.Key, waits bool) (added bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	pods := w.groups[group]
	switch {
	case waits == pods.Has(pod):
		return false
	case !waits:
		if pods.Delete(pod).Len() == 0 {
			delete(w.groups, group)
		}
	case w.groups == nil:
		w.groups = map[string]sets.Set[kube.Key]{group: sets.New(pod)}
	case pods == nil:
		w.groups[group] = sets.New(pod)
	default:
		pods.Insert(pod)
	}
	return waits
}

// wake queues the pods of a group.
func (w *waiters) wake(group string, runner *reconcile.Runner[kube.Key]) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for pod := range w.groups[group] {
		runner.Add(pod)
	}
}

// wakeAll queues the pods of all groups.
func (w *waiters) wakeAll(runner *reconcile.Runner[kube.Key]) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, pods := range w.groups {
		for pod := range pods {
			runner.Add(pod)
		}
	}
}
