// Package podsummary says in a word how a pod is doing, for tables, the history and the page.
package podsummary

import (
	"cmp"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/podresources"
	"github.com/minicp-dev/minicp/internal/podstate"
)

// Restarts sums those of a pod's containers.
type Restarts struct {
	Count  int32
	Latest time.Time
}

func (r *Restarts) add(c *corev1.ContainerStatus) {
	r.Count += c.RestartCount
	if last := c.LastTerminationState.Terminated; last != nil && last.FinishedAt.After(r.Latest) {
		r.Latest = last.FinishedAt.Time
	}
}

// Summary is a pod as `kubectl get` shows it.
type Summary struct {
	Status       string
	Ready, Total int
	Restarts     Restarts
}

// Of summarizes a pod.
func Of(pod *corev1.Pod) Summary {
	s := Summary{Status: cmp.Or(pod.Status.Reason, string(pod.Status.Phase)), Total: len(pod.Spec.Containers)}
	if scheduled := podstate.Condition(&pod.Status, corev1.PodScheduled); scheduled != nil && scheduled.Reason == corev1.PodReasonSchedulingGated {
		s.Status = scheduled.Reason
	}
	if ofSidecars, initializing := s.addInitContainers(pod); !initializing || podstate.ConditionTrue(pod, corev1.PodInitialized) {
		s.Restarts = ofSidecars
		s.addContainers(pod)
	}
	switch {
	case pod.DeletionTimestamp == nil:
	case pod.Status.Reason == "NodeLost":
		s.Status = "Unknown"
	case !podstate.Finished(pod):
		s.Status = "Terminating"
	}
	return s
}

// addInitContainers stops at the first init container that has not finished.
func (s *Summary) addInitContainers(pod *corev1.Pod) (ofSidecars Restarts, initializing bool) {
	sidecars := map[string]bool{}
	for i := range pod.Spec.InitContainers {
		if c := &pod.Spec.InitContainers[i]; podresources.IsSidecar(c) {
			sidecars[c.Name] = true
			s.Total++
		}
	}
	for i := range pod.Status.InitContainerStatuses {
		c := &pod.Status.InitContainerStatuses[i]
		s.Restarts.add(c)
		if sidecars[c.Name] {
			ofSidecars.add(c)
		}
		switch ended, waiting := c.State.Terminated, c.State.Waiting; {
		case ended != nil && ended.ExitCode == 0:
			continue
		case sidecars[c.Name] && ptr.Deref(c.Started, false):
			if c.Ready {
				s.Ready++
			}
			continue
		case ended != nil:
			s.Status = "Init:" + terminationReason(ended)
		case waiting != nil && waiting.Reason != "" && waiting.Reason != "PodInitializing":
			s.Status = "Init:" + waiting.Reason
		default:
			s.Status = fmt.Sprintf("Init:%d/%d", i, len(pod.Spec.InitContainers))
		}
		return ofSidecars, true
	}
	return ofSidecars, false
}

// addContainers shows the state of the first container that is not running.
func (s *Summary) addContainers(pod *corev1.Pod) {
	var first, firstFailure string
	running := 0
	for i := range pod.Status.ContainerStatuses {
		c := &pod.Status.ContainerStatuses[i]
		s.Restarts.add(c)
		switch ended, waiting := c.State.Terminated, c.State.Waiting; {
		case waiting != nil && waiting.Reason != "":
			first = cmp.Or(first, waiting.Reason)
		case ended != nil:
			first = cmp.Or(first, terminationReason(ended))
			if ended.ExitCode != 0 {
				firstFailure = cmp.Or(firstFailure, terminationReason(ended))
			}
		case c.Ready && c.State.Running != nil:
			running++
		}
	}
	s.Ready += running
	switch s.Status = cmp.Or(first, s.Status); {
	case s.Status != "Completed":
	case running > 0 && podstate.Ready(pod):
		s.Status = "Running"
	case firstFailure != "":
		s.Status = firstFailure
	case running > 0:
		s.Status = "NotReady"
	}
}

func terminationReason(state *corev1.ContainerStateTerminated) string {
	if state.Signal != 0 {
		return cmp.Or(state.Reason, fmt.Sprintf("Signal:%d", state.Signal))
	}
	return cmp.Or(state.Reason, fmt.Sprintf("ExitCode:%d", state.ExitCode))
}
