package podsummary

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/podstate"
)

// Health is the stage of an object's life that a status stands for.
type Health string

// The stages.
const (
	Waiting Health = "Waiting"
	Unready Health = "Unready"
	Ready   Health = "Ready"
	Failed  Health = "Failed"
	Done    Health = "Done"
	Ending  Health = "Ending"
	Gone    Health = "Gone"
)

// startingReasons are those for which a container waits when nothing is wrong.
var startingReasons = []string{"", "ContainerCreating", "PodInitializing"}

// HealthOf returns a pod's stage.
func HealthOf(pod *corev1.Pod) Health {
	failing := func(c corev1.ContainerStatus) bool {
		return c.State.Waiting != nil && !slices.Contains(startingReasons, c.State.Waiting.Reason) || c.State.Terminated != nil && c.State.Terminated.ExitCode != 0
	}
	switch status := &pod.Status; {
	case status.Phase == corev1.PodSucceeded:
		return Done
	case pod.DeletionTimestamp != nil:
		return Ending
	case podstate.Ready(pod):
		return Ready
	case status.Phase == corev1.PodFailed || slices.ContainsFunc(status.InitContainerStatuses, failing) || slices.ContainsFunc(status.ContainerStatuses, failing):
		return Failed
	case pod.Spec.NodeName == "":
		return Waiting
	}
	return Unready
}
