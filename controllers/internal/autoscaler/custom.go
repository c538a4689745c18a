package autoscaler

import (
	"fmt"
	"math"
	"slices"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/saturate"
)

// customMetric is like metric, for the Pods, Object and External types.
func (d *decision) customMetric(spec autoscalingv2.MetricSpec, status *autoscalingv2.MetricStatus, current int32, s sample) (replicas int32, name string, err error) {
	// These values change without any event.
	d.needsResync = true
	values, err := s.custom(spec)
	var value autoscalingv2.MetricValueStatus
	switch {
	case err != nil:
		return 0, "", fmt.Errorf("unable to get %s metric %s: %w", strings.ToLower(string(spec.Type)), identifierOf(spec).Name, err)
	case spec.Pods != nil:
		name = "pods metric " + spec.Pods.Metric.Name
		replicas, value, err = d.replicasForPodMetric(podMetric{target: spec.Pods.Target, custom: values}, current, sample{pods: s.pods})
		status.Pods = &autoscalingv2.PodsMetricStatus{Metric: spec.Pods.Metric, Current: value}
	case spec.Object != nil:
		name = spec.Object.DescribedObject.Kind + " metric " + spec.Object.Metric.Name
		replicas, value = d.replicasForTotal(values[""], spec.Object.Target, current, s.pods)
		status.Object = &autoscalingv2.ObjectMetricStatus{Metric: spec.Object.Metric, DescribedObject: spec.Object.DescribedObject, Current: value}
	default:
		name = fmt.Sprintf("external metric %s(%+v)", spec.External.Metric.Name, spec.External.Metric.Selector)
		replicas, value = d.replicasForTotal(values[""], spec.External.Target, current, s.pods)
		status.External = &autoscalingv2.ExternalMetricStatus{Metric: spec.External.Metric, Current: value}
	}
	if status.Type = spec.Type; err != nil {
		*status = autoscalingv2.MetricStatus{}
	}
	return replicas, name, err
}

func identifierOf(spec autoscalingv2.MetricSpec) autoscalingv2.MetricIdentifier {
	switch {
	case spec.Pods != nil:
		return spec.Pods.Metric
	case spec.Object != nil:
		return spec.Object.Metric
	}
	return spec.External.Metric
}

// replicasForTotal recommends a size from a metric that has one value for the whole workload, such as the length of a
// queue.
func (d *decision) replicasForTotal(used int64, target autoscalingv2.MetricTarget, current int32, pods []*corev1.Pod) (replicas int32, value autoscalingv2.MetricValueStatus) {
	if target.AverageValue != nil && (target.Value == nil || target.Type == autoscalingv2.AverageValueMetricType) {
		needed, size := float64(used)/float64(saturate.MilliValue(*target.AverageValue)), float64(max(current, 1))
		value.AverageValue = resource.NewMilliQuantity(int64(math.Ceil(float64(used)/size)), resource.DecimalSI)
		if current > 0 && d.tolerates(needed/size) {
			return current, value
		}
		return saturate.Int32(math.Ceil(needed)), value
	}
	value.Value = resource.NewMilliQuantity(used, resource.DecimalSI)
	ratio := float64(used) / float64(max(saturate.MilliValue(ptr.Deref(target.Value, resource.Quantity{})), 1))
	switch {
	case current == 0:
		return saturate.Int32(math.Ceil(ratio)), value
	case d.tolerates(ratio):
		return current, value
	}
	ready := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !podstate.Ready(pod) })
	return saturate.Int32(math.Ceil(ratio * float64(len(ready)))), value
}
