package autoscaler

import (
	"errors"
	"fmt"
	"math"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/podresources"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/saturate"
)

const (
	defaultTolerance = 0.1
	// For cpuInitializationPeriod after a pod starts, its CPU usage counts only if it is Ready. After that an unready
	// pod counts too, unless it has been unready since within initialReadinessDelay of its start.
	warmUp         = 5 * time.Minute
	firstReadiness = 30 * time.Second
)

// sample is the target's pods, and either their usage by pod name or the error from reading it.
type sample struct {
	pods  []*corev1.Pod
	usage map[string]*metricsv1beta1.PodMetrics
	err   error
	// custom reads a metric that an adapter serves.
	custom func(autoscalingv2.MetricSpec) (map[string]int64, error)
}

// podMetric is a metric with one value per pod: a resource of the pod or of one container, or a custom Pods metric.
type gauge struct {
	name      corev1.ResourceName
	container string
	target    autoscalingv2.MetricTarget
	// custom holds a Pods metric by pod, in place of a resource.
	custom map[string]int64
}

// metric returns one metric's recommendation and name, and fills in its status.
func (l *look) metric(spec autoscalingv2.MetricSpec, status *autoscalingv2.MetricStatus, current int32, s sample) (int32, string, error) {
	var g gauge
	kind := "resource"
	switch {
	case spec.Resource != nil:
		g = gauge{spec.Resource.Name, "", spec.Resource.Target, nil}
	case spec.ContainerResource != nil:
		g, kind = gauge{spec.ContainerResource.Name, spec.ContainerResource.Container, spec.ContainerResource.Target, nil}, "container resource"
	default:
		return l.customMetric(spec, status, current, s)
	}
	name, what := fmt.Sprintf("%s %s", g.name, kind), "usage"
	if g.target.AverageValue == nil {
		name, what = name+" utilization (percentage of request)", "utilization"
	}
	wish, value, err := l.replicasForPodMetric(g, current, s)
	if err != nil {
		return 0, "", fmt.Errorf("failed to get %s %s: %w", g.name, what, err)
	}
	if status.Type = spec.Type; spec.Resource != nil {
		status.Resource = &autoscalingv2.ResourceMetricStatus{Name: g.name, Current: value}
	} else {
		status.ContainerResource = &autoscalingv2.ContainerResourceMetricStatus{Name: g.name, Container: g.container, Current: value}
	}
	return wish, name, nil
}

// totals sums usage and requests over a group of pods, in milli-units.
type tally struct{ pods, used, requested int64 }

func (t tally) plus(other tally) tally {
	return tally{t.pods + other.pods, saturate.Add(t.used, other.used), saturate.Add(t.requested, other.requested)}
}

func (t tally) percent() int32 { return saturate.Int32(float64(t.used) * 100 / float64(t.requested)) }

// ratio returns the usage divided by the target.
func (g gauge) ratio(t tally) float64 {
	if g.target.AverageValue != nil {
		return float64(t.used/t.pods) / float64(saturate.MilliValue(*g.target.AverageValue))
	}
	return float64(t.percent()) / float64(ptr.Deref(g.target.AverageUtilization, 100))
}

func (l *look) replicasForPodMetric(g gauge, current int32, s sample) (wish int32, value autoscalingv2.MetricValueStatus, err error) {
	if s.err != nil {
		return 0, value, fmt.Errorf("unable to fetch metrics from resource metrics API: %w", s.err)
	}
	var measured, silent, warming tally
	for _, pod := range s.pods {
		if pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed {
			continue
		}
		one := tally{pods: 1}
		if one.requested, err = g.request(pod); err != nil {
			return 0, value, err
		}
		switch used, reports := g.usage(pod.Name, s.usage[pod.Name]); {
		case pod.Status.Phase == corev1.PodPending || (reports && g.name == corev1.ResourceCPU && l.isUnready(pod, s.usage[pod.Name])):
			warming = warming.plus(one)
		case !reports:
			silent = silent.plus(one)
		default:
			one.used = used
			measured = measured.plus(one)
		}
	}
	if measured.pods == 0 {
		return 0, value, errors.New("did not receive metrics for targeted pods (pods might be unready)")
	}
	value.AverageValue = resource.NewMilliQuantity(measured.used/measured.pods, resource.DecimalSI)
	if g.target.AverageValue == nil {
		if measured.requested == 0 {
			return 0, value, fmt.Errorf("the pods request no %s", g.name)
		}
		value.AverageUtilization = new(measured.percent())
	}

	// Assume for each pod without a metric the value that most resists the change: none when scaling up, and full usage
	// when scaling down. For example, if 1 of 3 pods reports twice the target and 2 are Pending, the ratio is 2/3, not
	// 2. That reverses the direction, so the size stays.
	all, up := measured.plus(silent), g.ratio(measured) > 1
	switch {
	case up:
		all = all.plus(warming)
	case g.target.AverageValue != nil:
		all.used = saturate.Add(all.used, saturate.Mul(silent.pods, saturate.MilliValue(*g.target.AverageValue)))
	default:
		all.used = saturate.Add(all.used, saturate.Mul(silent.requested, int64(max(100, ptr.Deref(g.target.AverageUtilization, 0))))/100)
	}
	ratio := g.ratio(all)
	wish = saturate.Int32(math.Ceil(ratio * float64(all.pods)))
	if l.tolerates(ratio) || (all.pods > measured.pods && ((ratio > 1) != up || (wish > current) != up)) {
		wish = current
	}
	return wish, value, nil
}

func (l *look) tolerates(ratio float64) bool {
	of := func(rules *autoscalingv2.HPAScalingRules) float64 {
		if rules == nil || rules.Tolerance == nil {
			return defaultTolerance
		}
		return new(rules.Tolerance.DeepCopy()).AsApproximateFloat64()
	}
	behavior := ptr.Deref(l.hpa.Spec.Behavior, autoscalingv2.HorizontalPodAutoscalerBehavior{})
	return 1-of(behavior.ScaleDown) <= ratio && ratio <= 1+of(behavior.ScaleUp)
}

func (l *look) isUnready(pod *corev1.Pod, usage *metricsv1beta1.PodMetrics) bool {
	ready, start := podstate.Condition(&pod.Status, corev1.PodReady), pod.Status.StartTime
	switch {
	case ready == nil || start == nil:
		return true
	case l.now.Sub(start.Time) >= warmUp:
		return ready.Status == corev1.ConditionFalse && ready.LastTransitionTime.Sub(start.Time) < firstReadiness
	case ready.Status == corev1.ConditionFalse || usage.Timestamp.Sub(ready.LastTransitionTime.Time) < usage.Window.Duration:
		l.unsettled = true
		return true
	}
	return false
}

func (g gauge) usage(name string, pod *metricsv1beta1.PodMetrics) (used int64, reports bool) {
	if pod == nil {
		used, reports = g.custom[name]
		return used, reports
	}
	for _, container := range pod.Containers {
		if amount, ok := container.Usage[g.name]; ok && (g.container == "" || g.container == container.Name) {
			used, reports = saturate.Add(used, saturate.MilliValue(amount)), true
		}
	}
	return used, reports
}

// request returns the pod's request for the resource, or zero if the target is not a utilization.
func (g gauge) request(pod *corev1.Pod) (sum int64, _ error) {
	if g.target.AverageValue != nil {
		return 0, nil
	}
	if whole, ok := ptr.Deref(pod.Spec.Resources, corev1.ResourceRequirements{}).Requests[g.name]; ok && g.container == "" {
		return saturate.MilliValue(whole), nil
	}
	found := false
	for container := range podresources.LongRunning(pod) {
		if g.container != "" && g.container != container.Name {
			continue
		}
		amount, ok := container.Resources.Requests[g.name]
		if !ok {
			return 0, fmt.Errorf("missing request for %s in container %s of Pod %s", g.name, container.Name, pod.Name)
		}
		sum, found = saturate.Add(sum, saturate.MilliValue(amount)), true
	}
	if !found {
		return 0, fmt.Errorf("container %s not found in Pod %s", g.container, pod.Name)
	}
	return sum, nil
}
