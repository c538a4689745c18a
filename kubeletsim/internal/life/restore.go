package life

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
)

func reportsSandbox() bool { return features.Enabled(features.PodReadyToStartContainersCondition) }

// triedContainers tells whether the status shows an attempt to start a container, which takes a sandbox.
func (p *pod) triedContainers() bool {
	return slices.ContainsFunc(slices.Concat(p.status.InitContainerStatuses, p.status.ContainerStatuses), func(c corev1.ContainerStatus) bool {
		return c.State.Waiting == nil || c.State.Waiting.Reason != p.creating()
	})
}

func (p *pod) restoreContainers() {
	if condition := podstate.Condition(&p.Status, corev1.PodReadyToStartContainers); condition != nil && condition.Status == corev1.ConditionTrue {
		p.sandbox = cmp.Or(p.Checkpoint.Sandbox, condition.LastTransitionTime.Time, p.Now)
	} else if p.status.PodIP != "" && !p.Spec.HostNetwork || !reportsSandbox() && p.triedContainers() {
		p.sandbox = p.status.StartTime.Time
	}
	VisitContainers(p.Pod, func(spec *corev1.Container, role behavior.Role, status *corev1.ContainerStatus) {
		c := &container{spec: spec, role: role}
		p.containers = append(p.containers, c)
		if status == nil || status.State == (corev1.ContainerState{}) {
			c.status = corev1.ContainerStatus{Name: spec.Name, Image: spec.Image, VolumeMounts: mountStatuses(spec)}
			c.setStarted(false)
			c.wait(p.creating(), "")
			p.observe(c)
			return
		}
		c.status = *status
		if saved, ok := p.Checkpoint.Containers[spec.Name]; ok && saved.Of == c.identity() {
			c.ContainerCheckpoint = saved
		} else {
			p.inferFromStatus(c)
		}
		if p.observe(c); c.running() {
			p.invalidateProbeResults(c)
		}
	})
}

// inferFromStatus rebuilds a missing checkpoint from the status. Times are accurate to a second, and probe counts are
// lost.
func (p *pod) inferFromStatus(c *container) {
	if c.status.RestartCount > 0 {
		first, longest := restartBackoffs()
		c.Backoff = min(first<<min(c.status.RestartCount-1, 10), longest)
	}
	state, last := c.status.State, c.status.LastTerminationState.Terminated
	if state.Running != nil {
		c.Since = state.Running.StartedAt.Time
		c.AwaitsPostStart = c.spec.Lifecycle != nil && c.spec.Lifecycle.PostStart != nil && c.spec.StartupProbe == nil && !ptr.Deref(c.status.Started, true)
	} else if ended := state.Terminated; ended != nil && !p.finished(c) {
		c.Since = ended.FinishedAt.Time
		if c.Since.Sub(ended.StartedAt.Time) > backoffResetAfter {
			c.Backoff = 0
		}
	} else if state.Waiting != nil && state.Waiting.Reason == crashLoopBackOff && last != nil {
		var shown string
		if _, err := fmt.Sscanf(state.Waiting.Message, "back-off %s", &shown); err == nil {
			c.Backoff, _ = time.ParseDuration(shown)
		}
		c.Next = last.FinishedAt.Add(c.Backoff)
	}
}

// invalidateProbeResults resets a container's probe results in two cases: the kubelet was restarted with ForgetProbes,
// or the node lifecycle controller marked the pod unready.
func (p *pod) invalidateProbeResults(c *container) {
	if probe := c.spec.ReadinessProbe; p.ForgetProbes {
		soon := Probe{Due: p.Now.Add(time.Second)}
		c.Liveness = Probe{}
		if c.spec.StartupProbe != nil {
			c.status.Started, c.status.Ready, c.Startup, c.Readiness = new(false), false, soon, Probe{}
		} else if probe != nil {
			c.status.Ready = !c.status.Ready
			if c.status.Ready {
				soon.Streak = probe.FailureThreshold - 1
			}
			c.Readiness = soon
		}
	} else if probe != nil && c.status.Ready && p.markedUnready() {
		c.status.Ready, c.Readiness = false, Probe{Due: p.Now}
	}
}

// markedUnready reports whether the node lifecycle controller set Ready to False while the kubelet was down.
func (p *pod) markedUnready() bool {
	ready := podstate.Condition(&p.Pod.Status, corev1.PodReady)
	return ready != nil && ready.Status != corev1.ConditionTrue && ready.Reason != gatesNotReady && podstate.ConditionTrue(p.Pod, corev1.ContainersReady)
}

func mountStatuses(spec *corev1.Container) (mounts []corev1.VolumeMountStatus) {
	for _, mount := range spec.VolumeMounts {
		status := corev1.VolumeMountStatus{Name: mount.Name, MountPath: mount.MountPath, ReadOnly: mount.ReadOnly}
		if mount.ReadOnly {
			status.RecursiveReadOnly = new(corev1.RecursiveReadOnlyDisabled)
			if ptr.Deref(mount.RecursiveReadOnly, corev1.RecursiveReadOnlyDisabled) != corev1.RecursiveReadOnlyDisabled {
				status.RecursiveReadOnly = new(corev1.RecursiveReadOnlyEnabled)
			}
		}
		mounts = append(mounts, status)
	}
	return mounts
}
