package life

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/podresources"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
)

type container struct {
	ContainerCheckpoint
	spec    *corev1.Container
	role    behavior.Role
	script  behavior.Script
	status  corev1.ContainerStatus
	process Process
	// signalDue is when a live process will be sent SIGTERM.
	signalDue time.Time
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
