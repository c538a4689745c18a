// Package plugins holds the built-in plugins that look at nodes and pods. Their
// names, reasons and arithmetic are those that Kubernetes documents.
package plugins

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/scheduler/framework"
)

// nodeLocal marks a plugin as an engine.NodeLocal.
type nodeLocal struct{}

func (nodeLocal) NodeLocal() {}

// described is a Filter made of two functions.
type described struct {
	framework.FilterFunc
	describe func(*framework.NodeInfo) (string, []*framework.PodInfo)
}

func (d described) Describe(node *framework.NodeInfo) (string, []*framework.PodInfo) {
	return d.describe(node)
}

// rejectIf returns a filter that gives one status.
func rejectIf(status *framework.Status, rejects func(*framework.NodeInfo) bool) framework.FilterFunc {
	return func(node *framework.NodeInfo) *framework.Status {
		if rejects(node) {
			return status
		}
		return nil
	}
}

// SchedulingGates holds back a pod that has gates.
type SchedulingGates struct{}

// Name implements framework.Plugin.
func (SchedulingGates) Name() string { return "SchedulingGates" }

// PreEnqueue implements framework.PreEnqueuePlugin.
func (SchedulingGates) PreEnqueue(pod *corev1.Pod) *framework.Status {
	if len(pod.Spec.SchedulingGates) == 0 {
		return nil
	}
	var names []string
	for _, gate := range pod.Spec.SchedulingGates {
		names = append(names, gate.Name)
	}
	return framework.Unresolvable(fmt.Sprintf("waiting for scheduling gates: %v", names))
}

// NodeUnschedulable keeps pods off cordoned nodes.
type NodeUnschedulable struct{ nodeLocal }

// Name implements framework.Plugin.
func (NodeUnschedulable) Name() string { return "NodeUnschedulable" }

// PreFilter implements framework.FilterPlugin.
func (NodeUnschedulable) PreFilter(pod *framework.PodInfo, _ framework.Snapshot) (framework.Filter, *framework.Status) {
	if podstate.Tolerates(pod.Pod, &corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}) {
		return nil, nil
	}
	return described{
		rejectIf(framework.Unresolvable("node(s) were unschedulable"), func(node *framework.NodeInfo) bool { return node.Node.Spec.Unschedulable }),
		func(*framework.NodeInfo) (string, []*framework.PodInfo) { return "the node is cordoned", nil },
	}, nil
}

// NodeName keeps a pod to the node that it names.
type NodeName struct{ nodeLocal }

// Name implements framework.Plugin.
func (NodeName) Name() string { return "NodeName" }

// PreFilter implements framework.FilterPlugin.
func (NodeName) PreFilter(pod *framework.PodInfo, _ framework.Snapshot) (framework.Filter, *framework.Status) {
	name := pod.Pod.Spec.NodeName
	if name == "" {
		return nil, nil
	}
	return rejectIf(framework.Unresolvable("node(s) didn't match the requested node name"),
		func(node *framework.NodeInfo) bool { return node.Node.Name != name }), nil
}

// TaintToleration keeps pods off nodes whose taints they do not tolerate.
type TaintToleration struct{ nodeLocal }

// Name implements framework.Plugin.
func (TaintToleration) Name() string { return "TaintToleration" }

// PreFilter implements framework.FilterPlugin.
func (TaintToleration) PreFilter(info *framework.PodInfo, _ framework.Snapshot) (framework.Filter, *framework.Status) {
	pod := info.Pod
	return described{
		rejectIf(framework.Unresolvable("node(s) had untolerated taint(s)"), func(node *framework.NodeInfo) bool { return hasUntoleratedTaint(node.Node, pod) }),
		func(node *framework.NodeInfo) (string, []*framework.PodInfo) {
			var taints []string
			for _, taint := range Untolerated(node.Node, pod) {
				taints = append(taints, taint.ToString())
			}
			return "the pod does not tolerate " + strings.Join(taints, ", "), nil
		},
	}, nil
}

// RawScore counts the untolerated PreferNoSchedule taints.
func (TaintToleration) RawScore(info *framework.PodInfo) func(*framework.NodeInfo) int64 {
	pod := info.Pod
	return func(node *framework.NodeInfo) (count int64) {
		for i := range node.Node.Spec.Taints {
			if taint := &node.Node.Spec.Taints[i]; taint.Effect == corev1.TaintEffectPreferNoSchedule && !podstate.Tolerates(pod, taint) {
				count++
			}
		}
		return count
	}
}

// Normalize gives the fewest taints the best score.
func (TaintToleration) Normalize(scores []int64) {
	scaleToMax(scores)
	for i := range scores {
		scores[i] = framework.MaxScore - scores[i]
	}
}

func scaleToMax(scores []int64) {
	if top := slices.Max(scores); top > 0 {
		for i := range scores {
			scores[i] = scores[i] * framework.MaxScore / top
		}
	}
}

// Untolerated returns the taints that keep a pod off a node.
func Untolerated(node *corev1.Node, pod *corev1.Pod) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(taint corev1.Taint) bool { return !blocks(&taint, pod) })
}

func hasUntoleratedTaint(node *corev1.Node, pod *corev1.Pod) bool {
	for i := range node.Spec.Taints {
		if blocks(&node.Spec.Taints[i], pod) {
			return true
		}
	}
	return false
}

func blocks(taint *corev1.Taint, pod *corev1.Pod) bool {
	return taint.Effect != corev1.TaintEffectPreferNoSchedule && !podstate.Tolerates(pod, taint)
}
