package autoscaler

import (
	"context"
	"fmt"
	"slices"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/minicp-dev/minicp/internal/kube"
)

// readings holds the responses of an HPA's last sync. A sync repeats a request only if its answer may have changed, so
// an idle HPA makes none.
type readings struct {
	epoch int64
	scale *scaleReading
	// usage is that of the pods that selector matches, by name. minicp computes it from the pods, their nodes and the
	// PodBehaviors alone.
	usage    map[string]*metricsv1beta1.PodMetrics
	selector string
}

type scaleReading struct {
	// version is the target's resourceVersion, or "" if it does not exist.
	version  string
	resource dynamic.ResourceInterface
	scale    *autoscalingv1.Scale
	err      error
}

func (c *controller) scaleOf(ctx context.Context, t *tracked) (dynamic.ResourceInterface, *autoscalingv1.Scale, error) {
	namespace, target := t.seen.Namespace, t.seen.Spec.ScaleTargetRef
	kind := schema.FromAPIVersionAndKind(target.APIVersion, target.Kind).GroupKind()
	known, ok := c.env.Catalog.ResourceFor(kind)
	if !ok {
		return nil, nil, fmt.Errorf("no matches for kind %q in group %q", kind.Kind, kind.Group)
	}
	var version string
	if obj, found := c.env.Catalog.Get(known.GroupResource(), namespace, target.Name); found {
		version = obj.GetResourceVersion()
	}
	r := t.readings.scale
	if r == nil || r.version != version {
		r = &scaleReading{version: version, resource: c.client.Resource(known.GroupVersionResource).Namespace(namespace), scale: &autoscalingv1.Scale{}}
		var raw *unstructured.Unstructured
		if raw, r.err = r.resource.Get(ctx, target.Name, metav1.GetOptions{}, "scale"); r.err == nil {
			r.err = runtime.DefaultUnstructuredConverter.FromUnstructured(raw.Object, r.scale)
		}
		// The scale of an aggregated server's object may change without an event.
		t.readings.scale = nil
		if (r.err == nil || version == "" && apierrors.IsNotFound(r.err)) && slices.Contains(c.env.Catalog.Resources(), known) {
			t.readings.scale = r
		}
	}
	return r.resource, new(*r.scale), r.err
}

// measure returns a function that reads the target's pods and their usage.
func (c *controller) measure(ctx context.Context, t *tracked, scale *autoscalingv1.Scale) func() (sample, *failure) {
	return func() (s sample, _ *failure) {
		selector, err := labels.Parse(scale.Status.Selector)
		if err != nil || selector.Empty() {
			return s, &failure{reason: "InvalidSelector", err: fmt.Errorf("the HPA target's scale is missing a selector, or has an invalid one: %q", scale.Status.Selector)}
		}
		if t.podsChanged.Swap(false) || t.readings.selector != scale.Status.Selector {
			t.readings.usage, t.readings.selector = nil, scale.Status.Selector
		}
		key := kube.KeyOf(t.seen)
		s.pods = c.pods.Pods(key, selector)
		var overlapping string
		for other := range c.pods.Selecting(s.pods).Delete(key) {
			overlapping = max(overlapping, other.Name)
			if state := c.stateOf(other); state != nil && state.idle.Load() {
				c.runner.Add(other)
			}
		}
		if overlapping != "" {
			return s, &failure{reason: "AmbiguousSelector", err: fmt.Errorf("pods by selector %s are controlled by multiple HPAs: %s and %s", selector, key.Name, overlapping)}
		}
		s.custom = func(spec autoscalingv2.MetricSpec) (map[string]int64, error) {
			return adapter{c.env.Client().Discovery().RESTClient(), c.env.Catalog}.read(ctx, key.Namespace, selector, spec)
		}
		if t.readings.usage == nil {
			t.readings.usage, s.err = c.readUsage(ctx, key.Namespace, selector)
		}
		s.usage = t.readings.usage
		return s, nil
	}
}

func (c *controller) readUsage(ctx context.Context, namespace string, selector labels.Selector) (map[string]*metricsv1beta1.PodMetrics, error) {
	raw, err := c.client.Resource(metricsv1beta1.SchemeGroupVersion.WithResource("pods")).Namespace(namespace).
		List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
	if err != nil {
		return nil, err
	}
	var list metricsv1beta1.PodMetricsList
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(raw.UnstructuredContent(), &list); err != nil {
		return nil, err
	}
	usage := make(map[string]*metricsv1beta1.PodMetrics, len(list.Items))
	for i := range list.Items {
		usage[list.Items[i].Name] = &list.Items[i]
	}
	return usage, nil
}
