package autoscaling

import (
	"encoding/json"
	"errors"
	"maps"
	"reflect"

	v1 "k8s.io/api/autoscaling/v1"
	v2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"

	"github.com/minicp-dev/minicp/internal/quantity"
)

// The annotations in which version 1 carries what it has no field for.
const (
	metricsKey    = "autoscaling.alpha.kubernetes.io/metrics"
	currentKey    = "autoscaling.alpha.kubernetes.io/current-metrics"
	conditionsKey = "autoscaling.alpha.kubernetes.io/conditions"
	behaviorKey   = "autoscaling.alpha.kubernetes.io/behavior"
)

func register(scheme *runtime.Scheme) error {
	scheme.AddTypeDefaultingFunc(&v1.HorizontalPodAutoscaler{}, func(obj any) { fill.Nil(&obj.(*v1.HorizontalPodAutoscaler).Spec.MinReplicas, 1) })
	return errors.Join(
		registry.AddConversion(scheme, toV2), registry.AddConversion(scheme, toV1),
		registry.AddConversion(scheme, func(in *v1.HorizontalPodAutoscalerList, out *v2.HorizontalPodAutoscalerList) {
			out.ListMeta, out.Items = in.ListMeta, registry.ConvertAll(in.Items, toV2)
		}),
		registry.AddConversion(scheme, func(in *v2.HorizontalPodAutoscalerList, out *v1.HorizontalPodAutoscalerList) {
			out.ListMeta, out.Items = in.ListMeta, registry.ConvertAll(in.Items, toV1)
		}),
	)
}

func withoutRoundTripAnnotations(annotations map[string]string) map[string]string {
	annotations = maps.Clone(annotations)
	for _, key := range []string{metricsKey, currentKey, conditionsKey, behaviorKey} {
		delete(annotations, key)
	}
	return annotations
}

// fromAnnotation reads an annotation. One that does not parse counts as absent, as in Kubernetes.
func fromAnnotation[V any](hpa *v1.HorizontalPodAutoscaler, key string) (value V) {
	if text := []byte(hpa.Annotations[key]); quantity.CheckJSON(text, reflect.TypeOf(&value)) != nil || json.Unmarshal(text, &value) != nil {
		return *new(V)
	}
	return value
}

func toAnnotation[V any](hpa *v1.HorizontalPodAutoscaler, key string, value V) {
	if text, err := json.Marshal(value); err == nil && string(text) != "null" && string(text) != "[]" {
		fill.Key(&hpa.Annotations, key, string(text))
	}
}

func toV2(in *v1.HorizontalPodAutoscaler, out *autoscaler) {
	*out = autoscaler{
		ObjectMeta: in.ObjectMeta,
		Spec: v2.HorizontalPodAutoscalerSpec{
			ScaleTargetRef: v2.CrossVersionObjectReference(in.Spec.ScaleTargetRef), MinReplicas: in.Spec.MinReplicas, MaxReplicas: in.Spec.MaxReplicas,
			Metrics:  registry.ConvertAll(fromAnnotation[[]v1.MetricSpec](in, metricsKey), metricToV2),
			Behavior: fromAnnotation[*v2.HorizontalPodAutoscalerBehavior](in, behaviorKey),
		},
		Status: v2.HorizontalPodAutoscalerStatus{
			ObservedGeneration: in.Status.ObservedGeneration, LastScaleTime: in.Status.LastScaleTime,
			CurrentReplicas: in.Status.CurrentReplicas, DesiredReplicas: in.Status.DesiredReplicas,
			Conditions: fromAnnotation[[]v2.HorizontalPodAutoscalerCondition](in, conditionsKey),
		},
	}
	out.Annotations = withoutRoundTripAnnotations(in.Annotations)
	if percent := in.Spec.TargetCPUUtilizationPercentage; percent != nil || len(out.Spec.Metrics) == 0 {
		out.Spec.Metrics = append(out.Spec.Metrics, cpuMetric(ptr.Deref(percent, 80)))
	}
	current := fromAnnotation[[]v1.MetricStatus](in, currentKey)
	if percent := in.Status.CurrentCPUUtilizationPercentage; percent != nil && len(current) == 0 {
		out.Status.CurrentMetrics = []v2.MetricStatus{{Type: v2.ResourceMetricSourceType, Resource: &v2.ResourceMetricStatus{
			Name: corev1.ResourceCPU, Current: v2.MetricValueStatus{AverageUtilization: percent},
		}}}
	} else if len(current) > 0 {
		out.Status.CurrentMetrics = registry.ConvertAll(current, statusToV2)
	}
}

func toV1(in *autoscaler, out *v1.HorizontalPodAutoscaler) {
	*out = v1.HorizontalPodAutoscaler{
		ObjectMeta: in.ObjectMeta,
		Spec: v1.HorizontalPodAutoscalerSpec{
			ScaleTargetRef: v1.CrossVersionObjectReference(in.Spec.ScaleTargetRef), MinReplicas: in.Spec.MinReplicas, MaxReplicas: in.Spec.MaxReplicas,
		},
		Status: v1.HorizontalPodAutoscalerStatus{
			ObservedGeneration: in.Status.ObservedGeneration, LastScaleTime: in.Status.LastScaleTime,
			CurrentReplicas: in.Status.CurrentReplicas, DesiredReplicas: in.Status.DesiredReplicas,
		},
	}
	out.Annotations = withoutRoundTripAnnotations(in.Annotations)
	var others []v2.MetricSpec
	for _, metric := range in.Spec.Metrics {
		if r := metric.Resource; r != nil && r.Name == corev1.ResourceCPU && r.Target.AverageUtilization != nil {
			fill.Nil(&out.Spec.TargetCPUUtilizationPercentage, *r.Target.AverageUtilization)
		} else {
			others = append(others, metric)
		}
	}
	for _, metric := range in.Status.CurrentMetrics {
		if r := metric.Resource; r != nil && r.Name == corev1.ResourceCPU && r.Current.AverageUtilization != nil {
			out.Status.CurrentCPUUtilizationPercentage = r.Current.AverageUtilization
		}
	}
	toAnnotation(out, metricsKey, registry.ConvertAll(others, metricToV1))
	toAnnotation(out, currentKey, registry.ConvertAll(in.Status.CurrentMetrics, statusToV1))
	toAnnotation(out, conditionsKey, in.Status.Conditions)
	toAnnotation(out, behaviorKey, in.Spec.Behavior)
}

func target(value, average *resource.Quantity, percent *int32) v2.MetricTarget {
	t := v2.MetricTarget{Type: v2.AverageValueMetricType, Value: value, AverageValue: average, AverageUtilization: percent}
	if percent != nil {
		t.Type = v2.UtilizationMetricType
	} else if average == nil {
		t.Type = v2.ValueMetricType
	}
	return t
}

// nonZero undoes orZero, for the quantities that version 1 cannot leave out.
func nonZero(quantity resource.Quantity) *resource.Quantity {
	if quantity.IsZero() {
		return nil
	}
	return &quantity
}

func metricToV2(in *v1.MetricSpec, out *v2.MetricSpec) {
	out.Type = v2.MetricSourceType(in.Type)
	if m := in.Object; m != nil {
		out.Object = &v2.ObjectMetricSource{
			DescribedObject: v2.CrossVersionObjectReference(m.Target), Metric: v2.MetricIdentifier{Name: m.MetricName, Selector: m.Selector},
			Target: target(nonZero(m.TargetValue), m.AverageValue, nil),
		}
	}
	if m := in.Pods; m != nil {
		out.Pods = &v2.PodsMetricSource{Metric: v2.MetricIdentifier{Name: m.MetricName, Selector: m.Selector}, Target: target(nil, &m.TargetAverageValue, nil)}
	}
	if m := in.Resource; m != nil {
		out.Resource = &v2.ResourceMetricSource{Name: m.Name, Target: target(nil, m.TargetAverageValue, m.TargetAverageUtilization)}
	}
	if m := in.ContainerResource; m != nil {
		out.ContainerResource = &v2.ContainerResourceMetricSource{Name: m.Name, Container: m.Container, Target: target(nil, m.TargetAverageValue, m.TargetAverageUtilization)}
	}
	if m := in.External; m != nil {
		out.External = &v2.ExternalMetricSource{
			Metric: v2.MetricIdentifier{Name: m.MetricName, Selector: m.MetricSelector}, Target: target(m.TargetValue, m.TargetAverageValue, nil),
		}
	}
}

func metricToV1(in *v2.MetricSpec, out *v1.MetricSpec) {
	out.Type = v1.MetricSourceType(in.Type)
	if m := in.Object; m != nil {
		out.Object = &v1.ObjectMetricSource{
			Target: v1.CrossVersionObjectReference(m.DescribedObject), MetricName: m.Metric.Name, Selector: m.Metric.Selector,
			TargetValue: orZero(m.Target.Value), AverageValue: m.Target.AverageValue,
		}
	}
	if m := in.Pods; m != nil {
		out.Pods = &v1.PodsMetricSource{MetricName: m.Metric.Name, Selector: m.Metric.Selector, TargetAverageValue: orZero(m.Target.AverageValue)}
	}
	if m := in.Resource; m != nil {
		out.Resource = &v1.ResourceMetricSource{Name: m.Name, TargetAverageUtilization: m.Target.AverageUtilization, TargetAverageValue: m.Target.AverageValue}
	}
	if m := in.ContainerResource; m != nil {
		out.ContainerResource = &v1.ContainerResourceMetricSource{
			Name: m.Name, Container: m.Container, TargetAverageUtilization: m.Target.AverageUtilization, TargetAverageValue: m.Target.AverageValue,
		}
	}
	if m := in.External; m != nil {
		out.External = &v1.ExternalMetricSource{
			MetricName: m.Metric.Name, MetricSelector: m.Metric.Selector, TargetValue: m.Target.Value, TargetAverageValue: m.Target.AverageValue,
		}
	}
}

func statusToV2(in *v1.MetricStatus, out *v2.MetricStatus) {
	out.Type = v2.MetricSourceType(in.Type)
	if m := in.Object; m != nil {
		out.Object = &v2.ObjectMetricStatus{
			DescribedObject: v2.CrossVersionObjectReference(m.Target), Metric: v2.MetricIdentifier{Name: m.MetricName, Selector: m.Selector},
			Current: v2.MetricValueStatus{Value: &m.CurrentValue, AverageValue: m.AverageValue},
		}
	}
	if m := in.Pods; m != nil {
		out.Pods = &v2.PodsMetricStatus{
			Metric: v2.MetricIdentifier{Name: m.MetricName, Selector: m.Selector}, Current: v2.MetricValueStatus{AverageValue: &m.CurrentAverageValue},
		}
	}
	if m := in.Resource; m != nil {
		out.Resource = &v2.ResourceMetricStatus{
			Name: m.Name, Current: v2.MetricValueStatus{AverageValue: &m.CurrentAverageValue, AverageUtilization: m.CurrentAverageUtilization},
		}
	}
	if m := in.ContainerResource; m != nil {
		out.ContainerResource = &v2.ContainerResourceMetricStatus{
			Name: m.Name, Container: m.Container, Current: v2.MetricValueStatus{AverageValue: &m.CurrentAverageValue, AverageUtilization: m.CurrentAverageUtilization},
		}
	}
	if m := in.External; m != nil {
		out.External = &v2.ExternalMetricStatus{
			Metric:  v2.MetricIdentifier{Name: m.MetricName, Selector: m.MetricSelector},
			Current: v2.MetricValueStatus{Value: &m.CurrentValue, AverageValue: m.CurrentAverageValue},
		}
	}
}

func statusToV1(in *v2.MetricStatus, out *v1.MetricStatus) {
	out.Type = v1.MetricSourceType(in.Type)
	if m := in.Object; m != nil {
		out.Object = &v1.ObjectMetricStatus{
			Target: v1.CrossVersionObjectReference(m.DescribedObject), MetricName: m.Metric.Name, Selector: m.Metric.Selector,
			CurrentValue: orZero(m.Current.Value), AverageValue: m.Current.AverageValue,
		}
	}
	if m := in.Pods; m != nil {
		out.Pods = &v1.PodsMetricStatus{MetricName: m.Metric.Name, Selector: m.Metric.Selector, CurrentAverageValue: orZero(m.Current.AverageValue)}
	}
	if m := in.Resource; m != nil {
		out.Resource = &v1.ResourceMetricStatus{
			Name: m.Name, CurrentAverageUtilization: m.Current.AverageUtilization, CurrentAverageValue: orZero(m.Current.AverageValue),
		}
	}
	if m := in.ContainerResource; m != nil {
		out.ContainerResource = &v1.ContainerResourceMetricStatus{
			Name: m.Name, Container: m.Container, CurrentAverageUtilization: m.Current.AverageUtilization, CurrentAverageValue: orZero(m.Current.AverageValue),
		}
	}
	if m := in.External; m != nil {
		out.External = &v1.ExternalMetricStatus{
			MetricName: m.Metric.Name, MetricSelector: m.Metric.Selector, CurrentValue: orZero(m.Current.Value), CurrentAverageValue: m.Current.AverageValue,
		}
	}
}
