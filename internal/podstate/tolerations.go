package podstate

import (
	"math"
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/saturate"
)

// TolerationLimit returns how long the pod tolerates the node's NoExecute taints. limited is false if it may stay for
// ever.
func TolerationLimit(pod *corev1.Pod, node *corev1.Node) (limit time.Duration, limited bool) {
	if node == nil {
		return 0, false
	}
	seconds := int64(math.MaxInt64)
	for _, taint := range node.Spec.Taints {
		if taint.Effect != corev1.TaintEffectNoExecute {
			continue
		}
		i := slices.IndexFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.ToleratesTaint(logr.Discard(), &taint, false) })
		if i < 0 {
			return 0, true
		}
		if allowed := pod.Spec.Tolerations[i].TolerationSeconds; allowed != nil {
			seconds, limited = min(seconds, max(*allowed, 0)), true
		}
	}
	return saturate.Seconds(seconds), limited
}
