package controlplane

import (
	"cmp"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
	"k8s.io/component-base/metrics/legacyregistry"
)

// serveMetrics serves this cluster's own figures at /metrics/minicp. /metrics has those of them that Kubernetes has
// too, and the libraries', which add up over all clusters of a process.
func (c *Cluster) serveMetrics() {
	registry := c.env.Metrics
	factory := registry.Factory()
	factory.NewCounterFunc(prometheus.CounterOpts{Name: "minicp_events_dropped_total", Help: "Events that built-in components could not write."},
		func() float64 { return float64(c.env.Events.Dropped()) })
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "minicp_clock_offset_seconds", Help: "How far the cluster's clock has been advanced."},
		func() float64 { return c.env.Clock.Offset().Seconds() })
	stored := factory.NewGaugeVec(prometheus.GaugeOpts{Name: "apiserver_storage_objects", Help: "Stored objects."}, []string{"resource"})
	byGroup := factory.NewGaugeVec(prometheus.GaugeOpts{Name: "apiserver_resource_objects", Help: "Stored objects."}, []string{"group", "resource"})
	registry.OnScrape(func() {
		stored.Reset()
		byGroup.Reset()
		for _, resource := range c.hub.Resources() {
			count := float64(len(c.hub.List(resource.GroupResource(), "")))
			stored.WithLabelValues(resource.GroupResource().String()).Set(count)
			byGroup.WithLabelValues(resource.Group, resource.Resource).Set(count)
		}
	})
	c.server.Handle("/metrics/minicp", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	c.server.Handle("/metrics", promhttp.HandlerFor(withLibraryMetrics(registry), promhttp.HandlerOpts{}))
}

// withLibraryMetrics merges families of the same name, which prometheus.Gatherers does only if their help texts agree.
func withLibraryMetrics(own prometheus.Gatherer) prometheus.GathererFunc {
	return func() ([]*dto.MetricFamily, error) {
		families, libraryErr := legacyregistry.DefaultGatherer.Gather()
		ours, err := own.Gather()
		for _, family := range ours {
			if i := slices.IndexFunc(families, func(other *dto.MetricFamily) bool { return other.GetName() == family.GetName() }); i >= 0 {
				families[i].Metric = append(families[i].Metric, family.Metric...)
			} else if !strings.HasPrefix(family.GetName(), "minicp_") {
				families = append(families, family)
			}
		}
		return families, cmp.Or(err, libraryErr)
	}
}

// workqueueName is the name label of a component's work queues. It is that of the main queue of the same controller in Kubernetes.
func workqueueName(component string) string {
	return cmp.Or(map[string]string{
		"endpoints": "endpoint", "endpointslice": "endpoint_slice", "garbagecollector": "garbage_collector_attempt_to_delete",
		"horizontalpodautoscaling": "horizontalpodautoscaler", "node-lifecycle": "node_lifecycle_controller", "persistentvolume-binder": "claims",
		"replicationcontroller": "replicationmanager", "resourcequota": "resource_quota_primary", "endpointslice-mirroring": "endpoint_slice_mirroring",
		"resourceclaim": "resource_claim",
	}[component], strings.ReplaceAll(component, "-", "_"))
}
