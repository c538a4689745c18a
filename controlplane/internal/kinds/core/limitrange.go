package core

import (
	"fmt"
	"math"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/internal/saturate"
)

// LimitRanges declares LimitRange.
func LimitRanges() registry.Declaration {
	type T = *corev1.LimitRange
	return registry.Kind[T]{
		GroupVersion: corev1.SchemeGroupVersion, Plural: "limitranges", ShortNames: []string{"limits"}, Namespaced: true,
		Default: func(limits T) {
			for i := range limits.Spec.Limits {
				item := &limits.Spec.Limits[i]
				if item.Type == corev1.LimitTypeContainer {
					fill.Missing(&item.Default, item.Max)
					fill.Missing(&item.DefaultRequest, item.Default)
					fill.Missing(&item.DefaultRequest, item.Min)
				}
				fill.RoundUp(item.Max, item.Min, item.Default, item.DefaultRequest, item.MaxLimitRequestRatio)
			}
		},
		PrepareCreate: func(_ registry.Request, limits T) { fill.Zero(&limits.Name, string(limits.UID)) },
		Validate: func(root *check.Field, limits T) {
			var seen check.Seen[corev1.LimitType]
			for f, item := range check.Each(root.At("spec.limits"), limits.Spec.Limits) {
				seen.Unique(f.At("type"), item.Type)
				validateLimit(f, *item)
			}
		},
		CreateOnUpdate: true,
	}
}

func validateLimit(f *check.Field, item corev1.LimitRangeItem) {
	compute := item.Type == corev1.LimitTypePod || item.Type == corev1.LimitTypeContainer
	if f.At("type").Is(string(item.Type), check.LabelKey) {
		f.At("type").InvalidIf(!compute && item.Type != corev1.LimitTypePersistentVolumeClaim && !strings.Contains(string(item.Type), "/"),
			item.Type, "must be a standard limit type or fully qualified")
	}
	switch item.Type {
	case corev1.LimitTypePod:
		f.At("default").ForbidIf(len(item.Default) > 0, "may not be specified when `type` is 'Pod'")
		f.At("defaultRequest").ForbidIf(len(item.DefaultRequest) > 0, "may not be specified when `type` is 'Pod'")
		item.Default, item.DefaultRequest = nil, nil
	case corev1.LimitTypePersistentVolumeClaim:
		_, low := item.Min[corev1.ResourceStorage]
		_, high := item.Max[corev1.ResourceStorage]
		f.At("limits").RequireIf(!low && !high, "either minimum or maximum storage value is required, but neither was provided")
	}
	lists := map[string]corev1.ResourceList{
		"min": item.Min, "max": item.Max, "default": item.Default, "defaultRequest": item.DefaultRequest, "maxLimitRequestRatio": item.MaxLimitRequestRatio,
	}
	for list, amounts := range lists {
		for name := range amounts {
			if f := f.At(list).Key(string(name)); compute {
				f.ContainerResourceName(name)
			} else {
				f.ResourceName(name)
			}
		}
	}
	for _, order := range []struct{ low, high, blamed string }{
		{"min", "max", "min"}, {"min", "defaultRequest", "defaultRequest"}, {"defaultRequest", "max", "defaultRequest"},
		{"defaultRequest", "default", "defaultRequest"}, {"min", "default", "default"}, {"default", "max", "default"},
	} {
		for name, low := range lists[order.low] {
			if high, set := lists[order.high][name]; set && low.Cmp(high) > 0 {
				f.At(order.blamed).Key(string(name)).Invalid(lists[order.blamed][name],
					fmt.Sprintf("%s value %s is greater than %s value %s", order.low, &low, order.high, &high))
			}
		}
	}
	for name, ratio := range item.MaxLimitRequestRatio {
		low, hasLow := item.Min[name]
		high, hasHigh := item.Max[name]
		n := ratio.AsApproximateFloat64()
		f.At("maxLimitRequestRatio").Key(string(name)).InvalidIf(n < 1 || hasLow && hasHigh && saturate.MilliValue(ratio) >
			int64(min(1e15, math.Round(1000*high.AsApproximateFloat64()/max(low.AsApproximateFloat64(), 1e-9)))), ratio, "must lie between 1 and max/min")
	}
	for name, request := range item.DefaultRequest {
		limit, set := item.Default[name]
		f.At("defaultRequest").Key(string(name)).InvalidIf(set && !check.Overcommittable(name) && request.Cmp(limit) != 0, request,
			"must equal the default limit, as this resource cannot be overcommitted")
	}
}
