package autoscaler

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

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
type look struct {
	now    time.Time
	hpa    *autoscaler
	past   *history
	status autoscalingv2.HorizontalPodAutoscalerStatus
	events []recorder.Event
	why    string
	// needsResync is set if the next decision may differ even without any event.
	unsettled bool
}

func newLook(now time.Time, hpa *autoscaler, past *history) *look {
	return &look{now: now, hpa: hpa, past: past, status: *hpa.Status.DeepCopy()}
}

func (l *look) set(kind autoscalingv2.HorizontalPodAutoscalerConditionType, holds bool, reason, message string) {
	c := autoscalingv2.HorizontalPodAutoscalerCondition{Type: kind, Status: corev1.ConditionFalse, Reason: reason, Message: message, LastTransitionTime: metav1.NewTime(l.now)}
	if l.hpa.Generation != 0 {
		c.ObservedGeneration = new(l.hpa.Generation)
	}
	if holds {
		c.Status = corev1.ConditionTrue
	}
	ofKind := func(c autoscalingv2.HorizontalPodAutoscalerCondition) bool { return c.Type == kind }
	if i := slices.IndexFunc(l.hpa.Status.Conditions, ofKind); i >= 0 && l.hpa.Status.Conditions[i].Status == c.Status {
		c.LastTransitionTime = l.hpa.Status.Conditions[i].LastTransitionTime
	}
	if i := slices.IndexFunc(l.status.Conditions, ofKind); i >= 0 {
		l.status.Conditions[i] = c
	} else {
		l.status.Conditions = append(l.status.Conditions, c)
	}
}

func (l *look) fail(kind autoscalingv2.HorizontalPodAutoscalerConditionType, reason, doing string, err error) {
	l.set(kind, false, reason, fmt.Sprintf("%s: %v", doing, err))
	l.events = append(l.events, recorder.Warning(l.hpa, reason, "%v", err))
}

// decide returns the desired number of replicas.
func (l *look) decide(current int32, measure func() (sample, *failure)) int32 {
	least, most := ptr.Deref(l.hpa.Spec.MinReplicas, 1), l.hpa.Spec.MaxReplicas
	l.set(autoscalingv2.AbleToScale, true, "SucceededGetScale", "the HPA controller was able to get the target's current scale")
	l.status.CurrentReplicas, l.status.CurrentMetrics = current, nil
	if len(l.past.wishes) == 0 {
		// There is no history yet, so treat the current size as a recent recommendation.
		l.past.record(l.now, current)
	}
	switch {
	case current == 0 && !l.scaledToZero():
		l.set(autoscalingv2.ScalingActive, false, "ScalingDisabled", "scaling is disabled since the replica count of the target is zero")
		l.status.DesiredReplicas = 0
		return 0
	case current > most:
		l.why = "Current number of replicas above Spec.MaxReplicas"
		return most
	case current < least:
		l.why = "Current number of replicas below Spec.MinReplicas"
		return least
	}
	wish, basis, failed := l.recommend(current, measure)
	if failed != nil {
		l.past.gap = true
		l.set(autoscalingv2.ScalingActive, false, failed.reason, fmt.Sprintf("the HPA was unable to compute the replica count: %v", failed.err))
		l.events = append(l.events, recorder.Warning(l.hpa, "FailedComputeMetricsReplicas", "%s", cmp.Or(failed.summary, failed.err.Error())))
		return current
	}
	l.set(autoscalingv2.ScalingActive, true, "ValidMetricFound", "the HPA was able to successfully calculate a replica count from "+basis)
	desired := l.limit(current, l.stabilize(current, wish))
	if l.why = basis + " above target"; desired < current {
		l.why = "All metrics below target"
	}
	if desired == current {
		l.status.DesiredReplicas = desired
	}
	return desired
}

// scaledToZero reports whether this HPA scaled the target to zero. If a user did so instead, autoscaling is paused.
func (l *look) scaledToZero() bool {
	return slices.ContainsFunc(l.hpa.Status.Conditions, func(c autoscalingv2.HorizontalPodAutoscalerCondition) bool {
		return c.Type == autoscalingv2.ScaledToZero && c.Status == corev1.ConditionTrue
	})
}

// recommend returns the largest recommendation of all metrics, and that metric's name. If any metric fails, it may
// still scale up, but not down.
func (l *look) recommend(current int32, measure func() (sample, *failure)) (wish int32, basis string, failed *failure) {
	s, failed := measure()
	if failed != nil {
		l.events = append(l.events, recorder.Warning(l.hpa, failed.reason, "%v", failed.err))
		return 0, "", failed
	}
	invalid := 0
	l.status.CurrentMetrics = make([]autoscalingv2.MetricStatus, len(l.hpa.Spec.Metrics))
	for i, metric := range l.hpa.Spec.Metrics {
		replicas, name, err := l.metric(metric, &l.status.CurrentMetrics[i], current, s)
		switch {
		case err != nil:
			reason := fmt.Sprintf("FailedGet%sMetric", metric.Type)
			l.events = append(l.events, recorder.Warning(l.hpa, reason, "%v", err))
			failed, invalid = cmp.Or(failed, &failure{reason: reason, err: err}), invalid+1
		case basis == "" || replicas > wish:
			wish, basis = replicas, name
		}
	}
	if failed == nil || basis != "" && wish >= current {
		return wish, basis, nil
	}
	failed.summary = fmt.Sprintf("invalid metrics (%d invalid out of %d), first error is: %v", invalid, len(l.hpa.Spec.Metrics), failed.err)
	return wish, basis, failed
}

// scaled records the result of updating the target's scale.
func (l *look) scaled(replicas int32, err error) {
	if l.unsettled = true; err != nil {
		l.set(autoscalingv2.AbleToScale, false, "FailedUpdateScale", fmt.Sprintf("the HPA controller was unable to update the target scale: %v", err))
		l.events = append(l.events, recorder.Warning(l.hpa, "FailedRescale", "New size: %d; reason: %s; error: %v", replicas, l.why, err))
		return
	}
	l.past.changes = append(l.past.changes, mark{l.now, replicas - l.status.CurrentReplicas})
	l.status.DesiredReplicas, l.status.LastScaleTime = replicas, new(metav1.NewTime(l.now))
	l.set(autoscalingv2.AbleToScale, true, "SucceededRescale", fmt.Sprintf("the HPA controller was able to update the target scale to %d", replicas))
	if replicas == 0 {
		l.set(autoscalingv2.ScaledToZero, true, "ScaledToZero", "the HPA controller scaled the workload to zero")
	} else {
		l.set(autoscalingv2.ScaledToZero, false, "NotScaledToZero", "the HPA controller did not scale the workload to zero")
	}
	l.events = append(l.events, recorder.Normal(l.hpa, "SuccessfulRescale", "New size: %d; reason: %s", replicas, l.why))
}

func (l *look) plan() (p reconcile.Plan) {
	// Record the events first. What they report has happened, even if the status update fails.
	for _, event := range l.events {
		p.Record(event)
	}
	if l.hpa.Generation != 0 {
		l.status.ObservedGeneration = new(l.hpa.Generation)
	}
	if !equality.Semantic.DeepEqual(l.status, l.hpa.Status) {
		next := *l.hpa
		next.Status = l.status
		p.Then(reconcile.UpdateStatus(&next))
	}
	return p
}
