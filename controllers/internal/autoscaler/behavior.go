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
	maxHistory = time.Hour
)

type timedSize struct {
	at       time.Time
	replicas int32
}

// history holds an HPA's recent recommendations, each with the last time it was made, and its recent scale changes.
type history struct {
	recommendations, changes []timedSize
	// gap is set if a sync has failed to make a recommendation since the last one.
	gap bool
}

func (h *history) record(now time.Time, replicas int32) {
	if n := len(h.recommendations); n > 0 && !h.gap && h.recommendations[n-1].at.Before(now.Add(-syncPeriod)) {
		// An advance of the clock skipped some syncs. They would have repeated the last recommendation.
		h.recommendations[n-1].at = now.Add(-syncPeriod)
	}
	h.gap = false
	h.changes = slices.DeleteFunc(h.changes, func(m timedSize) bool { return now.Sub(m.at) > maxHistory })
	h.recommendations = append(slices.DeleteFunc(h.recommendations, func(m timedSize) bool { return m.replicas == replicas || now.Sub(m.at) > maxHistory }), timedSize{now, replicas})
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
func (d *decision) stabilize(current, recommendation int32) int32 {
	d.past.record(d.now, recommendation)
	behavior := ptr.Deref(d.hpa.Spec.Behavior, autoscalingv2.HorizontalPodAutoscalerBehavior{})
	floor, ceiling, remaining := recommendation, recommendation, maxHistory
	for _, m := range d.past.recommendations {
		age := d.now.Sub(m.at)
		if up := window(behavior.ScaleUp, 0); age < up && m.replicas < recommendation {
			floor, remaining = min(floor, m.replicas), min(remaining, up-age)
		}
		if down := window(behavior.ScaleDown, defaultDownWindow); age < down && m.replicas > recommendation {
			ceiling, remaining = max(ceiling, m.replicas), min(remaining, down-age)
		}
	}
	stable := min(max(current, floor), ceiling)
	if d.hpa.Spec.Behavior == nil {
		stable = ceiling
	}
	switch {
	case stable > recommendation:
		d.set(autoscalingv2.AbleToScale, true, "ScaleDownStabilized", "recent recommendations were higher than current one, applying the highest recent recommendation")
	case stable < recommendation:
		d.set(autoscalingv2.AbleToScale, true, "ScaleUpStabilized", "recent recommendations were lower than current one, applying the lowest recent recommendation")
	default:
		d.set(autoscalingv2.AbleToScale, true, "ReadyForNewScale", "recommended size matches current size")
	}
	if stable != recommendation {
		d.stabilizedFor = remaining
	}
	return stable
}

// limit applies minReplicas, maxReplicas and the scaling policies to a size.
func (d *decision) limit(current, size int32) int32 {
	minReplicas, maxReplicas := ptr.Deref(d.hpa.Spec.MinReplicas, 1), d.hpa.Spec.MaxReplicas
	lowest, highest := int64(0), max(2*int64(current), 4)
	if behavior := d.hpa.Spec.Behavior; behavior != nil && size > current {
		highest = d.rateLimit(behavior.ScaleUp, current, 1)
	} else if behavior != nil && size < current {
		lowest = d.rateLimit(behavior.ScaleDown, current, -1)
	}
	limited := func(reason, message string, to int64) int32 {
		d.set(autoscalingv2.ScalingLimited, true, reason, "the desired replica count is "+message)
		return int32(to)
	}
	switch {
	case int64(size) > highest && highest < int64(maxReplicas):
		return limited("ScaleUpLimit", "increasing faster than the maximum scale rate", highest)
	case size > maxReplicas:
		return limited("TooManyReplicas", "more than the maximum replica count", int64(maxReplicas))
	case int64(size) < lowest && lowest > int64(minReplicas):
		return limited("ScaleDownLimit", "decreasing faster than the maximum scale rate", lowest)
	case size < minReplicas:
		return limited("TooFewReplicas", "less than the minimum replica count", int64(minReplicas))
	}
	d.set(autoscalingv2.ScalingLimited, false, "DesiredWithinRange", "the desired count is within the acceptable range")
	return size
}

// rateLimit returns the furthest size that the scaling policies allow now. sign is 1 for scaling up and -1 for down.
//
// For example, a policy allows 4 pods per minute, and the HPA scaled from 5 to 8 half a minute ago. The period began
// with 5 replicas, so the limit is 9.
func (d *decision) rateLimit(rules *autoscalingv2.HPAScalingRules, current int32, sign int64) int64 {
	if rules == nil || len(rules.Policies) == 0 {
		return int64(current) + sign*math.MaxInt32
	}
	steps := make([]int64, len(rules.Policies))
	for i, policy := range rules.Policies {
		start := int64(current)
		for _, change := range d.past.changes {
			if d.now.Sub(change.at) < time.Duration(policy.PeriodSeconds)*time.Second {
				start, d.needsResync = start-int64(change.replicas), true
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
