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

	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/podresources"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/saturate"
)

const (
	defaultTolerance = 0.1
	// For cpuInitializationPeriod after a pod starts, its CPU usage counts only if it is Ready. After that an unready
	// pod counts too, unless it has been unready since within initialReadinessDelay of its start.
	cpuInitializationPeriod = 5 * time.Minute
	initialReadinessDelay   = 30 * time.Second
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
type podMetric struct {
	name      corev1.ResourceName
	container string
	target    autoscalingv2.MetricTarget
	// custom holds a Pods metric by pod, in place of a resource.
	custom map[string]int64
}

// metric returns one metric's recommendation and name, and fills in its status.
func (d *decision) metric(spec autoscalingv2.MetricSpec, status *autoscalingv2.MetricStatus, current int32, s sample) (int32, string, error) {
	var pm podMetric
	kind := "resource"
	switch {
	case spec.Resource != nil:
		pm = podMetric{spec.Resource.Name, "", spec.Resource.Target, nil}
	case spec.ContainerResource != nil:
		pm, kind = podMetric{spec.ContainerResource.Name, spec.ContainerResource.Container, spec.ContainerResource.Target, nil}, "container resource"
	default:
		return d.customMetric(spec, status, current, s)
	}
	name, what := fmt.Sprintf("%s %s", pm.name, kind), "usage"
	if pm.target.AverageValue == nil {
		name, what = name+" utilization (percentage of request)", "utilization"
	}
	recommendation, value, err := d.replicasForPodMetric(pm, current, s)
	if err != nil {
		return 0, "", fmt.Errorf("failed to get %s %s: %w", pm.name, what, err)
	}
	status.Type = spec.Type
	if spec.Resource != nil {
		status.Resource = &autoscalingv2.ResourceMetricStatus{Name: pm.name, Current: value}
	} else {
		status.ContainerResource = &autoscalingv2.ContainerResourceMetricStatus{Name: pm.name, Container: pm.container, Current: value}
	}
	return recommendation, name, nil
}

// totals sums usage and requests over a group of pods, in milli-units.
type totals struct{ pods, used, requested int64 }

func (t totals) plus(other totals) totals {
	return totals{t.pods + other.pods, saturate.Add(t.used, other.used), saturate.Add(t.requested, other.requested)}
}

func (t totals) percent() int32 { return saturate.Int32(float64(t.used) * 100 / float64(t.requested)) }

// ratio returns the usage divided by the target.
func (pm podMetric) ratio(t totals) float64 {
	if pm.target.AverageValue != nil {
		return float64(t.used/t.pods) / float64(saturate.MilliValue(*pm.target.AverageValue))
	}
	return float64(t.percent()) / float64(ptr.Deref(pm.target.AverageUtilization, 100))
}

func (d *decision) replicasForPodMetric(pm podMetric, current int32, s sample) (recommendation int32, value autoscalingv2.MetricValueStatus, err error) {
	if s.err != nil {
		return 0, value, fmt.Errorf("unable to fetch metrics from resource metrics API: %w", s.err)
	}
	var measured, missing, unready totals
	for _, pod := range s.pods {
		if pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed {
			continue
		}
		one := totals{pods: 1}
		if one.requested, err = pm.request(pod); err != nil {
			return 0, value, err
		}
		switch used, reports := pm.usage(pod.Name, s.usage[pod.Name]); {
		case pod.Status.Phase == corev1.PodPending || (reports && pm.name == corev1.ResourceCPU && d.isUnready(pod, s.usage[pod.Name])):
			unready = unready.plus(one)
		case !reports:
			missing = missing.plus(one)
		default:
			one.used = used
			measured = measured.plus(one)
		}
	}
	if measured.pods == 0 {
		return 0, value, errors.New("did not receive metrics for targeted pods (pods might be unready)")
	}
	value.AverageValue = resource.NewMilliQuantity(measured.used/measured.pods, resource.DecimalSI)
	if pm.target.AverageValue == nil {
		if measured.requested == 0 {
			return 0, value, fmt.Errorf("the pods request no %s", pm.name)
		}
		value.AverageUtilization = new(measured.percent())
	}

	// Assume for each pod without a metric the value that most resists the change: none when scaling up, and full usage
	// when scaling down. For example, if 1 of 3 pods reports twice the target and 2 are Pending, the ratio is 2/3, not
	// 2. That reverses the direction, so the size stays.
	all, up := measured.plus(missing), pm.ratio(measured) > 1
	switch {
	case up:
		all = all.plus(unready)
	case pm.target.AverageValue != nil:
		all.used = saturate.Add(all.used, saturate.Mul(missing.pods, saturate.MilliValue(*pm.target.AverageValue)))
	default:
		all.used = saturate.Add(all.used, saturate.Mul(missing.requested, int64(max(100, ptr.Deref(pm.target.AverageUtilization, 0))))/100)
	}
	ratio := pm.ratio(all)
	recommendation = saturate.Int32(math.Ceil(ratio * float64(all.pods)))
	if d.tolerates(ratio) || (all.pods > measured.pods && ((ratio > 1) != up || (recommendation > current) != up)) {
		recommendation = current
	}
	return recommendation, value, nil
}

func (d *decision) tolerates(ratio float64) bool {
	of := func(rules *autoscalingv2.HPAScalingRules) float64 {
		if rules == nil || rules.Tolerance == nil || !features.Enabled(features.HPAConfigurableTolerance) {
			return defaultTolerance
		}
		return new(rules.Tolerance.DeepCopy()).AsApproximateFloat64()
	}
	behavior := ptr.Deref(d.hpa.Spec.Behavior, autoscalingv2.HorizontalPodAutoscalerBehavior{})
	return 1-of(behavior.ScaleDown) <= ratio && ratio <= 1+of(behavior.ScaleUp)
}

func (d *decision) isUnready(pod *corev1.Pod, usage *metricsv1beta1.PodMetrics) bool {
	ready, start := podstate.Condition(&pod.Status, corev1.PodReady), pod.Status.StartTime
	switch {
	case ready == nil || start == nil:
		return true
	case d.now.Sub(start.Time) >= cpuInitializationPeriod:
		return ready.Status == corev1.ConditionFalse && ready.LastTransitionTime.Sub(start.Time) < initialReadinessDelay
	case ready.Status == corev1.ConditionFalse || usage.Timestamp.Sub(ready.LastTransitionTime.Time) < usage.Window.Duration:
		d.needsResync, d.needsNewUsage = true, true
		return true
	}
	return false
}

func (pm podMetric) usage(name string, pod *metricsv1beta1.PodMetrics) (used int64, reports bool) {
	if pod == nil {
		used, reports = pm.custom[name]
		return used, reports
	}
	for _, container := range pod.Containers {
		if amount, ok := container.Usage[pm.name]; ok && (pm.container == "" || pm.container == container.Name) {
			used, reports = saturate.Add(used, saturate.MilliValue(amount)), true
		}
	}
	return used, reports
}

// request returns the pod's request for the resource, or zero if the target is not a utilization.
func (pm podMetric) request(pod *corev1.Pod) (sum int64, _ error) {
	if pm.target.AverageValue != nil {
		return 0, nil
	}
	if whole, ok := ptr.Deref(pod.Spec.Resources, corev1.ResourceRequirements{}).Requests[pm.name]; ok && pm.container == "" {
		return saturate.MilliValue(whole), nil
	}
	found := false
	for container := range podresources.LongRunning(pod) {
		if pm.container != "" && pm.container != container.Name {
			continue
		}
		amount, ok := container.Resources.Requests[pm.name]
		if !ok {
			return 0, fmt.Errorf("missing request for %s in container %s of Pod %s", pm.name, container.Name, pod.Name)
		}
		sum, found = saturate.Add(sum, saturate.MilliValue(amount)), true
	}
	if !found {
		return 0, fmt.Errorf("container %s not found in Pod %s", pm.container, pod.Name)
	}
	return sum, nil
}
