// Package metrics holds the Prometheus metrics of one cluster's built-in components, under the names that
// kube-controller-manager and kube-scheduler give them.
package metrics

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	dto "github.com/prometheus/client_model/go"
)

// Registry gathers a cluster's metrics. A nil one discards them.
type Registry struct {
	registry   *prometheus.Registry
	workqueues *workqueueVectors

	mu        sync.Mutex
	refreshes []func()
}

// NewRegistry returns a registry that shares nothing with any other.
func NewRegistry() *Registry {
	r := &Registry{registry: prometheus.NewRegistry()}
	r.workqueues = newWorkqueueVectors(r)
	return r
}

// Factory returns a factory of metrics that are in this registry.
func (r *Registry) Factory() promauto.Factory {
	if r == nil {
		return promauto.With(nil)
	}
	return promauto.With(r.registry)
}

// OnScrape adds a function that sets gauges before each scrape, so that they cost nothing in between.
func (r *Registry) OnScrape(refresh func()) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.refreshes = append(r.refreshes, refresh)
}

// Gather implements prometheus.Gatherer.
func (r *Registry) Gather() ([]*dto.MetricFamily, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, refresh := range r.refreshes {
		refresh()
	}
	return r.registry.Gather()
}
