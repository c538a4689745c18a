package recorder

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/kube"
)

// maxSeries is how many warnings are remembered, so that their repeats can be counted.
const maxSeries = 4096

// seriesKey is the same for the occurrences of one series.
type seriesKey struct {
	regarding                           corev1.ObjectReference
	controller, action, reason, message string
}

// writeSeries writes an event in the form of the events.k8s.io API. A repeat of a warning extends the first one's series.
func (r *Recorder) writeSeries(ctx context.Context, api kube.API, event *corev1.Event) error {
	now := metav1.NewMicroTime(event.LastTimestamp.Time)
	event.EventTime, event.ReportingInstance = now, event.ReportingController+"-minicp"
	event.Source, event.FirstTimestamp, event.LastTimestamp, event.Count = corev1.EventSource{}, metav1.Time{}, metav1.Time{}, 0
	if event.Type == corev1.EventTypeWarning {
		key := seriesKey{event.InvolvedObject, event.ReportingController, event.Action, event.Reason, event.Message}
		if previous, ok := r.series.Get(key); ok {
			event = new(*previous.(*corev1.Event))
			event.Series = &corev1.EventSeries{Count: ptr.Deref(event.Series, corev1.EventSeries{Count: 1}).Count + 1, LastObservedTime: now}
		}
		r.series.Add(key, event)
	}
	var err error
	if event.Series != nil {
		_, err = api.Update(ctx, event, "")
	} else {
		_, err = api.Create(ctx, event)
	}
	return err
}
