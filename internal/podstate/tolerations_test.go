package podstate

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/plantest"
)

func podTolerating(tolerations string) *corev1.Pod {
	return plantest.Object[corev1.Pod]("spec: {tolerations: [" + tolerations + "]}")
}

func TestTolerates(t *testing.T) {
	taint := &corev1.Taint{Key: "sla", Value: "950", Effect: corev1.TaintEffectNoSchedule}
	for tolerations, want := range map[string]bool{
		``:                                       false,
		`{operator: Exists}`:                     true,
		`{key: other}, {key: sla, value: "950"}`: true,
		`{key: sla, value: "900"}`:               false,
		`{key: sla, operator: Exists, effect: NoExecute}`: false,
		`{key: sla, operator: Gt, value: "900"}`:          true,
		`{key: sla, operator: Lt, value: "900"}`:          false,
	} {
		if got := Tolerates(podTolerating(tolerations), taint); got != want {
			t.Errorf("[%s] gives %t, want %t", tolerations, got, want)
		}
	}
}

func TestTolerationLimit(t *testing.T) {
	node := plantest.Object[corev1.Node]("spec: {taints: [{key: a, effect: NoExecute}, {key: b, effect: NoExecute}, {key: c, effect: NoSchedule}]}")
	for tolerations, want := range map[string]string{
		"{operator: Exists}": "for ever",
		"{key: a}":           "0s",
		"{key: a}, {key: b, tolerationSeconds: 60}":                       "1m0s",
		"{key: a, tolerationSeconds: 5}, {key: b, tolerationSeconds: 60}": "5s",
	} {
		got := "for ever"
		if limit, limited := TolerationLimit(podTolerating(tolerations), node); limited {
			got = limit.String()
		}
		plantest.Equal(t, got, want)
	}
}
