// Package recorder writes Kubernetes Events asynchronously, from a bounded queue.
package recorder

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/tools/record/util"
	"k8s.io/client-go/tools/reference"
	"k8s.io/utils/lru"

	"github.com/minicp-dev/minicp/internal/activity"
	"github.com/minicp-dev/minicp/internal/clock"
	"github.com/minicp-dev/minicp/internal/kube"
)

const (
	// eventBacklog is the capacity of the queue of normal events. Warnings have a smaller queue of their own.
	eventBacklog = 8192
	shortBacklog = 256
	// While the cluster is busy, at most eventsPerInterval events are written per throttleInterval.
	throttleInterval  = 20 * time.Millisecond
	eventsPerInterval = 4
)

// Event is a Kubernetes Event to be recorded.
type Event struct {
	About                 kube.Object
	Type, Reason, Message string
	// FieldPath narrows About, as in "spec.containers{app}".
	FieldPath string
	// Host is the node whose kubelet reports.
	Host string
	// Action, if set, gives the event the form of the events.k8s.io API, which the scheduler uses: it has an eventTime
	// and a series instead of timestamps and a count.
	Action  string
	Related kube.Object
}

// Normal returns an event of type Normal.
func Normal(about kube.Object, reason, format string, args ...any) Event {
	return Event{About: about, Type: corev1.EventTypeNormal, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Warning returns an event of type Warning.
func Warning(about kube.Object, reason, format string, args ...any) Event {
	return Event{About: about, Type: corev1.EventTypeWarning, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

type pendingEvent struct {
	Event
	component string
	at        time.Time
}

// Recorder writes events in the background from a bounded queue, warnings first. client-go's EventCorrelator counts
// repeats and filters spam, as in any cluster.
type Recorder struct {
	api        kube.API
	writers    map[string]kube.API // by component
	clock      *clock.Clock
	cluster    *activity.Counter
	correlator *record.EventCorrelator
	series     *lru.Cache // of seriesKey to *corev1.Event
	pending    activity.Counter
	warnings   chan pendingEvent
	normal     chan pendingEvent

	mu           sync.Mutex
	dropped      int64
	lastNameTime int64 // the timestamp in the latest event's name
}

// New returns a recorder that slows down while cluster shows activity.
func New(api kube.API, clock *clock.Clock, cluster *activity.Counter) *Recorder {
	return &Recorder{
		api: api, writers: map[string]kube.API{}, clock: clock, cluster: cluster,
		correlator: record.NewEventCorrelatorWithOptions(record.CorrelatorOptions{Clock: clock}),
		series:     lru.New(maxSeries),
		warnings:   make(chan pendingEvent, eventBacklog/8),
		normal:     make(chan pendingEvent, eventBacklog),
	}
}

// WriteAs makes the recorder write a component's events through api, and so under that component's identity. Call it
// before Run.
func (r *Recorder) WriteAs(component string, api kube.API) { r.writers[component] = api }

// Record queues an event, or drops it if the queue is full. It never blocks.
func (r *Recorder) Record(component string, event Event) {
	queue := r.normal
	// A warning overtakes normal events only if many are waiting. Otherwise a pod's events stay in order.
	if event.Type == corev1.EventTypeWarning && len(r.normal) > shortBacklog {
		queue = r.warnings
	}
	r.pending.Begin()
	select {
	case queue <- pendingEvent{event, component, r.clock.Now()}:
	default:
		r.drop()
		r.pending.End()
	}
}

func (r *Recorder) drop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.dropped++
}

// Dropped returns the number of events that were lost to a full queue or a failed write.
func (r *Recorder) Dropped() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.dropped
}

// Flush returns once no event is waiting.
func (r *Recorder) Flush(ctx context.Context) error { return r.pending.Wait(ctx) }

// Flushed reports whether no event is waiting.
func (r *Recorder) Flushed() bool {
	_, idle := r.pending.State()
	return idle
}

// Run writes events until ctx ends.
func (r *Recorder) Run(ctx context.Context) {
	for written := 0; ; written++ {
		var event pendingEvent
		select {
		case event = <-r.warnings:
		default:
			select {
			case event = <-r.warnings:
			case event = <-r.normal:
			case <-ctx.Done():
				return
			}
		}
		if _, idle := r.cluster.State(); !idle && written%eventsPerInterval == 0 {
			bounded, cancel := context.WithTimeout(ctx, throttleInterval)
			_ = r.cluster.Wait(bounded)
			cancel()
		}
		if ctx.Err() != nil {
			return
		}
		// A terminating or deleted namespace accepts no events. Those do not count as dropped.
		if err := r.write(ctx, event); err != nil && !apierrors.IsNotFound(err) &&
			!apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
			r.drop()
		}
		r.pending.End()
	}
}

func (r *Recorder) write(ctx context.Context, pending pendingEvent) error {
	event, err := r.render(pending)
	if err != nil {
		return err
	}
	api := cmp.Or(r.writers[pending.component], r.api)
	if event.Action != "" {
		return r.writeSeries(ctx, api, event)
	}
	result, err := r.correlator.EventCorrelate(event)
	if err != nil || result.Skip {
		return err
	}
	event = result.Event
	event.ResourceVersion = ""
	if event.Count > 1 {
		// An update creates an Event that does not exist, so this also works if the earlier one has expired.
		_, err = api.Update(ctx, event, "")
	} else {
		_, err = api.Create(ctx, event)
	}
	return err
}

func (r *Recorder) render(pending pendingEvent) (*corev1.Event, error) {
	about, err := reference.GetPartialReference(scheme.Scheme, pending.About, pending.FieldPath)
	if err != nil {
		return nil, err
	}
	namespace := about.Namespace
	if namespace == "" {
		namespace = metav1.NamespaceDefault
	}
	r.lastNameTime = max(r.lastNameTime+1, pending.at.UnixNano())
	event := &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: namespace, Name: util.GenerateEventName(about.Name, r.lastNameTime)},
		InvolvedObject: *about,
		Type:           pending.Type, Reason: pending.Reason, Message: pending.Message, Action: pending.Action,
		Source:              corev1.EventSource{Component: pending.component, Host: pending.Host},
		ReportingController: pending.component, ReportingInstance: pending.Host,
		FirstTimestamp: metav1.NewTime(pending.at), LastTimestamp: metav1.NewTime(pending.at), Count: 1,
	}
	if pending.Related != nil {
		event.Related, err = reference.GetReference(scheme.Scheme, pending.Related)
	}
	return event, err
}
