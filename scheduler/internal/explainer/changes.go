package explainer

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/internal/nodepool"
	"github.com/minicp-dev/minicp/internal/podresources"
	"github.com/minicp-dev/minicp/scheduler/explain"
	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/cache"
	"github.com/minicp-dev/minicp/scheduler/internal/engine"
	"github.com/minicp-dev/minicp/scheduler/internal/plugins"
)

// A change is one thing that a user could do. Suggestions are ranked by the sum of their changes' costs.
type change struct {
	explain.Action
	text string
	cost float64
}

// The costs put a mistake's correction first, then what an operator can undo, then edits, then what harms other pods.
const (
	costTypo       = 0.4
	costReversible = 0.6
	costRepair     = 0.8
	costEdit       = 1
	costPreempt    = 1.4
	costDelete     = 2
)

// podChanges returns changes to the pod that might fix a failure. They are guesses, which the caller checks with
// the filters.
func (x explainer) podChanges(pod *corev1.Pod, o engine.FilterFailure) (changes []change) {
	node := o.Node.Node
	add := func(action explain.Action, format string, args ...any) {
		changes = append(changes, change{action, fmt.Sprintf(format, args...), costEdit})
	}
	switch o.Plugin {
	case plugins.TaintToleration{}.Name():
		for _, taint := range plugins.Untolerated(node, pod) {
			if !lasting(taint) {
				return nil
			}
			add(explain.Action{Type: explain.Tolerate, Taint: &taint}, "tolerate the taint %s", taint.ToString())
		}
	case plugins.NodeAffinity{}.Name():
		if len(x.typos) > 0 && equality.Semantic.DeepEqual(pod.Spec.NodeSelector, x.pod.Pod.Spec.NodeSelector) &&
			equality.Semantic.DeepEqual(requiredAffinity(pod), requiredAffinity(x.pod.Pod)) {
			return x.typos
		}
		for _, key := range unmetSelectors(pod, node) {
			add(explain.Action{Type: explain.RemoveSelector, Key: key}, "remove %s=%s from the pod's nodeSelector", key, pod.Spec.NodeSelector[key])
		}
		if requiredAffinity(pod) != nil {
			add(explain.Action{Type: explain.PreferNodeAffinity}, "make the pod's node affinity preferred instead of required")
		}
	case plugins.NodePorts{}.Name():
		for port := range podresources.HostPorts(pod) {
			if !pod.Spec.HostNetwork && slices.ContainsFunc(o.Node.Pods, func(other *framework.PodInfo) bool { return plugins.HoldsPort(other.Pod, port) }) {
				add(explain.Action{Type: explain.RemoveHostPort, Number: port.HostPort}, "give up hostPort %d", port.HostPort)
			}
		}
	case plugins.NodeResourcesFit{}.Name():
		return x.smallerRequests(pod, o)
	case (*plugins.PodTopologySpread)(nil).Name():
		for _, constraint := range pod.Spec.TopologySpreadConstraints {
			if constraint.WhenUnsatisfiable == corev1.DoNotSchedule {
				add(explain.Action{Type: explain.PreferSpread, Key: constraint.TopologyKey}, "make the spread over %s ScheduleAnyway", constraint.TopologyKey)
			}
		}
	case (*plugins.InterPodAffinity)(nil).Name():
		for rule := range cache.RulesOf(pod) {
			kind, action := "affinity", explain.Action{Type: explain.PreferAffinity, Key: rule.TopologyKey}
			if rule.Anti {
				kind, action.Type = "anti-affinity", explain.PreferAntiAffinity
			}
			if rule.Weight == 0 {
				add(action, "make the pod's %s to %s over %s preferred instead of required", kind, metav1.FormatLabelSelector(rule.LabelSelector), rule.TopologyKey)
			}
		}
	}
	return changes
}

func unmetSelectors(pod *corev1.Pod, node *corev1.Node) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(pod.Spec.NodeSelector)), func(key string) bool {
		value, ok := node.Labels[key]
		return ok && value == pod.Spec.NodeSelector[key]
	})
}

// smallerRequests corrects a unit, or trims a request by at most a third. A pod that asks for devices is only cut down
// to what a whole node has.
func (x explainer) smallerRequests(pod *corev1.Pod, o engine.FilterFailure) (changes []change) {
	for _, shortage := range o.Filter.(*plugins.FitFilter).Shortages(o.Node) {
		name, target := shortage.Name, roundDown(shortage.Name, shortage.Free)
		if typo, ok := x.wrongUnit(pod, name); ok {
			changes = append(changes, typo)
			continue
		}
		if podresources.IsExtended(name) {
			if target = shortage.Allocatable; target == 0 || shortage.Wants <= x.largest(name) {
				return nil
			}
		} else if name == corev1.ResourcePods || target < shortage.Wants-shortage.Wants/3 || shortage.Wants != x.pod.Requests.Get(name) {
			return nil
		}
		old, value := plugins.Quantity(name, shortage.Wants).String(), plugins.Quantity(name, target).String()
		changes = append(changes, change{explain.Action{Type: explain.LowerRequest, Key: string(name), Old: old, Value: value},
			fmt.Sprintf("lower the pod's %s request from %s to %s", name, old, value), costEdit + float64(shortage.Wants-target)/float64(shortage.Wants)})
	}
	return changes
}

// roundDown returns an amount that a person would write.
func roundDown(name corev1.ResourceName, value int64) int64 {
	step := int64(1 << 20)
	if name == corev1.ResourceCPU {
		step = 1
	}
	switch {
	case value < 500*step:
	case name == corev1.ResourceCPU:
		step = 50
	default:
		step *= 64
	}
	return value - value%step
}

// largest returns the most that any node has of a resource.
func (x explainer) largest(name corev1.ResourceName) (most int64) {
	for _, node := range x.cache.Nodes() {
		most = max(most, node.Allocatable.Get(name))
	}
	return most
}

// wrongUnit finds a request that no node could meet, and whose number is a usual one in millicores or mebibytes.
func (x explainer) wrongUnit(pod *corev1.Pod, name corev1.ResourceName) (change, bool) {
	for _, c := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		old := c.Resources.Requests[name]
		usual := name == corev1.ResourceCPU && old.Value() >= 50 && old.MilliValue()%5000 == 0 || name == corev1.ResourceMemory && old.Value() >= 100e9
		if meant := explain.InSmallerUnit(name, old); usual && podresources.Amount(name, old) > x.largest(name) {
			return change{explain.Action{Type: explain.CorrectUnit, Key: string(name), Old: old.String(), Value: meant.String()},
				fmt.Sprintf("change the %s request from %s to %s", name, &old, &meant), costTypo}, true
		}
	}
	return change{}, false
}

// clusterChanges returns changes to the node, or a pod deletion, that might fix a failure.
func (x explainer) clusterChanges(pod *framework.PodInfo, o engine.FilterFailure) (changes []change) {
	node := o.Node.Node
	switch o.Plugin {
	case plugins.NodeUnschedulable{}.Name():
		return []change{{explain.Action{Type: explain.Uncordon, Node: node.Name}, "uncordon " + node.Name, costReversible}}
	case plugins.TaintToleration{}.Name():
		taint := plugins.Untolerated(node, pod.Pod)[0]
		switch {
		case strings.HasPrefix(taint.Key, "node.kubernetes.io/"):
			return []change{{explain.Action{Type: explain.RepairNode, Node: node.Name, Taint: &taint},
				fmt.Sprintf("repair %s, which has the taint %s", node.Name, taint.Key), costRepair}}
		case lasting(taint) && !x.reservesPool(node, taint):
			return []change{{explain.Action{Type: explain.Untaint, Node: node.Name, Taint: &taint},
				fmt.Sprintf("remove the taint %s from %s", taint.ToString(), node.Name), costReversible}}
		}
		return nil
	case plugins.NodeAffinity{}.Name():
		for _, key := range unmetSelectors(pod.Pod, node) {
			// Suggest only missing labels. An existing one describes the node, such as its zone.
			if _, has := node.Labels[key]; !has && len(x.typos) == 0 {
				value := pod.Pod.Spec.NodeSelector[key]
				changes = append(changes, change{explain.Action{Type: explain.LabelNode, Node: node.Name, Key: key, Value: value},
					fmt.Sprintf("label %s with %s=%s", node.Name, key, value), costReversible})
			}
		}
		return changes
	}
	if describer, ok := o.Filter.(framework.Describer); ok && o.PreFilterStatus == nil {
		_, responsible := describer.Describe(o.Node)
		for _, other := range responsible {
			// A controller would only make the pod again.
			if other.Group != 0 && other.Priority <= pod.Priority && len(other.Pod.OwnerReferences) == 0 {
				return []change{{explain.Action{Type: explain.DeletePod, Pod: new(Ref(other))}, "delete pod " + other.Pod.Namespace + "/" + other.Pod.Name, costDelete}}
			}
		}
	}
	return nil
}

// reservesPool reports whether a node's pool has other nodes, and all of them have its taint.
func (x explainer) reservesPool(node *corev1.Node, taint corev1.Taint) (reserves bool) {
	pool := nodepool.Of(node)
	for _, other := range x.cache.Nodes() {
		if other.Node.Name != node.Name && nodepool.Of(other.Node) == pool {
			if reserves = slices.ContainsFunc(other.Node.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }); !reserves {
				break
			}
		}
	}
	return reserves
}
