package twin

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/imported"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/nodestate"
	"github.com/minicp-dev/minicp/internal/podresources"
	"github.com/minicp-dev/minicp/internal/podstate"
)

const (
	// stableAfter is how long no pod may change. It is longer than the usual toleration of a dead node, and than the wait for its volumes.
	stableAfter = 7 * time.Minute
	// maxDelay bounds what a pod or a workload may add to that.
	maxDelay = 2 * time.Hour
	// maxRounds end a simulation that never stabilizes.
	maxRounds = 100
)

// stabilize runs the cluster until no pod changes any more.
func (s *simulation) stabilize(ctx context.Context) error {
	for range maxRounds {
		if err := s.replaceLostPods(ctx); err != nil {
			return err
		}
		wait := stableAfter + s.declaredDelay()
		if next, set := s.env.Clock.NextDeadline(); !set || next.Sub(s.cluster.Now()) > wait {
			return nil
		}
		before := s.changes()
		if err := s.cluster.Advance(ctx, wait); err != nil || s.changes() == before {
			return err
		}
	}
	return nil
}

// declaredDelay is the longest that a pod which is starting or stopping may take by its spec, or to count as available.
func (s *simulation) declaredDelay() time.Duration {
	var seconds int64
	for _, obj := range s.env.Catalog.List(corev1.Resource("pods"), "") {
		pod := obj.(*corev1.Pod)
		if pod.DeletionTimestamp == nil && (podstate.Ready(pod) || imported.Frozen(pod)) || podstate.Finished(pod) {
			continue
		} else if node := s.node(pod.Spec.NodeName); node == nil || !nodestate.Ready(node) {
			continue
		} else if pod.DeletionTimestamp != nil {
			seconds = max(seconds, ptr.Deref(pod.DeletionGracePeriodSeconds, 0))
			continue
		}
		var starting int64
		for c := range podresources.LongRunning(pod) {
			for _, probe := range []*corev1.Probe{c.StartupProbe, c.ReadinessProbe} {
				if probe != nil {
					starting += int64(probe.InitialDelaySeconds) + int64(probe.PeriodSeconds)*int64(probe.SuccessThreshold)
				}
			}
		}
		seconds = max(seconds, starting)
	}
	for _, resource := range workloadResources {
		for _, obj := range s.env.Catalog.List(resource, "") {
			seconds = max(seconds, int64(timeToAvailable(obj)))
		}
	}
	return time.Duration(min(seconds, int64(maxDelay/time.Second))) * time.Second
}

// timeToAvailable is a workload's minReadySeconds if it has a Ready pod that is not available yet, and otherwise 0.
func timeToAvailable(workload kube.Object) int32 {
	switch w := workload.(type) {
	case *appsv1.ReplicaSet:
		if w.Status.AvailableReplicas < w.Status.ReadyReplicas {
			return w.Spec.MinReadySeconds
		}
	case *appsv1.StatefulSet:
		if w.Status.AvailableReplicas < w.Status.ReadyReplicas {
			return w.Spec.MinReadySeconds
		}
	case *appsv1.DaemonSet:
		if w.Status.NumberAvailable < w.Status.NumberReady {
			return w.Spec.MinReadySeconds
		}
	}
	return 0
}
