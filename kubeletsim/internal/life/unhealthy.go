package life

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/recorder"
	"github.com/minicp-dev/minicp/internal/saturate"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
)

// A real kubelet's spam filter allows a burst of events per pod, and then one every few minutes.
const (
	eventBurst = 25
	eventEvery = 5 * time.Minute
)

func unready(status corev1.ContainerStatus) bool {
	return status.State.Running != nil && ptr.Deref(status.Started, false) && !status.Ready
}

// AnyUnready reports whether a container has started and is not ready. If none is, Unhealthy finds nothing.
func AnyUnready(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.ContainerStatuses, unready) || slices.ContainsFunc(pod.Status.InitContainerStatuses, unready)
}

// Unhealthy returns the events for failing readiness probes of containers that are already unready, and when to call it
// again. Step skips those probes, because they do not change the status.
func Unhealthy(now time.Time, pod *corev1.Pod, rules *behavior.Rules) (events []recorder.Event, next time.Time) {
	ready := podstate.Condition(&pod.Status, corev1.ContainersReady)
	VisitContainers(pod, func(spec *corev1.Container, role behavior.Role, status *corev1.ContainerStatus) {
		if ready == nil || spec.ReadinessProbe == nil || status == nil || !unready(*status) {
			return
		}
		timeline, started := rules.Script(pod, spec, role).Readiness, status.State.Running.StartedAt.Time
		age, period := now.Sub(started), saturate.Seconds(max(spec.ReadinessProbe.PeriodSeconds, 1))
		if _, failsAgain := timeline.Next(age, false); !failsAgain {
			return
		}
		if age >= saturate.Seconds(spec.ReadinessProbe.InitialDelaySeconds) && !timeline.Passes(age) {
			events = append(events, recorder.Event{
				About: pod, Type: corev1.EventTypeWarning, Reason: "Unhealthy", Message: unhealthyMessage(readiness, probeFailure), FieldPath: fieldPath(spec, role),
			})
		}
		if now.Sub(later(started, ready.LastTransitionTime.Time))/period >= eventBurst {
			period = max(period, eventEvery)
		}
		next = earlier(next, now.Add(period))
	})
	return events, next
}
