// Package recorder writes Kubernetes Events asynchronously, from a bounded queue.
package recorder

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/reference"

	"github.com/minicp-dev/minicp/internal/activity"
	"github.com/minicp-dev/minicp/internal/clock"
	"github.com/minicp-dev/minicp/internal/kube"
)

const (
	// While the cluster is busy, minBatch events are written per throttleInterval. Once it has been idle for a
	// whole interval, or somebody waits for the events, the batches double up to maxBatch.
	throttleInterval   = 20 * time.Millisecond
	minBatch, maxBatch = 4, 128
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

// Recorder counts repeats and filters spam as in any cluster, and writes the remaining events in the background. It
// leaves the CPU to the work that they report, so the events of a burst are mostly written after it.
type Recorder struct {
	// Keep, if set before the first Record, picks the events that are recorded.
	Keep func(Event) bool

	api     kube.API
	writers map[string]kube.API // by component
	clock   *clock.Clock
	cluster *activity.Counter
	pending activity.Counter
	wake    chan struct{}
	// flushes counts the calls of Flush that wait, and hurry interrupts a pause for them.
	flushes atomic.Int32
	hurry   chan struct{}
	dropped atomic.Int64

	mu         sync.Mutex
	correlator *correlator
	queue      queue
}

// New returns a recorder that slows down while cluster shows activity.
func New(api kube.API, clock *clock.Clock, cluster *activity.Counter) *Recorder {
	return &Recorder{
		api: api, writers: map[string]kube.API{}, clock: clock, cluster: cluster,
		wake: make(chan struct{}, 1), hurry: make(chan struct{}, 1), correlator: newCorrelator(),
	}
}

// WriteAs makes the recorder write a component's events through api, and so under that component's identity. Call it
// before Run.
func (r *Recorder) WriteAs(component string, api kube.API) { r.writers[component] = api }

// Record queues an event, or drops it if the queue is full. It never blocks.
func (r *Recorder) Record(component string, event Event) {
	if r.Keep != nil && !r.Keep(event) {
		return
	}
	rendered, err := render(component, event, r.clock.Now())
	if err != nil {
		r.dropped.Add(1)
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	series := r.correlator.correlate(rendered)
	if series == nil {
		return
	}
	// The generated encoder cannot fail.
	data, _ := rendered.Marshal()
	if series.last != nil && r.queue.replace(series.last, data) {
		return
	}
	series.last = &entry{component: component, about: rendered.InvolvedObject.UID, data: data, warning: event.Type == corev1.EventTypeWarning}
	if !r.queue.push(series.last) {
		series.last = nil
		r.dropped.Add(1)
		return
	}
	r.pending.Begin()
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// Dropped returns the number of events that were lost to a full queue or a failed write.
func (r *Recorder) Dropped() int64 { return r.dropped.Load() }

// Flush returns once no event is waiting.
func (r *Recorder) Flush(ctx context.Context) error {
	r.flushes.Add(1)
	defer r.flushes.Add(-1)
	select {
	case r.hurry <- struct{}{}:
	default:
	}
	return r.pending.Wait(ctx)
}

// Flushed reports whether no event is waiting.
func (r *Recorder) Flushed() bool {
	_, idle := r.pending.State()
	return idle
}

// Run writes events until ctx ends.
func (r *Recorder) Run(ctx context.Context) {
	for quiet, size := false, minBatch; ctx.Err() == nil; {
		if r.Flushed() {
			select {
			case <-r.wake:
			case <-ctx.Done():
			}
			quiet = false
			continue
		}
		if _, idle := r.cluster.State(); idle && (quiet || r.flushes.Load() > 0) {
			size = min(2*size, maxBatch)
		} else {
			quiet, size = r.pause(ctx), minBatch
		}
		r.mu.Lock()
		batch := r.queue.pop(size)
		r.mu.Unlock()
		r.writeAll(ctx, batch)
	}
}

// pause waits for throttleInterval, and reports whether no work began meanwhile. An idle moment is not enough, because
// a client that waits for each pod leaves one between any two. A Flush ends the pause at the first idle moment.
func (r *Recorder) pause(ctx context.Context) (quiet bool) {
	before, _ := r.cluster.State()
	ctx, cancel := context.WithTimeout(ctx, throttleInterval)
	defer cancel()
	for r.flushes.Load() == 0 && ctx.Err() == nil {
		select {
		case <-r.hurry:
		case <-ctx.Done():
		}
	}
	_ = r.cluster.Wait(ctx)
	after, _ := r.cluster.State()
	return after == before
}

// writeAll writes each object's events in order, and those of different objects concurrently, so that etcd commits them
// together.
func (r *Recorder) writeAll(ctx context.Context, batch []entry) {
	byObject := map[types.UID][]entry{}
	for _, e := range batch {
		byObject[e.about] = append(byObject[e.about], e)
	}
	var writers sync.WaitGroup
	for _, entries := range byObject {
		writers.Go(func() {
			for _, e := range entries {
				// A terminating or deleted namespace accepts no events. Those do not count as dropped.
				if err := r.write(ctx, e); err != nil && !apierrors.IsNotFound(err) && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
					r.dropped.Add(1)
				}
				r.pending.End()
			}
		})
	}
	writers.Wait()
}

func (r *Recorder) write(ctx context.Context, e entry) error {
	event := &corev1.Event{}
	err := event.Unmarshal(e.data)
	if err != nil {
		return err
	}
	api := cmp.Or(r.writers[e.component], r.api)
	if event.Count > 1 || event.Series != nil {
		// An update creates an Event that does not exist, so this also works if the earlier one has expired.
		_, err = api.Update(ctx, event, "")
	} else {
		_, err = api.Create(ctx, event)
	}
	return err
}

// render returns the Event without a name.
func render(component string, e Event, now time.Time) (*corev1.Event, error) {
	about, err := reference.GetPartialReference(scheme.Scheme, e.About, e.FieldPath)
	if err != nil {
		return nil, err
	}
	event := &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: cmp.Or(about.Namespace, metav1.NamespaceDefault)},
		InvolvedObject: *about,
		Type:           e.Type, Reason: e.Reason, Message: e.Message, Action: e.Action,
		ReportingController: component,
	}
	if e.Action != "" {
		event.EventTime, event.ReportingInstance = metav1.NewMicroTime(now), component+"-minicp"
	} else {
		event.Source, event.ReportingInstance = corev1.EventSource{Component: component, Host: e.Host}, e.Host
		event.FirstTimestamp, event.LastTimestamp, event.Count = metav1.NewTime(now), metav1.NewTime(now), 1
	}
	if e.Related != nil {
		event.Related, err = reference.GetReference(scheme.Scheme, e.Related)
	}
	return event, err
}
