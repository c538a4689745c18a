// Package simulated declares PodBehavior and ObjectBehavior, the usage metrics of simulated pods, and the options of the
// subresources that package streams serves.
package simulated

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	metricsapi "k8s.io/metrics/pkg/apis/metrics"
	metricsv1 "k8s.io/metrics/pkg/apis/metrics/v1"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
)

// Declarations lists the resources and subresources.
func Declarations() []registry.Declaration {
	return []registry.Declaration{
		registry.Virtual{GroupVersion: corev1.SchemeGroupVersion, Plural: "pods", Register: registerOptions, Storages: func(*registry.Host) map[string]rest.Storage { return nil }},
		podBehaviors(), objectBehaviors(), objectBehaviorRecords(),
		metricsOf(metricsv1.SchemeGroupVersion, "pods", podMetrics),
		metricsOf(metricsv1.SchemeGroupVersion, "nodes", nodeMetrics),
		metricsOf(metricsv1beta1.SchemeGroupVersion, "pods", podMetrics),
		metricsOf(metricsv1beta1.SchemeGroupVersion, "nodes", nodeMetrics),
	}
}

// metricsOf serves k8s.io/metrics' internal types, which that library converts to each version.
func metricsOf(version schema.GroupVersion, plural string, storage func(*registry.Host) rest.Storage) registry.Declaration {
	return registry.Virtual{
		GroupVersion: version, Plural: plural, Register: metricsapi.AddToScheme,
		Storages: func(host *registry.Host) map[string]rest.Storage { return map[string]rest.Storage{"": storage(host)} },
	}
}

func rulesOf(host *registry.Host) *behavior.Rules {
	rules := &behavior.Rules{}
	informer.CacheFor[*behavior.PodBehavior](Behaviors(host.Informers)).OnChange(rules.Follow)
	return rules
}

// Behaviors returns the informer of PodBehaviors from a control plane's factory, which has it already.
func Behaviors(factory informers.SharedInformerFactory) cache.SharedIndexInformer {
	return factory.InformerFor(&behavior.PodBehavior{}, nil)
}

func podBehaviors() registry.Declaration {
	type T = *behavior.PodBehavior
	spec := registry.At(func(b T) *behavior.PodBehaviorSpec { return &b.Spec })
	orAll := func(values []string) string {
		if len(values) == 0 {
			return "<all>"
		}
		return strings.Join(values, ",")
	}
	return registry.Kind[T]{
		GroupVersion: behavior.GroupVersion, Plural: "podbehaviors",
		NewGeneration: spec.Changed, Validate: func(root *check.Field, b *behavior.PodBehavior) { root.Add(behavior.Validate(b)...) },
		Columns: []registry.Column[T]{
			registry.Text("Namespaces", func(b T) string { return orAll(b.Spec.Namespaces) }),
			registry.Text("Selector", func(b T) string { return metav1.FormatLabelSelector(b.Spec.Selector) }),
			registry.Text("Images", func(b T) string { return orAll(b.Spec.Images) }),
			registry.Age[T](),
		},
	}
}
