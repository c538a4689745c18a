package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

type workqueueVectors struct {
	adds, retries              *prometheus.CounterVec
	queued, worked             *prometheus.HistogramVec
	depth, unfinished, longest *prometheus.GaugeVec
}

func newWorkqueueVectors(r *Registry) *workqueueVectors {
	factory, labels := r.Factory(), []string{"name"}
	counter := func(name, help string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Subsystem: "workqueue", Name: name, Help: help}, labels)
	}
	histogram := func(name, help string) *prometheus.HistogramVec {
		return factory.NewHistogramVec(prometheus.HistogramOpts{Subsystem: "workqueue", Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(1e-8, 10, 10)}, labels)
	}
	gauge := func(name, help string) *prometheus.GaugeVec {
		return factory.NewGaugeVec(prometheus.GaugeOpts{Subsystem: "workqueue", Name: name, Help: help}, labels)
	}
	return &workqueueVectors{
		adds:       counter("adds_total", "Keys that were queued."),
		retries:    counter("retries_total", "Reconciles that failed and are retried."),
		queued:     histogram("queue_duration_seconds", "How long a key waited for a worker."),
		worked:     histogram("work_duration_seconds", "How long a reconcile took, with its writes."),
		depth:      gauge("depth", "Keys that wait for a worker."),
		unfinished: gauge("unfinished_work_seconds", "The summed age of the running reconciles."),
		longest:    gauge("longest_running_processor_seconds", "The age of the oldest running reconcile."),
	}
}

// QueueState returns how many keys wait in a queue, and the age of each reconcile that is running.
type QueueState func() (depth int, running []time.Duration)

// Workqueue measures the work queues of one controller together. A nil one discards what it is told.
type Workqueue struct {
	adds, retries  prometheus.Counter
	queued, worked prometheus.Observer
	states         []QueueState
}

// Workqueue returns the metrics with that name label.
func (r *Registry) Workqueue(name string) *Workqueue {
	v := r.workqueues
	w := &Workqueue{
		adds: v.adds.WithLabelValues(name), retries: v.retries.WithLabelValues(name),
		queued: v.queued.WithLabelValues(name), worked: v.worked.WithLabelValues(name),
	}
	r.OnScrape(func() {
		var (
			depth               int
			unfinished, longest time.Duration
		)
		for _, state := range w.states {
			waiting, running := state()
			depth += waiting
			for _, age := range running {
				unfinished, longest = unfinished+age, max(longest, age)
			}
		}
		v.depth.WithLabelValues(name).Set(float64(depth))
		v.unfinished.WithLabelValues(name).Set(unfinished.Seconds())
		v.longest.WithLabelValues(name).Set(longest.Seconds())
	})
	return w
}

// Track adds a queue. Call it from a component's constructor.
func (w *Workqueue) Track(state QueueState) {
	if w != nil {
		w.states = append(w.states, state)
	}
}

// Added counts a key that was queued.
func (w *Workqueue) Added() {
	if w != nil {
		w.adds.Inc()
	}
}

// Done counts a reconcile.
func (w *Workqueue) Done(queued, worked time.Duration, failed bool) {
	if w == nil {
		return
	}
	w.queued.Observe(queued.Seconds())
	w.worked.Observe(worked.Seconds())
	if failed {
		w.retries.Inc()
	}
}
