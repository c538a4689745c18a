package node

import (
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/minicp-dev/minicp/internal/kube"
)

// podTimers records when this process first saw each pod in some state, such as on a tainted node. It is not persisted,
// so time during which minicp was off does not count.
type podTimers struct{ pods sync.Map }

type podTimer struct {
	pod   types.UID
	since time.Time
}

func (w *podTimers) since(now time.Time, pod *corev1.Pod) time.Time {
	if known, ok := w.pods.Load(kube.KeyOf(pod)); ok && known.(podTimer).pod == pod.UID {
		return known.(podTimer).since
	}
	w.pods.Store(kube.KeyOf(pod), podTimer{pod.UID, now})
	return now
}

// end stops a pod's timer, and reports whether it had one.
func (w *podTimers) end(key kube.Key) bool {
	_, was := w.pods.LoadAndDelete(key)
	return was
}
