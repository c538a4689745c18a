package life

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/podresources"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
)

// ContainerCheckpoint is the state of one attempt of a container that its status does not hold.
type ContainerCheckpoint struct {
	// Of identifies the status that this checkpoint belongs to. If the status differs, the checkpoint is ignored, so a
	// replaced container inherits nothing.
	Of Identity `json:"of"`
	// Since is when the current run, wait or backoff began. Probe timelines are counted from it.
	Since time.Time `json:"since,omitzero"`
	// Next is when the run or the wait ends.
	Next time.Time `json:"next,omitzero"`
	// Backoff is how long the next restart waits, and PullBackoff the next pull.
	Backoff     time.Duration `json:"backoff,omitempty"`
	PullBackoff time.Duration `json:"pullBackoff,omitempty"`
	// Stop is set once the container has been told to stop.
	Stop Stop `json:"stop,omitzero"`
	// StartedUp is when the container was seen to have started, which is when its readiness probe first runs.
	StartedUp time.Time `json:"startedUp,omitzero"`
	Startup   Probe     `json:"startup,omitzero"`
	Readiness Probe     `json:"readiness,omitzero"`
	Liveness  Probe     `json:"liveness,omitzero"`
}

// Identity is the part of a container's status that its checkpoint depends on.
type Identity struct {
	Attempt int32  `json:"attempt"`
	State   string `json:"state"`
	Started bool   `json:"started,omitempty"`
	Ready   bool   `json:"ready,omitempty"`
}

type container struct {
	ContainerCheckpoint
	spec   *corev1.Container
	role   behavior.Role
	script behavior.Script
	status corev1.ContainerStatus
}

func (c *container) identity() Identity {
	id := Identity{Attempt: c.status.RestartCount, State: "Terminated", Started: c.started(), Ready: c.status.Ready}
	if c.running() {
		id.State = "Running"
	} else if waiting := c.status.State.Waiting; waiting != nil {
		id.State = waiting.Reason
	}
	return id
}

func (c *container) running() bool { return c.status.State.Running != nil }

func (c *container) started() bool { return ptr.Deref(c.status.Started, false) }

// setStarted leaves the field out for an ephemeral container, as a kubelet does.
func (c *container) setStarted(started bool) {
	if c.role != behavior.Ephemeral {
		c.status.Started = &started
	}
}

func (c *container) hasRun() bool {
	return c.status.State.Waiting == nil || c.status.LastTerminationState.Terminated != nil && !c.removed()
}

// finished reports whether a container has exited and will not be restarted.
func (p *pod) finished(c *container) bool {
	ended := c.status.State.Terminated
	return ended != nil && !p.restarts(c, ended.ExitCode)
}

func (c *container) isInit() bool { return c.role == behavior.Init || c.role == behavior.Sidecar }

func (c *container) unblocksNext() bool {
	if c.role == behavior.Sidecar {
		return c.started()
	}
	return c.status.State.Terminated != nil && c.status.State.Terminated.ExitCode == 0
}

// needsCheckpoint is false for most containers, because their status holds all their state.
func (c *container) needsCheckpoint() bool {
	probed := c.spec.StartupProbe != nil || c.spec.ReadinessProbe != nil || c.spec.LivenessProbe != nil
	return !c.Next.IsZero() || c.status.State.Terminated == nil && (probed && c.running() || c.status.RestartCount > 0)
}

// removed reports whether a container waits to run again after a restart of all containers.
func (c *container) removed() bool {
	last := c.status.LastTerminationState.Terminated
	return c.status.State.Waiting != nil && last != nil && last.Reason == restartingAll
}

// VisitContainers calls visit for a pod's containers in start order. status is nil until the kubelet has written one.
func VisitContainers(pod *corev1.Pod, visit func(spec *corev1.Container, role behavior.Role, status *corev1.ContainerStatus)) {
	with := func(spec *corev1.Container, role behavior.Role, statuses []corev1.ContainerStatus) {
		if i := slices.IndexFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == spec.Name }); i >= 0 {
			visit(spec, role, &statuses[i])
		} else {
			visit(spec, role, nil)
		}
	}
	for i := range pod.Spec.InitContainers {
		spec, role := &pod.Spec.InitContainers[i], behavior.Init
		if podresources.IsSidecar(spec) {
			role = behavior.Sidecar
		}
		with(spec, role, pod.Status.InitContainerStatuses)
	}
	for i := range pod.Spec.Containers {
		with(&pod.Spec.Containers[i], behavior.Main, pod.Status.ContainerStatuses)
	}
	for i := range pod.Spec.EphemeralContainers {
		with((*corev1.Container)(&pod.Spec.EphemeralContainers[i].EphemeralContainerCommon), behavior.Ephemeral, pod.Status.EphemeralContainerStatuses)
	}
}

func (p *pod) restoreContainers() {
	if condition := podstate.Condition(&p.Status, corev1.PodReadyToStartContainers); condition != nil && condition.Status == corev1.ConditionTrue {
		p.sandbox = cmp.Or(p.Checkpoint.Sandbox, condition.LastTransitionTime.Time, p.Now)
	} else if p.status.PodIP != "" && !p.Spec.HostNetwork {
		p.sandbox = p.status.StartTime.Time
	}
	VisitContainers(p.Pod, func(spec *corev1.Container, role behavior.Role, status *corev1.ContainerStatus) {
		c := &container{spec: spec, role: role, script: p.Rules.Script(p.Pod, spec, role)}
		p.containers = append(p.containers, c)
		if status == nil || status.State == (corev1.ContainerState{}) {
			c.status = corev1.ContainerStatus{Name: spec.Name, Image: spec.Image, VolumeMounts: mountStatuses(spec)}
			c.setStarted(false)
			c.wait(p.creating(), "")
			return
		}
		c.status = *status
		if saved, ok := p.Checkpoint.Containers[spec.Name]; ok && saved.Of == c.identity() {
			c.ContainerCheckpoint = saved
		} else {
			p.inferFromStatus(c)
		}
		if c.running() {
			p.invalidateProbeResults(c)
		}
	})
}

// inferFromStatus rebuilds a missing checkpoint from the status. Times are accurate to a second, and probe counts are
// lost.
func (p *pod) inferFromStatus(c *container) {
	if c.status.RestartCount > 0 {
		c.Backoff = min(firstBackoff<<min(c.status.RestartCount-1, 10), maxBackoff)
	}
	state, last := c.status.State, c.status.LastTerminationState.Terminated
	if state.Running != nil {
		c.Since = state.Running.StartedAt.Time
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
			if c.status.Ready = !c.status.Ready; c.status.Ready {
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
