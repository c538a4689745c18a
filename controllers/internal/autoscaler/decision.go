package autoscaler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/reconcile"
	"github.com/minicp-dev/minicp/internal/recorder"
)

// failure explains why there is no recommendation. reason goes into the ScalingActive condition.
type failure struct {
	reason string
	err    error
	// summary counts the metrics that failed.
	summary string
}

// decision is one sync of an HPA: the size that it chooses, and the status and events that report it.
type decision struct {
	now time.Time
	hpa *autoscaler
	// past is a copy of the history, to which decide adds its recommendation.
	past          history
	status        autoscalingv2.HorizontalPodAutoscalerStatus
	events        []recorder.Event
	rescaleReason string
	// needsResync is set if the next decision may differ even without any event.
	needsResync bool
	// stabilizedFor is how long it takes until a recommendation that holds the size back leaves its window, if one does.
	stabilizedFor time.Duration
	// needsNewUsage is set if the usage was measured too soon after a pod became ready.
	needsNewUsage bool
}

func newDecision(now time.Time, hpa *autoscaler, past history) *decision {
	past.recommendations = slices.Clone(past.recommendations)
	past.changes = slices.Clone(past.changes)
	return &decision{now: now, hpa: hpa, past: past, status: *hpa.Status.DeepCopy()}
}

func (d *decision) set(kind autoscalingv2.HorizontalPodAutoscalerConditionType, isTrue bool, reason, message string) {
	c := autoscalingv2.HorizontalPodAutoscalerCondition{Type: kind, Status: corev1.ConditionFalse, Reason: reason, Message: message, LastTransitionTime: metav1.NewTime(d.now)}
	if isTrue {
		c.Status = corev1.ConditionTrue
	}
	ofKind := func(c autoscalingv2.HorizontalPodAutoscalerCondition) bool { return c.Type == kind }
	if i := slices.IndexFunc(d.hpa.Status.Conditions, ofKind); i >= 0 && d.hpa.Status.Conditions[i].Status == c.Status {
		c.LastTransitionTime = d.hpa.Status.Conditions[i].LastTransitionTime
	}
	if i := slices.IndexFunc(d.status.Conditions, ofKind); i >= 0 {
		d.status.Conditions[i] = c
	} else {
		d.status.Conditions = append(d.status.Conditions, c)
	}
}

func (d *decision) fail(kind autoscalingv2.HorizontalPodAutoscalerConditionType, reason, doing string, err error) {
	d.set(kind, false, reason, fmt.Sprintf("%s: %v", doing, err))
	d.events = append(d.events, recorder.Warning(d.hpa, reason, "%v", err))
}

// decide returns the desired number of replicas.
func (d *decision) decide(current int32, measure func() (sample, *failure)) int32 {
	minReplicas, maxReplicas := ptr.Deref(d.hpa.Spec.MinReplicas, 1), d.hpa.Spec.MaxReplicas
	d.set(autoscalingv2.AbleToScale, true, "SucceededGetScale", "the HPA controller was able to get the target's current scale")
	d.status.CurrentReplicas, d.status.CurrentMetrics = current, nil
	if d.hpa.Generation != 0 && features.Enabled(features.HPAGeneration) {
		d.status.ObservedGeneration = new(d.hpa.Generation)
	}
	if len(d.past.recommendations) == 0 {
		// There is no history yet, so treat the current size as a recent recommendation.
		d.past.record(d.now, current)
	}
	switch {
	case current == 0 && !d.scaledToZero():
		d.set(autoscalingv2.ScalingActive, false, "ScalingDisabled", "scaling is disabled since the replica count of the target is zero")
		d.status.DesiredReplicas = 0
		return 0
	case current > maxReplicas:
		d.rescaleReason = "Current number of replicas above Spec.MaxReplicas"
		return maxReplicas
	case current < minReplicas:
		d.rescaleReason = "Current number of replicas below Spec.MinReplicas"
		return minReplicas
	}
	recommendation, metricName, failed := d.recommend(current, measure)
	if failed != nil {
		d.past.gap = true
		d.set(autoscalingv2.ScalingActive, false, failed.reason, fmt.Sprintf("the HPA was unable to compute the replica count: %v", failed.err))
		d.events = append(d.events, recorder.Warning(d.hpa, "FailedComputeMetricsReplicas", "%s", cmp.Or(failed.summary, failed.err.Error())))
		return current
	}
	d.set(autoscalingv2.ScalingActive, true, "ValidMetricFound", "the HPA was able to successfully calculate a replica count from "+metricName)
	desired := d.limit(current, d.stabilize(current, recommendation))
	d.rescaleReason = metricName + " above target"
	if desired < current {
		d.rescaleReason = "All metrics below target"
	}
	if desired == current {
		d.status.DesiredReplicas = desired
	}
	return desired
}

// scaledToZero reports whether this HPA scaled the target to zero. If a user did so instead, autoscaling is paused.
func (d *decision) scaledToZero() bool {
	return slices.ContainsFunc(d.hpa.Status.Conditions, func(c autoscalingv2.HorizontalPodAutoscalerCondition) bool {
		return c.Type == autoscalingv2.ScaledToZero && c.Status == corev1.ConditionTrue
	})
}

// recommend returns the largest recommendation of all metrics, and that metric's name. If any metric fails, it may
// still scale up, but not down.
func (d *decision) recommend(current int32, measure func() (sample, *failure)) (recommendation int32, metricName string, failed *failure) {
	s, failed := measure()
	if failed != nil {
		d.events = append(d.events, recorder.Warning(d.hpa, failed.reason, "%v", failed.err))
		return 0, "", failed
	}
	invalid := 0
	d.status.CurrentMetrics = make([]autoscalingv2.MetricStatus, len(d.hpa.Spec.Metrics))
	for i, metric := range d.hpa.Spec.Metrics {
		replicas, name, err := d.metric(metric, &d.status.CurrentMetrics[i], current, s)
		switch {
		case err != nil:
			reason := fmt.Sprintf("FailedGet%sMetric", metric.Type)
			d.events = append(d.events, recorder.Warning(d.hpa, reason, "%v", err))
			failed, invalid = cmp.Or(failed, &failure{reason: reason, err: err}), invalid+1
		case metricName == "" || replicas > recommendation:
			recommendation, metricName = replicas, name
		}
	}
	if failed == nil || metricName != "" && recommendation >= current {
		return recommendation, metricName, nil
	}
	failed.summary = fmt.Sprintf("invalid metrics (%d invalid out of %d), first error is: %v", invalid, len(d.hpa.Spec.Metrics), failed.err)
	return recommendation, metricName, failed
}

// scaleError marks a failure to update the target's scale, as opposed to the HPA's status.
type scaleError struct{ error }

func (e scaleError) Unwrap() error { return e.error }

// planRescale returns the plan that updates the target's scale, and then reports the success or the failure.
func (d *decision) planRescale(replicas int32, updateScale func(context.Context) error) (p reconcile.Plan) {
	d.needsResync = true
	p.Add(reconcile.Do("rescale", d.hpa, func(ctx context.Context) error {
		if err := updateScale(ctx); err != nil {
			return scaleError{err}
		}
		return nil
	}))
	succeeded := d.clone()
	succeeded.setRescaled(replicas)
	succeeded.report(&p)
	p.OnFailure = func(err error) (p reconcile.Plan) {
		if _, ok := errors.AsType[scaleError](err); ok {
			failed := d.clone()
			failed.setRescaleFailed(replicas, err)
			failed.report(&p)
		}
		return p
	}
	return p
}

func (d *decision) clone() *decision {
	clone := *d
	clone.status, clone.events = *d.status.DeepCopy(), slices.Clone(d.events)
	return &clone
}

// pastWithChange returns the history as it is once the target has been scaled to replicas.
func (d *decision) pastWithChange(replicas int32) history {
	past := d.past
	past.changes = append(slices.Clip(past.changes), timedSize{d.now, replicas - d.status.CurrentReplicas})
	return past
}

func (d *decision) setRescaleFailed(replicas int32, err error) {
	d.set(autoscalingv2.AbleToScale, false, "FailedUpdateScale", fmt.Sprintf("the HPA controller was unable to update the target scale: %v", err))
	d.events = append(d.events, recorder.Warning(d.hpa, "FailedRescale", "New size: %d; reason: %s; error: %v", replicas, d.rescaleReason, err))
}

func (d *decision) setRescaled(replicas int32) {
	d.status.DesiredReplicas, d.status.LastScaleTime = replicas, new(metav1.NewTime(d.now))
	d.set(autoscalingv2.AbleToScale, true, "SucceededRescale", fmt.Sprintf("the HPA controller was able to update the target scale to %d", replicas))
	switch {
	case !features.Enabled(features.HPAScaleToZero):
	case replicas == 0:
		d.set(autoscalingv2.ScaledToZero, true, "ScaledToZero", "the HPA controller scaled the workload to zero")
	default:
		d.set(autoscalingv2.ScaledToZero, false, "NotScaledToZero", "the HPA controller did not scale the workload to zero")
	}
	d.events = append(d.events, recorder.Normal(d.hpa, "SuccessfulRescale", "New size: %d; reason: %s", replicas, d.rescaleReason))
}

// report adds the decision's events and status to a plan.
func (d *decision) report(p *reconcile.Plan) {
	// Record the events first. What they report has happened, even if the status update fails.
	for _, event := range d.events {
		p.Record(event)
	}
	if !equality.Semantic.DeepEqual(d.status, d.hpa.Status) {
		next := *d.hpa
		next.Status = d.status
		p.Then(reconcile.UpdateStatus(&next))
	}
}
