// Package component defines what a built-in component (a controller, the scheduler or the kubelets) is
// given and how it is run.
package component

import (
	"context"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/minicp-dev/minicp/internal/activity"
	"github.com/minicp-dev/minicp/internal/cause"
	"github.com/minicp-dev/minicp/internal/clock"
	"github.com/minicp-dev/minicp/internal/health"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/metrics"
	"github.com/minicp-dev/minicp/internal/podlimit"
	"github.com/minicp-dev/minicp/internal/recorder"
	"github.com/minicp-dev/minicp/internal/seed"
	"github.com/minicp-dev/minicp/internal/turns"
)

// Env is everything that a built-in component may use of its cluster.
type Env struct {
	// Component is the source of the component's events, such as "replicaset-controller".
	Component string
	// API serves the most frequent requests. Inside a control plane it bypasses HTTP.
	API kube.API
	// Client and Config serve every other request, under the same identity.
	// Client is a function because a clientset is costly to build, and few components need one.
	Client func() kubernetes.Interface
	Config *rest.Config
	// Informers are shared by all components. Inside a control plane they are synced from the start, and their handlers
	// run on the goroutine that feeds them. So a handler may read caches and queue work, but must never block or write.
	Informers informers.SharedInformerFactory
	// CatchUp returns once the informers and their handlers have seen every
	// write that was acknowledged before the call.
	CatchUp func(context.Context) error
	// Catalog is the cache of all resources. It is nil outside a control plane.
	Catalog kube.Catalog
	// Aggregated lists the deletable, namespaced resources of aggregated API servers, and the API versions whose
	// discovery failed. It is nil outside a control plane.
	Aggregated func() (resources []kube.Resource, undiscovered []schema.GroupVersion)
	// PodLimit bounds the cluster's pods. It is nil outside a control plane.
	PodLimit *podlimit.Counter

	Clock    *clock.Clock
	Activity *activity.Counter
	Events   *recorder.Recorder
	Log      logr.Logger
	// Cause, if set, tells a handler which change it is called for.
	Cause *cause.Tracker
	// Health detects workers that are stuck. It may be nil.
	Health *health.Monitor
	// Metrics is the cluster's registry, and Workqueue measures this component's runners. Either may be nil.
	Metrics   *metrics.Registry
	Workqueue *metrics.Workqueue

	// These are nil unless the cluster has a seed. A component then does all its work in its turns, on no goroutine of its own.
	Seed  *seed.Source
	Turns *turns.Sequencer
}

// Record queues an event with the component as its source.
func (e Env) Record(event recorder.Event) { e.Events.Record(e.Component, event) }
