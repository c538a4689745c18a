package autoscaler

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/minicp-dev/minicp/internal/plantest"
)

func newAutoscaler(more string) *autoscaler {
	return plantest.Object[autoscaler](`{metadata: {name: web}, spec: {minReplicas: 1, maxReplicas: 10,
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}]}}`, more)
}

// pods has a pod that requests 100m for each word: its usage, "silent" or "pending".
func pods(words string) (int32, func() (sample, *failure)) {
	s := sample{usage: map[string]*metricsv1beta1.PodMetrics{}}
	for i, word := range strings.Fields(words) {
		pod := plantest.Pod(fmt.Sprint("p", i))
		pod.Status.StartTime = &pod.CreationTimestamp
		pod.Spec.Containers = []corev1.Container{{Name: "app", Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("100m")}}}}
		s.pods = append(s.pods, pod)
		if word == "pending" {
			pod.Status.Phase = corev1.PodPending
		} else if word != "silent" {
			s.usage[pod.Name] = &metricsv1beta1.PodMetrics{Containers: []metricsv1beta1.ContainerMetrics{{Name: "app", Usage: corev1.ResourceList{"cpu": resource.MustParse(word)}}}}
		}
	}
	s.custom = func(spec autoscalingv2.MetricSpec) (map[string]int64, error) {
		if identifierOf(spec).Name != "served" {
			return nil, errors.New("no such metric")
		}
		return map[string]int64{"": 30_000, "p0": 20_000, "p1": 10_000}, nil
	}
	return int32(len(s.pods)), func() (sample, *failure) { return s, nil }
}

func decide(hpa *autoscaler, past *history, after time.Duration, words string) string {
	d := newDecision(plantest.Noon().Add(after), hpa, *past)
	current, measure := pods(words)
	replicas := d.decide(current, measure)
	outcome := fmt.Sprint(replicas)
	for _, c := range d.status.Conditions {
		switch c.Reason {
		case "ReadyForNewScale", "SucceededGetScale", "ValidMetricFound", "DesiredWithinRange":
		default:
			outcome += " " + c.Reason
		}
	}
	*past = d.past
	if replicas != current {
		*past = d.pastWithChange(replicas)
	}
	return outcome
}

func TestOneSync(t *testing.T) {
	const prompt = `spec: {behavior: {scaleDown: {stabilizationWindowSeconds: 0}}}`
	const external = `{type: External, external: {metric: {name: queue}, target: {type: Value, value: 1}}}`
	const average = `{type: ContainerResource, containerResource: {name: cpu, container: app, target: {type: AverageValue, averageValue: 20m}}}`
	for _, c := range []struct{ hpa, pods, want string }{
		{``, "100m 100m", "4"},
		{``, "54m 54m", "2"},
		{`spec: {behavior: {scaleUp: {tolerance: 10m}}}`, "54m 54m", "3"},
		{``, "900m", "4 ScaleUpLimit"},
		{`spec: {maxReplicas: 3}`, "900m", "3 TooManyReplicas"},
		{``, "1m 1m", "2 ScaleDownStabilized"},
		{prompt, "1m 1m", "1"},
		{prompt, "0 0", "1 TooFewReplicas"},
		{prompt, "10m 10m 10m silent", "3"},
		{``, "100m pending pending", "3"},
		{``, "silent", "1 FailedGetResourceMetric"},
		{``, "", "0 ScalingDisabled"},
		{`spec: {minReplicas: 3}`, "1m", "3"},
		{`spec: {metrics: [{type: External, external: {metric: {name: served}, target: {type: AverageValue, averageValue: 10}}}]}`, "1m 1m", "3"},
		{`spec: {metrics: [{type: Object, object: {metric: {name: served}, target: {type: Value, value: 15}}}]}`, "1m 1m", "4"},
		{`spec: {metrics: [{type: Pods, pods: {metric: {name: served}, target: {type: AverageValue, averageValue: 10}}}]}`, "1m 1m", "3"},
		{`spec: {minReplicas: 0, metrics: [{type: External, external: {metric: {name: served}, target: {type: Value, value: 10}}}]}`, "", "0 ScalingDisabled"},
		{`{status: {conditions: [{type: ScaledToZero, status: "True", reason: Idle}]},
  spec: {minReplicas: 0, metrics: [{type: External, external: {metric: {name: served}, target: {type: Value, value: 10}}}]}}`, "", "3 Idle"},
		{`spec: {metrics: [` + external + `]}`, "1m", "1 FailedGetExternalMetric"},
		{`spec: {metrics: [` + external + `, ` + average + `]}`, "60m", "3"},
		{`spec: {metrics: [` + external + `, ` + average + `]}`, "1m 1m", "2 FailedGetExternalMetric"},
		{`spec: {behavior: {scaleUp: {selectPolicy: Disabled, policies: [{type: Pods, value: 1, periodSeconds: 60}]}}}`, "100m", "1 ScaleUpLimit"},
	} {
		hpa := newAutoscaler(``)
		if strings.Contains(c.hpa, "metrics") {
			hpa = plantest.Object[autoscaler](`spec: {maxReplicas: 10}`, c.hpa)
		} else if c.hpa != "" {
			hpa = newAutoscaler(c.hpa)
		}
		if got := decide(hpa, &history{}, 0, c.pods); got != c.want {
			t.Errorf("%s with pods %q gives %q, want %q", c.hpa, c.pods, got, c.want)
		}
	}
}

func TestWindowCountsSkippedSyncs(t *testing.T) {
	hpa, past := newAutoscaler(``), &history{}
	plantest.Equal(t, decide(hpa, past, 0, "50m 50m"), "2")
	plantest.Equal(t, decide(hpa, past, 24*time.Hour, "1m 1m"), "2 ScaleDownStabilized")
	plantest.Equal(t, decide(hpa, past, 24*time.Hour+4*time.Minute, "1m 1m"), "2 ScaleDownStabilized")
	plantest.Equal(t, decide(hpa, past, 24*time.Hour+5*time.Minute, "1m 1m"), "1")
}

func TestPoliciesBoundTheRate(t *testing.T) {
	hpa, past := newAutoscaler(`spec: {behavior: {scaleUp: {policies: [{type: Pods, value: 1, periodSeconds: 60}, {type: Percent, value: 50, periodSeconds: 60}]}}}`), &history{}
	plantest.Equal(t, decide(hpa, past, 0, "1 1"), "3 ScaleUpLimit")
	plantest.Equal(t, decide(hpa, past, 45*time.Second, "1 1 1"), "3 ScaleUpLimit")
	plantest.Equal(t, decide(hpa, past, time.Minute, "1 1 1"), "5 ScaleUpLimit")
}

func TestRescaleIsAPlannedWrite(t *testing.T) {
	d := newDecision(plantest.Noon(), newAutoscaler(``), history{})
	p := d.planRescale(d.decide(pods("100m 100m")), func(context.Context) error {
		t.Error("planning updated the scale")
		return nil
	})
	const reason, status = "New size: 4; reason: cpu resource utilization (percentage of request) above target", "; then; update HorizontalPodAutoscaler web status"
	plantest.Expect(t, p, "rescale HorizontalPodAutoscaler web; event Normal SuccessfulRescale: "+reason+status)

	failed := p.OnFailure(scaleError{errors.New("denied")})
	plantest.Expect(t, failed, "event Warning FailedRescale: "+reason+"; error: denied"+status)
	plantest.Equal(t, plantest.Written[*autoscaler](failed)[0].Status.LastScaleTime == nil, true)
	// A failed status update is not a failed rescale.
	plantest.Expect(t, p.OnFailure(errors.New("conflict")), "")
}
