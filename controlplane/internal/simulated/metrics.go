package simulated

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/request"
	quota "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/apiserver/pkg/registry/rest"
	metricsapi "k8s.io/metrics/pkg/apis/metrics"

	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/kubeletsim"
)

// metrics serves a resource of metrics.k8s.io, computed for each request from pods or nodes.
type metrics[T kube.Pointer] struct {
	rest.TableConvertor
	resource   schema.GroupResource
	namespaced bool
	item, list runtime.Object
	subjects   informer.Cache[T]
	// measurer returns a function that gives a subject's metrics, or nil if it has none.
	measurer func() func(T) runtime.Object
}

// window is the time that a measurement claims to cover.
var window = metav1.Duration{Duration: time.Second}

func metaOf(obj metav1.Object, now time.Time) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: obj.GetNamespace(), Name: obj.GetName(), Labels: obj.GetLabels(), CreationTimestamp: metav1.NewTime(now)}
}

func reports(node *corev1.Node) bool {
	return node != nil && kubeletsim.Simulated(node) && !kubeletsim.Stopped(node)
}

func podMetrics(host *registry.Host) rest.Storage {
	core, rules, resource := host.Informers.Core().V1(), rulesOf(host), metricsapi.Resource("pods")
	nodes := informer.CacheOf[*corev1.Node](core.Nodes())
	measure := func(pod *corev1.Pod) runtime.Object {
		result := &metricsapi.PodMetrics{ObjectMeta: metaOf(pod, host.Now()), Timestamp: metav1.NewTime(host.Now()), Window: window}
		for _, container := range kubeletsim.Usage(rules, pod) {
			result.Containers = append(result.Containers, metricsapi.ContainerMetrics{Name: container.Name, Usage: container.Usage})
		}
		if len(result.Containers) == 0 || !reports(nodes.Get("", pod.Spec.NodeName)) {
			return nil
		}
		return result
	}
	return &metrics[*corev1.Pod]{
		rest.NewDefaultTableConvertor(resource), resource, true, &metricsapi.PodMetrics{}, &metricsapi.PodMetricsList{},
		informer.CacheOf[*corev1.Pod](core.Pods()), func() func(*corev1.Pod) runtime.Object { return measure },
	}
}

func nodeMetrics(host *registry.Host) rest.Storage {
	core, rules, resource := host.Informers.Core().V1(), rulesOf(host), metricsapi.Resource("nodes")
	pods := informer.CacheOf[*corev1.Pod](core.Pods())
	return &metrics[*corev1.Node]{
		rest.NewDefaultTableConvertor(resource), resource, false, &metricsapi.NodeMetrics{}, &metricsapi.NodeMetricsList{},
		informer.CacheOf[*corev1.Node](core.Nodes()), func() func(*corev1.Node) runtime.Object {
			used := map[string]corev1.ResourceList{}
			for _, pod := range pods.List() {
				for _, container := range kubeletsim.Usage(rules, pod) {
					used[pod.Spec.NodeName] = quota.Add(used[pod.Spec.NodeName], container.Usage)
				}
			}
			return func(node *corev1.Node) runtime.Object {
				if !reports(node) {
					return nil
				}
				return &metricsapi.NodeMetrics{
					ObjectMeta: metaOf(node, host.Now()), Timestamp: metav1.NewTime(host.Now()), Window: window,
					Usage: kubeletsim.CapUsage(quota.Add(corev1.ResourceList{corev1.ResourceCPU: {}, corev1.ResourceMemory: {}}, used[node.Name])),
				}
			}
		},
	}
}

func (m *metrics[T]) New() runtime.Object { return m.item.DeepCopyObject() }

func (m *metrics[T]) NewList() runtime.Object { return m.list.DeepCopyObject() }

func (*metrics[T]) Destroy() {}

func (m *metrics[T]) NamespaceScoped() bool { return m.namespaced }

func (*metrics[T]) GetSingularName() string { return "" }

func (m *metrics[T]) Get(ctx context.Context, name string, _ *metav1.GetOptions) (runtime.Object, error) {
	var none T
	if subject := m.subjects.Get(request.NamespaceValue(ctx), name); subject != none {
		if measured := m.measurer()(subject); measured != nil {
			return measured, nil
		}
	}
	return nil, apierrors.NewNotFound(m.resource, name)
}

func (m *metrics[T]) List(ctx context.Context, options *internalversion.ListOptions) (runtime.Object, error) {
	var subjects []T
	if namespace := request.NamespaceValue(ctx); namespace != "" {
		subjects = m.subjects.InNamespace(namespace)
	} else {
		subjects = m.subjects.List()
	}
	subjects = slices.DeleteFunc(subjects, func(s T) bool {
		return options.LabelSelector != nil && !options.LabelSelector.Matches(labels.Set(s.GetLabels())) ||
			options.FieldSelector != nil && !options.FieldSelector.Matches(fields.Set{"metadata.name": s.GetName(), "metadata.namespace": s.GetNamespace()})
	})
	slices.SortFunc(subjects, func(a, b T) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	var items []runtime.Object
	measure := m.measurer()
	for _, subject := range subjects {
		if measured := measure(subject); measured != nil {
			items = append(items, measured)
		}
	}
	list := m.NewList()
	return list, meta.SetList(list, items)
}
