package life

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
)

const (
	gatesNotReady   = "ReadinessGatesNotReady"
	sandboxNotReady = "PodSandboxNotReady"
)

// generateStatus derives the phase, addresses and conditions from the containers' states.
func (p *pod) generateStatus() {
	status := &p.status
	status.InitContainerStatuses, status.ContainerStatuses, status.EphemeralContainerStatuses = nil, nil, nil
	for _, c := range p.containers {
		list := &status.ContainerStatuses
		if c.isInit() {
			list = &status.InitContainerStatuses
		} else if c.role == behavior.Ephemeral {
			list = &status.EphemeralContainerStatuses
		}
		*list = append(*list, c.status)
	}
	slices.SortFunc(status.ContainerStatuses, func(a, b corev1.ContainerStatus) int { return strings.Compare(a.Name, b.Name) })
	if status.HostIP == "" {
		status.HostIP, status.HostIPs = p.HostIP, []corev1.HostIP{{IP: p.HostIP}}
	}
	if p.Spec.HostNetwork && status.PodIP == "" {
		status.PodIP, status.PodIPs = p.HostIP, []corev1.PodIP{{IP: p.HostIP}}
	}
	// As with a real kubelet, the pod IP appears after the first attempt to start a container.
	p.out.NeedsIP = status.PodIP == "" && !p.sandbox.IsZero() && slices.ContainsFunc(p.containers, func(c *container) bool {
		return c.status.State.Waiting == nil || c.status.State.Waiting.Reason != p.creating()
	})
	status.NominatedNodeName = ""
	status.Phase = p.phase()
	if status.Phase == corev1.PodFailed && p.killed() {
		status.Reason, status.Message = p.failure, p.failureMessage()
	}
	p.setConditions()
}

func (p *pod) phase() corev1.PodPhase {
	running, pending, failed := false, false, p.killed()
	for _, c := range p.containers {
		running = running || c.running()
		pending = pending || c.role == behavior.Main && c.status.ContainerID == "" && !c.removed()
		if ended := c.status.State.Terminated; c.role == behavior.Main || c.role == behavior.Init {
			failed = failed || ended == nil || ended.ExitCode != 0
		}
	}
	switch {
	case !p.stopping.IsZero() && !running && failed:
		return corev1.PodFailed
	case !p.stopping.IsZero() && !running:
		return corev1.PodSucceeded
	case pending && p.Pod.Status.Phase != corev1.PodRunning:
		return corev1.PodPending
	}
	return corev1.PodRunning
}

func (p *pod) names(pick func(*container) bool) (names []string) {
	for _, c := range p.containers {
		if pick(c) {
			names = append(names, c.spec.Name)
		}
	}
	return names
}

func neverCreated(c *container) bool { return c.role == behavior.Main && c.status.ContainerID == "" }

func (p *pod) setConditions() {
	// cause is the reason and message of a condition. An empty reason means that the condition is True.
	type cause struct{ reason, message string }
	var initialized, containers cause
	if !p.initialized() && !podstate.ConditionTrue(p.Pod, corev1.PodInitialized) {
		incomplete := p.names(func(c *container) bool { return c.isInit() && !c.unblocksNext() })
		initialized = cause{"ContainersNotInitialized", fmt.Sprintf("containers with incomplete status: %s", incomplete)}
	}
	unready := p.names(func(c *container) bool {
		return (c.role == behavior.Main || c.role == behavior.Sidecar) && !c.status.Ready
	})
	switch phase := p.status.Phase; {
	case phase == corev1.PodSucceeded:
		containers.reason = "PodCompleted"
	case p.killed(), phase == corev1.PodFailed && (p.initFailed() || !slices.ContainsFunc(p.containers, neverCreated)):
		containers.reason = "PodFailed"
	case len(unready) > 0:
		containers = cause{"ContainersNotReady", fmt.Sprintf("containers with unready status: %s", unready)}
	}
	ready := containers
	if unmet := p.unmetGates(); ready.reason == "" && unmet != "" {
		ready = cause{gatesNotReady, unmet}
	}

	own := make([]corev1.PodCondition, 0, 6)
	set := func(kind corev1.PodConditionType, isTrue bool, f cause) {
		condition := corev1.PodCondition{
			Type: kind, Status: corev1.ConditionFalse, Reason: f.reason, Message: f.message,
			ObservedGeneration: p.status.ObservedGeneration, LastTransitionTime: *timestamp(p.changedAt),
		}
		if isTrue {
			condition.Status = corev1.ConditionTrue
		}
		if old := podstate.Condition(&p.Pod.Status, kind); old != nil && old.Status == condition.Status {
			condition.LastTransitionTime = old.LastTransitionTime
		}
		own = append(own, condition)
	}
	if pending := p.resizePending; pending != nil {
		set(corev1.PodResizePending, true, cause{pending.reason, pending.message})
	}
	if p.resizeInProgress() {
		set(corev1.PodResizeInProgress, true, cause{})
	}
	if p.status.Reason == preempting {
		set(corev1.DisruptionTarget, true, cause{corev1.PodReasonTerminationByKubelet, "Pod was preempted by Kubelet to accommodate a critical pod."})
	}
	finished := p.status.Phase == corev1.PodSucceeded || p.status.Phase == corev1.PodFailed
	switch {
	case !reportsSandbox():
	case p.sandbox.IsZero():
		set(corev1.PodReadyToStartContainers, false, cause{sandboxNotReady, "no pod sandbox exists"})
	case finished:
		set(corev1.PodReadyToStartContainers, false, cause{sandboxNotReady, "pod sandbox is not ready"})
	default:
		set(corev1.PodReadyToStartContainers, true, cause{})
	}
	if p.status.Phase == corev1.PodSucceeded {
		set(corev1.PodInitialized, true, containers)
	} else {
		set(corev1.PodInitialized, initialized.reason == "", initialized)
	}
	set(corev1.PodReady, ready.reason == "", ready)
	set(corev1.ContainersReady, containers.reason == "", containers)
	set(corev1.PodScheduled, true, cause{})
	if slices.ContainsFunc(p.containers, (*container).mayRestartAll) {
		// Removing the containers takes no time, so this is never seen to be True.
		set(corev1.AllContainersRestarting, false, cause{})
		own[len(own)-1].ObservedGeneration = 0
	}

	p.status.Conditions = append(slices.DeleteFunc(slices.Clone(p.status.Conditions), func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodResizePending || c.Type == corev1.PodResizeInProgress ||
			slices.ContainsFunc(own, func(mine corev1.PodCondition) bool { return mine.Type == c.Type })
	}), own...)
}

func (p *pod) unmetGates() string {
	if p.IgnoreReadinessGates {
		return ""
	}
	var unmet []string
	for _, gate := range p.Spec.ReadinessGates {
		if condition := podstate.Condition(&p.Pod.Status, gate.ConditionType); condition == nil {
			unmet = append(unmet, fmt.Sprintf("corresponding condition of pod readiness gate %q does not exist.", gate.ConditionType))
		} else if condition.Status != corev1.ConditionTrue {
			unmet = append(unmet, fmt.Sprintf(`the status of pod readiness gate %q is not "True", but %s`, gate.ConditionType, condition.Status))
		}
	}
	return strings.Join(unmet, ", ")
}
