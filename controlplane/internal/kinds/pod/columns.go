package pod

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/cell"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/internal/podresources"
	"github.com/minicp-dev/minicp/internal/podstate"
)

func columns() []registry.Column[*corev1.Pod] {
	type T = *corev1.Pod
	return []registry.Column[T]{
		registry.Text("Ready", func(pod T) string { s := summarize(pod); return fmt.Sprintf("%d/%d", s.ready, s.total) }),
		registry.Text("Status", func(pod T) string { return summarize(pod).status }),
		registry.Timed("Restarts", func(now time.Time, pod T) string { return summarize(pod).restarts.text(now) }),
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

type restarts struct {
	count  int32
	latest time.Time
}

func (r *restarts) add(c *corev1.ContainerStatus) {
	r.count += c.RestartCount
	if last := c.LastTerminationState.Terminated; last != nil && last.FinishedAt.After(r.latest) {
		r.latest = last.FinishedAt.Time
	}
}

func (r restarts) text(now time.Time) string {
	if r.count == 0 || r.latest.IsZero() {
		return strconv.Itoa(int(r.count))
	}
	return fmt.Sprintf("%d (%s ago)", r.count, registry.Since(now, r.latest))
}

// summary is a pod as `kubectl get` shows it.
type summary struct {
	status       string
	ready, total int
	restarts     restarts
}

func summarize(pod *corev1.Pod) summary {
	s := summary{status: cmp.Or(pod.Status.Reason, string(pod.Status.Phase)), total: len(pod.Spec.Containers)}
	if scheduled := podstate.Condition(&pod.Status, corev1.PodScheduled); scheduled != nil && scheduled.Reason == corev1.PodReasonSchedulingGated {
		s.status = scheduled.Reason
	}
	if ofSidecars, initializing := s.addInitContainers(pod); !initializing || podstate.ConditionTrue(pod, corev1.PodInitialized) {
		s.restarts = ofSidecars
		s.addContainers(pod)
	}
	switch {
	case pod.DeletionTimestamp == nil:
	case pod.Status.Reason == "NodeLost":
		s.status = "Unknown"
	case !podstate.Finished(pod):
		s.status = "Terminating"
	}
	return s
}

// addInitContainers stops at the first init container that has not finished.
func (s *summary) addInitContainers(pod *corev1.Pod) (ofSidecars restarts, initializing bool) {
	sidecars := map[string]bool{}
	for i := range pod.Spec.InitContainers {
		if c := &pod.Spec.InitContainers[i]; podresources.IsSidecar(c) {
			sidecars[c.Name] = true
			s.total++
		}
	}
	for i := range pod.Status.InitContainerStatuses {
		c := &pod.Status.InitContainerStatuses[i]
		s.restarts.add(c)
		if sidecars[c.Name] {
			ofSidecars.add(c)
		}
		switch ended, waiting := c.State.Terminated, c.State.Waiting; {
		case ended != nil && ended.ExitCode == 0:
			continue
		case sidecars[c.Name] && ptr.Deref(c.Started, false):
			s.ready += check.Count(c.Ready)
			continue
		case ended != nil:
			s.status = "Init:" + terminationReason(ended)
		case waiting != nil && waiting.Reason != "" && waiting.Reason != "PodInitializing":
			s.status = "Init:" + waiting.Reason
		default:
			s.status = fmt.Sprintf("Init:%d/%d", i, len(pod.Spec.InitContainers))
		}
		return ofSidecars, true
	}
	return ofSidecars, false
}

// addContainers shows the state of the first container that is not running.
func (s *summary) addContainers(pod *corev1.Pod) {
	var first, firstFailure string
	running := 0
	for i := range pod.Status.ContainerStatuses {
		c := &pod.Status.ContainerStatuses[i]
		s.restarts.add(c)
		switch ended, waiting := c.State.Terminated, c.State.Waiting; {
		case waiting != nil && waiting.Reason != "":
			fill.Zero(&first, waiting.Reason)
		case ended != nil:
			fill.Zero(&first, terminationReason(ended))
			if ended.ExitCode != 0 {
				fill.Zero(&firstFailure, terminationReason(ended))
			}
		case c.Ready && c.State.Running != nil:
			running++
		}
	}
	s.ready += running
	switch s.status = cmp.Or(first, s.status); {
	case s.status != "Completed":
	case running > 0 && podstate.Ready(pod):
		s.status = "Running"
	case firstFailure != "":
		s.status = firstFailure
	case running > 0:
		s.status = "NotReady"
	}
}

func terminationReason(state *corev1.ContainerStateTerminated) string {
	if state.Signal != 0 {
		return cmp.Or(state.Reason, fmt.Sprintf("Signal:%d", state.Signal))
	}
	return cmp.Or(state.Reason, fmt.Sprintf("ExitCode:%d", state.ExitCode))
}
