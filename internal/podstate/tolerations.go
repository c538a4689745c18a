package podstate

import (
	"math"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/saturate"
)

// Tolerates reports whether any of the pod's tolerations matches the taint.
func Tolerates(pod *corev1.Pod, taint *corev1.Taint) bool {
	return matchingToleration(pod, taint) != nil
}

// matchingToleration returns the pod's first toleration that matches the taint, or nil.
func matchingToleration(pod *corev1.Pod, taint *corev1.Taint) *corev1.Toleration {
	// Always match the operators Lt and Gt. Validation decides whether a pod may use them.
	const comparisonOperators = true
	for i := range pod.Spec.Tolerations {
		if toleration := &pod.Spec.Tolerations[i]; toleration.ToleratesTaint(logr.Discard(), taint, comparisonOperators) {
			return toleration
		}
	}
	return nil
}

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
		toleration := matchingToleration(pod, &taint)
		if toleration == nil {
			return 0, true
		}
		if allowed := toleration.TolerationSeconds; allowed != nil {
			seconds, limited = min(seconds, max(*allowed, 0)), true
		}
	}
	return saturate.Seconds(seconds), limited
}
