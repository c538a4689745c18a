package recorder

import (
	"slices"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/tools/record/util"
	"k8s.io/utils/lru"
)

// The defaults of client-go's EventCorrelator.
const (
	cacheSize = 4096
	// Events that differ only in their message are combined from the tenth on, until ten minutes pass without one.
	maxSimilar, similarWindow = 10, 10 * time.Minute
	// An object gets a burst of 25 events from one source, and then one every five minutes.
	spamBurst, spamQPS = 25, 1.0 / 300
)

// maxSeries bounds the series that are remembered for one subject.
const maxSeries = 128

// correlator names events, counts their repeats and filters spam, by the rules of client-go's EventCorrelator. That one
// computes a patch for every repeat, and joins three keys for three caches, which was a twentieth of the cost of a pod.
type correlator struct {
	subjects *lru.Cache // of *subject, by subjectKey
	// lastNameTime is the timestamp in the latest name.
	lastNameTime int64
}

// subjectKey identifies the events of one type that one source reports about one object.
type subjectKey struct {
	component, host, eventType string
	kind, namespace, name      string
	uid                        types.UID
}

type subject struct {
	spam    *rate.Limiter
	similar []similar
	series  []*series // the least recently used is first
}

// similar is the recent messages of the events with one reason.
type similar struct {
	reason   string
	messages []string
	last     time.Time
}

// series is the occurrences of one Event.
type series struct {
	key   seriesKey
	name  string
	first time.Time
	count int32
	// last is the latest occurrence that was queued.
	last *entry
}

// seriesKey identifies the repeats of an event among those of its subject.
type seriesKey struct {
	reason, fieldPath, message string
	combined                   bool
	// These are set for an event in the form of the events.k8s.io API.
	action, resourceVersion string
}

func newCorrelator() *correlator { return &correlator{subjects: lru.New(cacheSize)} }

// correlate completes the Event for an occurrence, and returns its series. It returns nil for spam.
func (c *correlator) correlate(event *corev1.Event) *series {
	if event.Action != "" {
		return c.extend(event)
	}
	subject, now := c.subjectOf(event), event.LastTimestamp.Time
	key := seriesKey{reason: event.Reason, fieldPath: event.InvolvedObject.FieldPath, message: event.Message}
	if subject.combines(event, now) {
		key = seriesKey{reason: event.Reason, combined: true}
		event.Message = record.EventAggregatorByReasonMessageFunc(event)
		event.ReportingController, event.ReportingInstance, event.Related = "", "", nil
	}
	s := c.count(subject, key, event, now)
	event.Name, event.FirstTimestamp, event.Count = s.name, metav1.NewTime(s.first), s.count
	if !subject.spam.AllowN(now, 1) {
		return nil
	}
	return s
}

// extend handles an event in the form of the events.k8s.io API. Only warnings repeat.
func (c *correlator) extend(event *corev1.Event) (s *series) {
	now, about := event.EventTime, &event.InvolvedObject
	if event.Type == corev1.EventTypeWarning {
		key := seriesKey{reason: event.Reason, fieldPath: about.FieldPath, message: event.Message, action: event.Action, resourceVersion: about.ResourceVersion}
		s = c.count(c.subjectOf(event), key, event, now.Time)
	} else {
		s = c.newSeries(event, now.Time)
	}
	event.Name, event.EventTime = s.name, metav1.NewMicroTime(s.first)
	if s.count > 1 {
		event.Series = &corev1.EventSeries{Count: s.count, LastObservedTime: now}
	}
	return s
}

func (c *correlator) subjectOf(event *corev1.Event) *subject {
	about := &event.InvolvedObject
	var key lru.Key = subjectKey{event.ReportingController, event.Source.Host, event.Type, about.Kind, about.Namespace, about.Name, about.UID}
	if known, ok := c.subjects.Get(key); ok {
		return known.(*subject)
	}
	s := &subject{spam: rate.NewLimiter(spamQPS, spamBurst)}
	c.subjects.Add(key, s)
	return s
}

// combines notes an event's message, and reports whether there have been so many different ones that they are combined.
func (s *subject) combines(event *corev1.Event, now time.Time) bool {
	i := slices.IndexFunc(s.similar, func(known similar) bool { return known.reason == event.Reason })
	if i < 0 {
		i, s.similar = len(s.similar), append(s.similar, similar{reason: event.Reason})
	}
	recent := &s.similar[i]
	if now.Sub(recent.last) > similarWindow {
		recent.messages = nil
	}
	if recent.last = now; !slices.Contains(recent.messages, event.Message) {
		recent.messages = append(recent.messages, event.Message)
	}
	if len(recent.messages) < maxSimilar {
		return false
	}
	recent.messages = slices.Delete(recent.messages, 0, 1)
	return true
}

func (c *correlator) count(subject *subject, key seriesKey, event *corev1.Event, now time.Time) (s *series) {
	if i := slices.IndexFunc(subject.series, func(known *series) bool { return known.key == key }); i >= 0 {
		s = subject.series[i]
		s.count++
		subject.series = slices.Delete(subject.series, i, i+1)
	} else {
		s = c.newSeries(event, now)
		if s.key = key; len(subject.series) == maxSeries {
			subject.series = slices.Delete(subject.series, 0, 1)
		}
	}
	subject.series = append(subject.series, s)
	return s
}

func (c *correlator) newSeries(event *corev1.Event, now time.Time) *series {
	c.lastNameTime = max(c.lastNameTime+1, now.UnixNano())
	return &series{name: util.GenerateEventName(event.InvolvedObject.Name, c.lastNameTime), first: now, count: 1}
}
