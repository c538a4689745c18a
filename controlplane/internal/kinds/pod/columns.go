package pod

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/cell"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/podsummary"
)

func columns() []registry.Column[*corev1.Pod] {
	type T = *corev1.Pod
	return []registry.Column[T]{
		registry.Text("Ready", func(pod T) string { s := podsummary.Of(pod); return fmt.Sprintf("%d/%d", s.Ready, s.Total) }),
		registry.Text("Status", func(pod T) string { return podsummary.Of(pod).Status }),
		registry.Timed("Restarts", func(now time.Time, pod T) string { return restartsText(now, podsummary.Of(pod).Restarts) }),
		registry.Age[T](),
		registry.Text("IP", func(pod T) string { return cmp.Or(pod.Status.PodIP, cell.None) }).Wide(),
		registry.Text("Node", func(pod T) string { return cmp.Or(pod.Spec.NodeName, cell.None) }).Wide(),
		registry.Text("Nominated Node", func(pod T) string { return cmp.Or(pod.Status.NominatedNodeName, cell.None) }).Wide(),
		registry.Text("Readiness Gates", func(pod T) string {
			open := 0
			for _, gate := range pod.Spec.ReadinessGates {
				open += check.Count(podstate.ConditionTrue(pod, gate.ConditionType))
			}
			if len(pod.Spec.ReadinessGates) == 0 {
				return cell.None
			}
			return fmt.Sprintf("%d/%d", open, len(pod.Spec.ReadinessGates))
		}).Wide(),
	}
}

func restartsText(now time.Time, r podsummary.Restarts) string {
	if r.Count == 0 || r.Latest.IsZero() {
		return strconv.Itoa(int(r.Count))
	}
	return fmt.Sprintf("%d (%s ago)", r.Count, registry.Since(now, r.Latest))
}
