package autoscaler

import (
	"math"
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/utils/ptr"
)

const (
	defaultDownWindow = 5 * time.Minute
	// maxHistory is the longest stabilization window or policy period that validation allows.
	memory = time.Hour
)

type mark struct {
	at       time.Time
	replicas int32
}

// history holds an HPA's recent recommendations, each with the last time it was made, and its recent scale changes.
type history struct {
	wishes, changes []mark
	// gap is set if a sync has failed to make a recommendation since the last one.
	gap bool
}

func (h *history) record(now time.Time, replicas int32) {
	if n := len(h.wishes); n > 0 && !h.gap && h.wishes[n-1].at.Before(now.Add(-period)) {
		// An advance of the clock skipped some syncs. They would have repeated the last recommendation.
		h.wishes[n-1].at = now.Add(-period)
	}
	h.gap = false
	h.changes = slices.DeleteFunc(h.changes, func(m mark) bool { return now.Sub(m.at) > memory })
	h.wishes = append(slices.DeleteFunc(h.wishes, func(m mark) bool { return m.replicas == replicas || now.Sub(m.at) > memory }), mark{now, replicas})
}

func window(rules *autoscalingv2.HPAScalingRules, otherwise time.Duration) time.Duration {
	if rules == nil || rules.StabilizationWindowSeconds == nil {
		return otherwise
	}
	return time.Duration(*rules.StabilizationWindowSeconds) * time.Second
}

// stabilize applies the stabilization windows. It scales up to the lowest recommendation in the scale-up window, and
// down to the highest in the scale-down window.
//
// For example, with 10 replicas and the recommendations 8, 6 and 3 within the last five minutes, the result is 8.
func (l *look) stabilize(current, wish int32) int32 {
	l.past.record(l.now, wish)
	behavior := ptr.Deref(l.hpa.Spec.Behavior, autoscalingv2.HorizontalPodAutoscalerBehavior{})
	floor, ceiling := wish, wish
	for _, m := range l.past.wishes {
		age := l.now.Sub(m.at)
		if age < window(behavior.ScaleUp, 0) {
			floor = min(floor, m.replicas)
		}
		if age < window(behavior.ScaleDown, defaultDownWindow) {
			ceiling = max(ceiling, m.replicas)
		}
	}
	stable := min(max(current, floor), ceiling)
	if l.hpa.Spec.Behavior == nil {
		stable = ceiling
	}
	switch {
	case stable > wish:
		l.set(autoscalingv2.AbleToScale, true, "ScaleDownStabilized", "recent recommendations were higher than current one, applying the highest recent recommendation")
	case stable < wish:
		l.set(autoscalingv2.AbleToScale, true, "ScaleUpStabilized", "recent recommendations were lower than current one, applying the lowest recent recommendation")
	default:
		l.set(autoscalingv2.AbleToScale, true, "ReadyForNewScale", "recommended size matches current size")
	}
	l.unsettled = l.unsettled || stable != wish
	return stable
}

// limit applies minReplicas, maxReplicas and the scaling policies to a size.
func (l *look) limit(current, size int32) int32 {
	least, most := ptr.Deref(l.hpa.Spec.MinReplicas, 1), l.hpa.Spec.MaxReplicas
	lowest, highest := int64(0), max(2*int64(current), 4)
	if behavior := l.hpa.Spec.Behavior; behavior != nil && size > current {
		highest = l.reach(behavior.ScaleUp, current, 1)
	} else if behavior != nil && size < current {
		lowest = l.reach(behavior.ScaleDown, current, -1)
	}
	limited := func(reason, message string, to int64) int32 {
		l.set(autoscalingv2.ScalingLimited, true, reason, "the desired replica count is "+message)
		return int32(to)
	}
	switch {
	case int64(size) > highest && highest < int64(most):
		return limited("ScaleUpLimit", "increasing faster than the maximum scale rate", highest)
	case size > most:
		return limited("TooManyReplicas", "more than the maximum replica count", int64(most))
	case int64(size) < lowest && lowest > int64(least):
		return limited("ScaleDownLimit", "decreasing faster than the maximum scale rate", lowest)
	case size < least:
		return limited("TooFewReplicas", "less than the minimum replica count", int64(least))
	}
	l.set(autoscalingv2.ScalingLimited, false, "DesiredWithinRange", "the desired count is within the acceptable range")
	return size
}

// rateLimit returns the furthest size that the scaling policies allow now. sign is 1 for scaling up and -1 for down.
//
// For example, a policy allows 4 pods per minute, and the HPA scaled from 5 to 8 half a minute ago. The period began
// with 5 replicas, so the limit is 9.
func (l *look) reach(rules *autoscalingv2.HPAScalingRules, current int32, sign int64) int64 {
	if rules == nil || len(rules.Policies) == 0 {
		return int64(current) + sign*math.MaxInt32
	}
	steps := make([]int64, len(rules.Policies))
	for i, policy := range rules.Policies {
		start := int64(current)
		for _, change := range l.past.changes {
			if l.now.Sub(change.at) < time.Duration(policy.PeriodSeconds)*time.Second {
				start, l.unsettled = start-int64(change.replicas), true
			}
		}
		allowed := int64(policy.Value)
		if policy.Type == autoscalingv2.PercentScalingPolicy {
			allowed = (start*allowed + 99) / 100
		}
		steps[i] = max(allowed-sign*(int64(current)-start), 0)
	}
	switch ptr.Deref(rules.SelectPolicy, autoscalingv2.MaxChangePolicySelect) {
	case autoscalingv2.DisabledPolicySelect:
		return int64(current)
	case autoscalingv2.MinChangePolicySelect:
		return int64(current) + sign*slices.Min(steps)
	}
	return int64(current) + sign*slices.Max(steps)
}
