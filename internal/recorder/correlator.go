package recorder

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/tools/record/util"
	"k8s.io/utils/lru"

	"github.com/minicp-dev/minicp/internal/clock"
)

// The defaults of client-go's EventCorrelator.
const (
	cacheSize = 4096
	// Events that differ only in their message are combined from the tenth on, until ten minutes pass without one.
	maxSimilar, similarSeconds = 10, 600
	// An object gets a burst of 25 events from one source, and then one every five minutes.
	spamBurst, spamQPS = 25, 1.0 / 300
)

// correlator names events, counts their repeats and filters spam. It is built from the parts of client-go's
// EventCorrelator, which itself computes a patch for every repeat, even for one that it then filters.
type correlator struct {
	aggregator *record.EventAggregator
	spam       *record.EventSourceObjectSpamFilter
	series     *lru.Cache // of *series, by the aggregator's key or by seriesKey
	// lastNameTime is the timestamp in the latest name.
	lastNameTime int64
}

// series is the occurrences of one Event.
type series struct {
	name  string
	first time.Time
	count int32
	// last is the latest occurrence that was queued.
	last *entry
}

// seriesKey identifies the repeats of an event in the form of the events.k8s.io API.
type seriesKey struct {
	regarding                           corev1.ObjectReference
	controller, action, reason, message string
}

func newCorrelator(clock *clock.Clock) *correlator {
	return &correlator{
		aggregator: record.NewEventAggregator(cacheSize, record.EventAggregatorByReasonFunc, record.EventAggregatorByReasonMessageFunc, maxSimilar, similarSeconds, clock),
		spam: record.NewEventSourceObjectSpamFilter(cacheSize, spamBurst, spamQPS, clock, func(e *corev1.Event) string {
			about := &e.InvolvedObject
			return e.Source.Component + e.Source.Host + about.Kind + about.Namespace + about.Name + string(about.UID) + e.Type
		}),
		series: lru.New(cacheSize),
	}
}

// correlate returns the Event to write for an occurrence, or nil if it is spam, and its series. It may modify event.
func (c *correlator) correlate(event *corev1.Event) (*corev1.Event, *series) {
	if event.Action != "" {
		return event, c.extend(event)
	}
	event, key := c.aggregator.EventAggregate(event)
	s := c.count(key, event, event.LastTimestamp.Time)
	event.Name, event.FirstTimestamp, event.Count = s.name, metav1.NewTime(s.first), s.count
	if c.spam.Filter(event) {
		return nil, s
	}
	return event, s
}

// extend handles an event in the form of the events.k8s.io API. Only warnings repeat.
func (c *correlator) extend(event *corev1.Event) (s *series) {
	now := event.EventTime
	if event.Type == corev1.EventTypeWarning {
		s = c.count(seriesKey{event.InvolvedObject, event.ReportingController, event.Action, event.Reason, event.Message}, event, now.Time)
	} else {
		s = c.newSeries(event, now.Time)
	}
	event.Name, event.EventTime = s.name, metav1.NewMicroTime(s.first)
	if s.count > 1 {
		event.Series = &corev1.EventSeries{Count: s.count, LastObservedTime: now}
	}
	return s
}

func (c *correlator) count(key lru.Key, event *corev1.Event, now time.Time) *series {
	if known, ok := c.series.Get(key); ok {
		s := known.(*series)
		s.count++
		return s
	}
	s := c.newSeries(event, now)
	c.series.Add(key, s)
	return s
}

func (c *correlator) newSeries(event *corev1.Event, now time.Time) *series {
	c.lastNameTime = max(c.lastNameTime+1, now.UnixNano())
	return &series{name: util.GenerateEventName(event.InvolvedObject.Name, c.lastNameTime), first: now, count: 1}
}
