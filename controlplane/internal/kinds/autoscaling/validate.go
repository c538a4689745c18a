package autoscaling

import (
	"slices"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/internal/features"
)

func validate(root *check.Field, hpa *autoscaler) {
	f, spec := root.At("spec"), &hpa.Spec
	least := ptr.Deref(spec.MinReplicas, 1)
	if features.Enabled(features.HPAScaleToZero) {
		check.NonNegative(f.At("minReplicas"), least)
	} else {
		f.At("minReplicas").InvalidIf(least < 1, least, "must be greater than or equal to 1")
	}
	if f.At("maxReplicas").RequireIf(spec.MaxReplicas == 0, "") {
		check.Positive(f.At("maxReplicas"), spec.MaxReplicas)
	}
	f.At("maxReplicas").InvalidIf(spec.MaxReplicas < least, spec.MaxReplicas, "must be greater than or equal to `minReplicas`")
	target := spec.ScaleTargetRef
	validateReference(f.At("scaleTargetRef"), target)
	if parsed, err := schema.ParseGroupVersion(target.APIVersion); err == nil {
		f.At("scaleTargetRef.apiVersion").InvalidIf(parsed.Group == "" && target.Kind != "ReplicationController", target.APIVersion,
			"apiVersion must specify API group")
	}
	worksWithoutPods := false
	for f, metric := range check.Each(f.At("metrics"), spec.Metrics) {
		validateMetric(f, metric)
		worksWithoutPods = worksWithoutPods || metric.Type == autoscalingv2.ObjectMetricSourceType || metric.Type == autoscalingv2.ExternalMetricSourceType
	}
	f.At("metrics").ForbidIf(least == 0 && !worksWithoutPods, "must specify at least one Object or External metric to support scaling to zero replicas")
	if spec.Behavior != nil {
		validateRules(f.At("behavior.scaleUp"), spec.Behavior.ScaleUp)
		validateRules(f.At("behavior.scaleDown"), spec.Behavior.ScaleDown)
	}
}

func validateReference(f *check.Field, ref autoscalingv2.CrossVersionObjectReference) {
	f.At("kind").RequireFormat(ref.Kind, content.IsPathSegmentName)
	f.At("name").RequireFormat(ref.Name, content.IsPathSegmentName)
	if _, err := schema.ParseGroupVersion(ref.APIVersion); err != nil {
		f.At("apiVersion").Invalid(ref.APIVersion, err.Error())
	}
}

func validateMetric(f *check.Field, metric *autoscalingv2.MetricSpec) {
	f.At("type").RequireIf(metric.Type == "", "must specify a metric source type")
	check.OneOf(f.At("type"), metric.Type, "ContainerResource", "External", "Object", "Pods", "Resource")
	given := check.Count(metric.Object != nil, metric.External != nil, metric.Pods != nil, metric.Resource != nil, metric.ContainerResource != nil)
	first := true
	// source returns the field of the first source that is set.
	source := func(name string, set bool) *check.Field {
		chosen := strings.ToUpper(name[:1])+name[1:] == string(metric.Type)
		f.At(name).RequireIf(chosen && !set, "must populate information for the given metric source")
		f.At(name).ForbidIf(set && !chosen && given > 1, "must populate the given metric source only")
		if !set || !first {
			return nil
		}
		first = false
		return f.At(name)
	}
	if f := source("object", metric.Object != nil); f != nil {
		validateReference(f.At("describedObject"), metric.Object.DescribedObject)
		target := validateNamed(f, metric.Object.Metric, metric.Object.Target)
		f.At("target.averageValue").RequireIf(target.Value == nil && target.AverageValue == nil, "must set either a target value or averageValue")
	}
	if f := source("external", metric.External != nil); f != nil {
		target := validateNamed(f, metric.External.Metric, metric.External.Target)
		f.At("target.averageValue").RequireIf(target.Value == nil && target.AverageValue == nil, "must set either a target value or averageValue")
		f.At("target.value").ForbidIf(target.Value != nil && target.AverageValue != nil, "may not be combined with averageValue")
	}
	if f := source("pods", metric.Pods != nil); f != nil {
		f.At("target.averageValue").RequireIf(validateNamed(f, metric.Pods.Metric, metric.Pods.Target).AverageValue == nil, "must specify a positive target averageValue")
	}
	if f := source("resource", metric.Resource != nil); f != nil {
		validateResource(f, metric.Resource.Name, metric.Resource.Target)
	}
	if f := source("containerResource", metric.ContainerResource != nil); f != nil {
		if name := metric.ContainerResource.Name; name != "" {
			f.At("name").ContainerResourceName(name)
		}
		f.At("container").RequireFormat(metric.ContainerResource.Container, check.DNSLabel)
		validateResource(f, metric.ContainerResource.Name, metric.ContainerResource.Target)
	}
}

func validateNamed(f *check.Field, metric autoscalingv2.MetricIdentifier, target autoscalingv2.MetricTarget) autoscalingv2.MetricTarget {
	f.At("metric.name").RequireFormat(metric.Name, content.IsPathSegmentName)
	validateTarget(f.At("target"), target)
	return target
}

func validateResource(f *check.Field, name corev1.ResourceName, target autoscalingv2.MetricTarget) {
	f.At("name").Require(string(name))
	validateTarget(f.At("target"), target)
	f.At("target.averageUtilization").RequireIf(target.AverageUtilization == nil && target.AverageValue == nil,
		"must set either a target raw value or a target utilization")
	f.At("target.averageValue").ForbidIf(target.AverageUtilization != nil && target.AverageValue != nil,
		"may not set both a target raw value and a target utilization")
}

func validateTarget(f *check.Field, target autoscalingv2.MetricTarget) {
	f.At("type").Require(string(target.Type))
	f.At("type").InvalidIf(!slices.Contains([]autoscalingv2.MetricTargetType{"Utilization", "Value", "AverageValue"}, target.Type), target.Type,
		"must be either Utilization, Value, or AverageValue")
	f.At("value").InvalidIf(target.Value != nil && target.Value.Sign() <= 0, target.Value, "must be positive")
	f.At("averageValue").InvalidIf(target.AverageValue != nil && target.AverageValue.Sign() <= 0, target.AverageValue, "must be positive")
	check.NilOrPositive(f.At("averageUtilization"), target.AverageUtilization)
}

func validateRules(f *check.Field, rules *autoscalingv2.HPAScalingRules) {
	if rules == nil {
		return
	}
	check.NilOrBetween(f.At("stabilizationWindowSeconds"), rules.StabilizationWindowSeconds, 0, 3600)
	check.NilOrOneOf(f.At("selectPolicy"), rules.SelectPolicy,
		autoscalingv2.DisabledPolicySelect, autoscalingv2.MaxChangePolicySelect, autoscalingv2.MinChangePolicySelect)
	f.At("policies").RequireIf(len(rules.Policies) == 0, "must specify at least one Policy")
	for f, policy := range check.Each(f.At("policies"), rules.Policies) {
		check.OneOf(f.At("type"), policy.Type, autoscalingv2.PercentScalingPolicy, autoscalingv2.PodsScalingPolicy)
		check.Positive(f.At("value"), policy.Value)
		check.Between(f.At("periodSeconds"), policy.PeriodSeconds, 1, 1800)
	}
	f.At("tolerance").NonNegativeQuantity(orZero(rules.Tolerance))
}
