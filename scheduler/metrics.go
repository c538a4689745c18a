package scheduler

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/minicp-dev/minicp/internal/metrics"
	"github.com/minicp-dev/minicp/scheduler/internal/queue"
)

// The results of a scheduling attempt.
const (
	resultScheduled     = "scheduled"
	resultUnschedulable = "unschedulable"
	resultError         = "error"
)

// scrapeTimeout is how long a scrape waits for the scheduler's goroutine, before it takes the last known counts.
const scrapeTimeout = time.Second

// schedulerMetrics have kube-scheduler's names, labels and buckets. They belong to the scheduler's goroutine.
type schedulerMetrics struct {
	attempts                             *prometheus.CounterVec
	attemptDuration, podDuration         *prometheus.HistogramVec
	algorithmDuration, podTries, victims prometheus.Histogram
	preemptions                          prometheus.Counter
	pending                              *prometheus.GaugeVec
}

func newMetrics(registry *metrics.Registry) *schedulerMetrics {
	factory := registry.Factory()
	histogram := func(name, help string, first float64, buckets int) prometheus.HistogramOpts {
		return prometheus.HistogramOpts{Subsystem: "scheduler", Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(first, 2, buckets)}
	}
	byResult := []string{"result", "profile"}
	return &schedulerMetrics{
		attempts:          factory.NewCounterVec(prometheus.CounterOpts{Name: "scheduler_schedule_attempts_total", Help: "Scheduling attempts."}, byResult),
		attemptDuration:   factory.NewHistogramVec(histogram("scheduling_attempt_duration_seconds", "How long an attempt took, with its binding.", 0.001, 15), byResult),
		algorithmDuration: factory.NewHistogram(histogram("scheduling_algorithm_duration_seconds", "How long the choice of a node or of victims took.", 0.001, 15)),
		podDuration:       factory.NewHistogramVec(histogram("pod_scheduling_sli_duration_seconds", "The time from a pod's first attempt to its binding.", 0.01, 20), []string{"attempts"}),
		podTries:          factory.NewHistogram(histogram("pod_scheduling_attempts", "How many attempts a bound pod needed.", 1, 5)),
		victims:           factory.NewHistogram(histogram("preemption_victims", "How many pods a preemption chose to evict.", 1, 7)),
		preemptions:       factory.NewCounter(prometheus.CounterOpts{Name: "scheduler_preemption_attempts_total", Help: "Attempts that looked for victims."}),
		pending:           factory.NewGaugeVec(prometheus.GaugeOpts{Name: "scheduler_pending_pods", Help: "Pods that wait to be scheduled."}, []string{"queue"}),
	}
}

// attempted counts the pod's latest attempt, which has just ended.
func (m *schedulerMetrics) attempted(pod *queue.Pod, result string) {
	profile, now := schedulerOf(pod.Info.Pod), time.Now()
	m.attempts.WithLabelValues(result, profile).Inc()
	m.attemptDuration.WithLabelValues(result, profile).Observe(now.Sub(pod.LastAttempt).Seconds())
	if result != resultScheduled {
		return
	}
	attempts := "15+"
	if pod.Attempts < 15 {
		attempts = strconv.Itoa(pod.Attempts)
	}
	m.podTries.Observe(float64(pod.Attempts))
	m.podDuration.WithLabelValues(attempts).Observe(now.Sub(pod.FirstAttempt).Seconds())
}

// countPending sets scheduler_pending_pods for a scrape.
func (s *Scheduler) countPending() {
	counted := make(chan struct{})
	s.inbox.post(func() {
		defer close(counted)
		for name, count := range s.queue.Count(func(pod *queue.Pod) bool { return s.unassigned(pod.Info.Pod.UID) != nil }) {
			s.metrics.pending.WithLabelValues(name).Set(float64(count))
		}
	})
	select {
	case <-counted:
	case <-s.inbox.done:
	case <-time.After(scrapeTimeout):
	}
}
