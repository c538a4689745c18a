package nodestate

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/plantest"
)

func TestOnlyATrueReadyConditionIsReady(t *testing.T) {
	const pressure = `{type: DiskPressure, status: "True"}`
	for conditions, want := range map[string]corev1.ConditionStatus{
		pressure: "",
		pressure + `, {type: Ready, status: "True"}`:  corev1.ConditionTrue,
		pressure + `, {type: Ready, status: "False"}`: corev1.ConditionFalse,
		`{type: Ready, status: Unknown}`:              corev1.ConditionUnknown,
	} {
		node := plantest.Object[corev1.Node]("status: {conditions: [" + conditions + "]}")
		plantest.Equal(t, Condition(node, corev1.NodeReady).Status, want)
		plantest.Equal(t, Ready(node), want == corev1.ConditionTrue)
	}
}
