package plugins

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/queue"
)

// Unimplemented stands in for a plugin that minicp lacks. It keeps the pods that
// need that plugin Pending, and tells them why.
type Unimplemented struct {
	name, reason string
	needed       func(*corev1.Pod) bool
}

// GangScheduling rejects pods that are to be placed as a group.
func GangScheduling() Unimplemented {
	return Unimplemented{
		"GangScheduling", "minicp does not implement pod groups (spec.schedulingGroup)",
		func(pod *corev1.Pod) bool { return pod.Spec.SchedulingGroup != nil },
	}
}

// Name implements framework.Plugin.
func (u Unimplemented) Name() string { return u.name }

// PreFilter implements framework.FilterPlugin.
func (u Unimplemented) PreFilter(pod *framework.PodInfo, _ framework.Snapshot) (framework.Filter, *framework.Status) {
	if !u.needed(pod.Pod) {
		return nil, nil
	}
	status := framework.Unresolvable(u.reason)
	return rejectAll{status}, status
}

type rejectAll struct{ status *framework.Status }

func (f rejectAll) Filter(*framework.NodeInfo) *framework.Status { return f.status }
func (rejectAll) CouldHelp(framework.Change) bool                { return false }

func (rejectAll) EventsToRegister() queue.EventKind { return 0 }
