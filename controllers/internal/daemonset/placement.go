package daemonset

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/minicp-dev/minicp/internal/podstate"
)

const hashLabel = appsv1.DefaultDaemonSetUniqueLabelKey

// placement decides which nodes a DaemonSet's pods belong on, and builds the pods.
type placement struct {
	template *corev1.Pod
	affinity nodeaffinity.RequiredNodeAffinity
}

func newPlacement(ds *appsv1.DaemonSet, hash string) placement {
	template := podstate.FromTemplate(&ds.Spec.Template, ds, kind)
	template.Labels = labels.Merge(template.Labels, labels.Set{hashLabel: hash})
	if generation, ok := ds.Annotations[appsv1.DeprecatedTemplateGeneration]; ok {
		template.Labels["pod-template-generation"] = generation
	}

	// Daemon pods tolerate node problems, since they may be what fixes them.
	template.Spec.Tolerations = slices.Clone(template.Spec.Tolerations)
	tolerate := func(effect corev1.TaintEffect, keys ...string) {
		for _, key := range keys {
			toleration := corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: effect}
			if i := slices.IndexFunc(template.Spec.Tolerations, func(t corev1.Toleration) bool { return t.MatchToleration(&toleration) }); i >= 0 {
				template.Spec.Tolerations[i] = toleration
			} else {
				template.Spec.Tolerations = append(template.Spec.Tolerations, toleration)
			}
		}
	}
	tolerate(corev1.TaintEffectNoExecute, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable)
	tolerate(corev1.TaintEffectNoSchedule, corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure, corev1.TaintNodeUnschedulable)
	if template.Spec.HostNetwork {
		tolerate(corev1.TaintEffectNoSchedule, corev1.TaintNodeNetworkUnavailable)
	}
	return placement{template, nodeaffinity.GetRequiredNodeAffinity(template)}
}

// nodeShouldRun reports whether a pod should be started on node, and whether an existing one may stay.
func (p placement) nodeShouldRun(node *corev1.Node) (shouldRun, mayStay bool) {
	if fits, _ := p.affinity.Match(node); !fits || (p.template.Spec.NodeName != "" && p.template.Spec.NodeName != node.Name) {
		return false, false
	}
	shouldRun = true
	for i := range node.Spec.Taints {
		taint := &node.Spec.Taints[i]
		if taint.Effect == corev1.TaintEffectPreferNoSchedule || podstate.Tolerates(p.template, taint) {
			continue
		}
		if taint.Effect == corev1.TaintEffectNoExecute {
			return false, false
		}
		shouldRun = false
	}
	return shouldRun, true
}

// podFor returns a pod pinned to a node by affinity, not by nodeName, so that it still goes through the scheduler.
func (p placement) podFor(node string) *corev1.Pod {
	pod := *p.template
	pod.Spec.Affinity = pod.Spec.Affinity.DeepCopy()
	if pod.Spec.Affinity == nil {
		pod.Spec.Affinity = &corev1.Affinity{}
	}
	if pod.Spec.Affinity.NodeAffinity == nil {
		pod.Spec.Affinity.NodeAffinity = &corev1.NodeAffinity{}
	}
	pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{
			{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node}},
		}}},
	}
	return &pod
}

// nodeOf is the node that a pod is on, or pinned to.
func nodeOf(pod *corev1.Pod) string {
	affinity := pod.Spec.Affinity
	if pod.Spec.NodeName != "" || affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return pod.Spec.NodeName
	}
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Key == metav1.ObjectNameField && field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}
