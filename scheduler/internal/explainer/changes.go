package explainer

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/internal/podresources"
	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/cache"
	"github.com/minicp-dev/minicp/scheduler/internal/engine"
	"github.com/minicp-dev/minicp/scheduler/internal/plugins"
)

func toSpec(text string, edit func(*corev1.PodSpec)) change {
	return change{text: text, cost: 1, pod: func(p *framework.PodInfo) { edit(&p.Pod.Spec) }}
}

// podChanges returns changes to the pod that might fix a failure. They are guesses, which the caller checks with
// the filters.
func podChanges(info *framework.PodInfo, o engine.FilterFailure) (changes []change) {
	pod, node := info.Pod, o.Node.Node
	switch o.Plugin {
	case plugins.TaintToleration{}.Name():
		for _, taint := range plugins.Untolerated(node, pod) {
			changes = append(changes, toSpec("tolerate the taint "+taint.ToString(), func(spec *corev1.PodSpec) {
				spec.Tolerations = append(spec.Tolerations, corev1.Toleration{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
			}))
		}
	case plugins.NodeAffinity{}.Name():
		for _, key := range unmetSelectors(pod, node) {
			changes = append(changes, toSpec(fmt.Sprintf("remove %s=%s from the pod's nodeSelector", key, pod.Spec.NodeSelector[key]),
				func(spec *corev1.PodSpec) { delete(spec.NodeSelector, key) }))
		}
		if a := pod.Spec.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
			changes = append(changes, toSpec("make the pod's node affinity preferred instead of required",
				func(spec *corev1.PodSpec) {
					spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = nil
				}))
		}
	case plugins.NodePorts{}.Name():
		for port := range podresources.HostPorts(pod) {
			if wanted := *port; slices.ContainsFunc(o.Node.Pods, func(other *framework.PodInfo) bool { return plugins.HoldsPort(other.Pod, port) }) {
				changes = append(changes, change{text: fmt.Sprintf("give up hostPort %d", port.HostPort), cost: 1, pod: func(p *framework.PodInfo) {
					for port := range podresources.HostPorts(p.Pod) {
						if *port == wanted {
							port.HostPort = 0
						}
					}
				}})
			}
		}
	case plugins.NodeResourcesFit{}.Name():
		return smallerRequests(o)
	case (*plugins.PodTopologySpread)(nil).Name():
		for i, constraint := range pod.Spec.TopologySpreadConstraints {
			if constraint.WhenUnsatisfiable == corev1.DoNotSchedule {
				changes = append(changes, toSpec(fmt.Sprintf("make the spread over %s ScheduleAnyway", constraint.TopologyKey),
					func(spec *corev1.PodSpec) {
						spec.TopologySpreadConstraints[i].WhenUnsatisfiable = corev1.ScheduleAnyway
					}))
			}
		}
	case (*plugins.InterPodAffinity)(nil).Name():
		return relaxedAffinity(pod)
	}
	return changes
}

func unmetSelectors(pod *corev1.Pod, node *corev1.Node) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(pod.Spec.NodeSelector)), func(key string) bool {
		value, ok := node.Labels[key]
		return ok && value == pod.Spec.NodeSelector[key]
	})
}

func smallerRequests(o engine.FilterFailure) (changes []change) {
	for _, shortage := range o.Filter.(*plugins.FitFilter).Shortages(o.Node) {
		if shortage.Name == corev1.ResourcePods {
			return nil
		}
		text := fmt.Sprintf("lower the pod's %s request from %s to %s", shortage.Name, plugins.Quantity(shortage.Name, shortage.Wants), plugins.Quantity(shortage.Name, shortage.Free))
		cost := 0.5 + float64(shortage.Wants-shortage.Free)/float64(shortage.Wants)
		if shortage.Free == 0 {
			text, cost = fmt.Sprintf("request no %s", shortage.Name), 1.9
		}
		changes = append(changes, change{text: text, cost: cost, pod: func(p *framework.PodInfo) {
			switch shortage.Name {
			case corev1.ResourceCPU:
				p.Requests.MilliCPU = shortage.Free
			case corev1.ResourceMemory:
				p.Requests.Memory = shortage.Free
			case corev1.ResourceEphemeralStorage:
				p.Requests.EphemeralStorage = shortage.Free
			default:
				p.Requests.Other[slices.IndexFunc(p.Requests.Other, func(a framework.Amount) bool { return a.Name == shortage.Name })].Value = shortage.Free
			}
		}})
	}
	return changes
}

func relaxedAffinity(pod *corev1.Pod) (changes []change) {
	for rule := range cache.RulesOf(pod) {
		if rule.Weight != 0 {
			continue
		}
		kind := "affinity"
		if rule.Anti {
			kind = "anti-affinity"
		}
		text := fmt.Sprintf("make the pod's %s to %s over %s preferred instead of required", kind, metav1.FormatLabelSelector(rule.LabelSelector), rule.TopologyKey)
		changes = append(changes, toSpec(text, func(spec *corev1.PodSpec) {
			var terms *[]corev1.PodAffinityTerm
			if rule.Anti {
				terms = &spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
			} else {
				terms = &spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
			}
			*terms = slices.DeleteFunc(*terms, func(term corev1.PodAffinityTerm) bool {
				return equality.Semantic.DeepEqual(&term, rule.PodAffinityTerm)
			})
		}))
	}
	return changes
}

// clusterChanges returns changes to the node, or a pod deletion, that might fix a failure.
func clusterChanges(pod *corev1.Pod, o engine.FilterFailure) (changes []change) {
	node := o.Node.Node
	untaint := func(node *corev1.Node, key string, effect corev1.TaintEffect) {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key && t.Effect == effect })
	}
	switch o.Plugin {
	case plugins.NodeUnschedulable{}.Name():
		return []change{{text: "uncordon " + node.Name, cost: 1, node: func(node *corev1.Node) {
			node.Spec.Unschedulable = false
			untaint(node, corev1.TaintNodeUnschedulable, corev1.TaintEffectNoSchedule)
		}}}
	case plugins.TaintToleration{}.Name():
		for _, taint := range plugins.Untolerated(node, pod) {
			text := fmt.Sprintf("remove the taint %s from %s", taint.ToString(), node.Name)
			if strings.HasPrefix(taint.Key, "node.kubernetes.io/") {
				text = fmt.Sprintf("clear the condition that taints %s with %s", node.Name, taint.ToString())
			}
			changes = append(changes, change{text: text, cost: 1.1, node: func(node *corev1.Node) { untaint(node, taint.Key, taint.Effect) }})
		}
		return changes
	case plugins.NodeAffinity{}.Name():
		for _, key := range unmetSelectors(pod, node) {
			// Suggest only missing labels. An existing one describes the node, such as its zone.
			if _, has := node.Labels[key]; !has {
				value := pod.Spec.NodeSelector[key]
				changes = append(changes, change{
					text: fmt.Sprintf("label %s with %s=%s", node.Name, key, value), cost: 1.1,
					node: func(node *corev1.Node) { metav1.SetMetaDataLabel(&node.ObjectMeta, key, value) },
				})
			}
		}
		return changes
	}
	if describer, ok := o.Filter.(framework.Describer); ok && o.PreFilterStatus == nil {
		_, responsible := describer.Describe(o.Node)
		for _, other := range responsible {
			if other.Group != 0 {
				return []change{{text: "delete pod " + other.Pod.Namespace + "/" + other.Pod.Name, cost: 1.4, delete: other.Pod.UID}}
			}
		}
	}
	return nil
}
