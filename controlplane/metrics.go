package controlplane

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// serveMetrics serves this cluster's own figures. /metrics has the libraries',
// which add up over all clusters of a process.
func (c *Cluster) serveMetrics() {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		prometheus.NewCounterFunc(prometheus.CounterOpts{Name: "minicp_events_dropped_total", Help: "Events that built-in components could not write."},
			func() float64 { return float64(c.env.Events.Dropped()) }),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "minicp_clock_offset_seconds", Help: "How far the cluster's clock has been advanced."},
			func() float64 { return c.env.Clock.Offset().Seconds() }),
	)
	c.server.Handle("/metrics/minicp", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
}
