// Package nodestate answers questions about nodes with pure functions, for all built-in components.
package nodestate

import corev1 "k8s.io/api/core/v1"

// Condition returns the node's condition of that type. If the node has none, it returns the zero value, whose Status is "".
func Condition(node *corev1.Node, kind corev1.NodeConditionType) corev1.NodeCondition {
	for i := range node.Status.Conditions {
		if node.Status.Conditions[i].Type == kind {
			return node.Status.Conditions[i]
		}
	}
	return corev1.NodeCondition{}
}

// Ready reports whether the node's Ready condition is True.
func Ready(node *corev1.Node) bool {
	return Condition(node, corev1.NodeReady).Status == corev1.ConditionTrue
}
