// Package autoscaling declares HorizontalPodAutoscaler in both its versions.
package autoscaling

import (
	"cmp"
	"fmt"
	"strings"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/gated"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/cell"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/internal/features"
)

type autoscaler = autoscalingv2.HorizontalPodAutoscaler

const plural = "horizontalpodautoscalers"

// V2 declares the version that is stored.
func V2() registry.Declaration { return declare(autoscalingv2.SchemeGroupVersion) }

// V1 declares the version that keeps all but a CPU target in annotations.
func V1() registry.Declaration {
	return registry.View[*autoscaler]{Of: autoscalingv2.Resource(plural), Kind: declare(autoscalingv1.SchemeGroupVersion), Register: register}
}

func declare(groupVersion schema.GroupVersion) registry.Kind[*autoscaler] {
	type T = *autoscaler
	spec := registry.At(func(hpa T) *autoscalingv2.HorizontalPodAutoscalerSpec { return &hpa.Spec })
	var newGeneration func(hpa, old T) bool
	if features.Enabled(features.HPAGeneration) {
		newGeneration = spec.Changed
	}
	return registry.Kind[T]{
		GroupVersion: groupVersion, Plural: plural, ShortNames: []string{"hpa"}, Categories: []string{"all"}, Namespaced: true,
		Default: setDefaults, Validate: validate, Prune: func(hpa T) { hpa.Annotations = withoutRoundTripAnnotations(hpa.Annotations) },
		Gated: func() []gated.Field {
			return []gated.Field{gated.Fields[autoscalingv2.HPAScalingRules](features.HPAConfigurableTolerance, "tolerance")}
		},
		Spec: spec, NewGeneration: newGeneration,
		Status: &registry.Status[T]{
			At: registry.At(func(hpa T) *autoscalingv2.HorizontalPodAutoscalerStatus { return &hpa.Status }),
			Validate: func(root *check.Field, hpa, _ T) {
				check.NonNegative(root.At("status.currentReplicas"), hpa.Status.CurrentReplicas)
				check.NonNegative(root.At("status.desiredReplicas"), hpa.Status.DesiredReplicas)
				for f, condition := range check.Each(root.At("status.conditions"), hpa.Status.Conditions) {
					check.NilOrNonNegative(f.At("observedGeneration"), condition.ObservedGeneration)
				}
			},
		},
		Columns: []registry.Column[T]{
			registry.Text("Reference", func(hpa T) string { return hpa.Spec.ScaleTargetRef.Kind + "/" + hpa.Spec.ScaleTargetRef.Name }),
			registry.Text("Targets", targets),
			registry.Text("MinPods", func(hpa T) string { return cell.Optional(hpa.Spec.MinReplicas, cell.Unset) }),
			registry.Number("MaxPods", func(hpa T) int32 { return hpa.Spec.MaxReplicas }).Typed("string"),
			registry.Number("Replicas", func(hpa T) int32 { return hpa.Status.CurrentReplicas }).Typed("string"),
			registry.Age[T](),
		},
	}
}

func cpuMetric(percent int32) autoscalingv2.MetricSpec {
	return autoscalingv2.MetricSpec{Type: autoscalingv2.ResourceMetricSourceType, Resource: &autoscalingv2.ResourceMetricSource{
		Name: corev1.ResourceCPU, Target: autoscalingv2.MetricTarget{Type: autoscalingv2.UtilizationMetricType, AverageUtilization: &percent},
	}}
}

func setDefaults(hpa *autoscaler) {
	fill.Nil(&hpa.Spec.MinReplicas, 1)
	if len(hpa.Spec.Metrics) == 0 {
		hpa.Spec.Metrics = []autoscalingv2.MetricSpec{cpuMetric(80)}
	}
	if behavior := hpa.Spec.Behavior; behavior != nil {
		double := autoscalingv2.HPAScalingPolicy{Type: autoscalingv2.PercentScalingPolicy, Value: 100, PeriodSeconds: 15}
		defaultRules(&behavior.ScaleUp, autoscalingv2.HPAScalingPolicy{Type: autoscalingv2.PodsScalingPolicy, Value: 4, PeriodSeconds: 15}, double)
		fill.Nil(&behavior.ScaleUp.StabilizationWindowSeconds, 0)
		defaultRules(&behavior.ScaleDown, double)
	}
}

func defaultRules(rules **autoscalingv2.HPAScalingRules, policies ...autoscalingv2.HPAScalingPolicy) {
	fill.Nil(rules, autoscalingv2.HPAScalingRules{})
	fill.Nil(&(*rules).SelectPolicy, autoscalingv2.MaxChangePolicySelect)
	if (*rules).Policies == nil {
		(*rules).Policies = policies
	}
}

func targets(hpa *autoscaler) string {
	var texts []string
	for i, metric := range hpa.Spec.Metrics {
		var current autoscalingv2.MetricStatus
		if i < len(hpa.Status.CurrentMetrics) {
			current = hpa.Status.CurrentMetrics[i]
		}
		texts = append(texts, formatMetric(metric, current))
	}
	if len(texts) > 2 {
		return fmt.Sprintf("%s, %s + %d more...", texts[0], texts[1], len(texts)-2)
	}
	return cmp.Or(strings.Join(texts, ", "), cell.None)
}

// formatMetric writes a metric's current value against its target.
func formatMetric(metric autoscalingv2.MetricSpec, status autoscalingv2.MetricStatus) string {
	against := func(now autoscalingv2.MetricValueStatus, target autoscalingv2.MetricTarget, averaged string) string {
		quantity := func(q *resource.Quantity) string {
			if q == nil {
				return cell.Unknown
			}
			return q.String()
		}
		switch {
		case target.AverageValue != nil:
			return quantity(now.AverageValue) + "/" + quantity(target.AverageValue) + averaged
		case target.AverageUtilization == nil || metric.Resource == nil && metric.ContainerResource == nil:
			return quantity(now.Value) + "/" + quantity(target.Value)
		case now.AverageUtilization == nil:
			return fmt.Sprintf("%s/%d%%", cell.Unknown, *target.AverageUtilization)
		}
		return fmt.Sprintf("%d%%/%d%%", *now.AverageUtilization, *target.AverageUtilization)
	}
	switch {
	case metric.Resource != nil:
		return string(metric.Resource.Name) + ": " + against(orZero(status.Resource).Current, metric.Resource.Target, "")
	case metric.ContainerResource != nil:
		return string(metric.ContainerResource.Name) + ": " + against(orZero(status.ContainerResource).Current, metric.ContainerResource.Target, "")
	case metric.Pods != nil:
		return against(orZero(status.Pods).Current, metric.Pods.Target, "")
	case metric.Object != nil:
		return against(orZero(status.Object).Current, metric.Object.Target, " (avg)")
	}
	return against(orZero(status.External).Current, orZero(metric.External).Target, " (avg)")
}

func orZero[V any](value *V) V { return ptr.Deref(value, *new(V)) }
