// Package autoscaler is the HorizontalPodAutoscaler controller.
package autoscaler

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/minicp-dev/minicp/internal/clock"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

// syncPeriod is the time between two syncs of one HPA.
const syncPeriod = 15 * time.Second

type autoscaler = autoscalingv2.HorizontalPodAutoscaler

type controller struct {
	env         component.Env
	client      dynamic.Interface
	autoscalers informer.Cache[*autoscaler]
	pods        informer.Cache[*corev1.Pod]
	runner      *reconcile.Runner[kube.Key]
	count       atomic.Int64

	mu      sync.Mutex
	tracked map[kube.Key]*tracked
}

// tracked is the in-memory state of one HPA. Except for selector, only the worker that holds its key uses it.
type tracked struct {
	seen *autoscaler
	next time.Time
	past history
	// resync triggers the periodic syncs that are not expected to change anything. Advance may skip those.
	resync   *clock.Timer
	selector labels.Selector // under controller.mu
}

// New returns the controller.
func New(env component.Env) component.Runnable {
	c := &controller{
		env: env, client: dynamic.NewForConfigOrDie(env.Config), tracked: map[kube.Key]*tracked{},
		autoscalers: informer.CacheOf[*autoscaler](env.Informers.Autoscaling().V2().HorizontalPodAutoscalers()),
		pods:        informer.CacheOf[*corev1.Pod](env.Informers.Core().V1().Pods()),
	}
	c.runner = reconcile.NewLiveRunner(env, reconcile.Options{}, c.sync)
	c.autoscalers.OnChange(func(old, current *autoscaler) {
		switch {
		case old == nil:
			c.count.Add(1)
		case current == nil:
			c.count.Add(-1)
		case equality.Semantic.DeepEqual(old.Spec, current.Spec):
			return
		}
		c.runner.Add(kube.KeyOf(informer.Latest(old, current)))
	})
	env.Catalog.OnChange(c.changed)
	return c.runner
}

// changed queues each HPA whose recommendation may depend on the changed object, so that Advance does not skip its next
// sync.
func (c *controller) changed(resource kube.Resource, old, current kube.Object) {
	if c.count.Load() == 0 {
		return
	}
	if current == nil {
		current = old
	}
	var affected []*autoscaler
	if resource.Kind == "PodBehavior" {
		affected = c.autoscalers.List()
	} else if resource.Namespaced {
		affected = c.autoscalers.InNamespace(current.GetNamespace())
	}
	for _, hpa := range affected {
		key, target := kube.KeyOf(hpa), hpa.Spec.ScaleTargetRef
		if resource.Kind == "PodBehavior" || (resource.Kind == target.Kind && current.GetName() == target.Name) ||
			(resource.Kind == "Pod" && c.selects(key, current)) {
			c.runner.Add(key)
		}
	}
}

func (c *controller) selects(key kube.Key, pod kube.Object) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.tracked[key]
	return t == nil || t.selector == nil || t.selector.Matches(labels.Set(pod.GetLabels()))
}

func (c *controller) track(key kube.Key, hpa *autoscaler) *tracked {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.tracked[key]
	if t != nil && (hpa == nil || hpa.UID != t.seen.UID) {
		t.resync.Stop()
		delete(c.tracked, key)
		t = nil
	}
	if t == nil && hpa != nil {
		t = &tracked{seen: hpa, resync: c.env.Clock.NewTimer(clock.Heartbeat, func() { c.runner.Add(key) })}
		c.tracked[key] = t
	}
	return t
}

func (c *controller) sync(ctx context.Context, key kube.Key) (p reconcile.Plan, _ error) {
	hpa, now := c.autoscalers.Get(key.Namespace, key.Name), c.env.Clock.Now()
	t := c.track(key, hpa)
	if t == nil {
		return p, nil
	}
	if now.Before(t.next) && equality.Semantic.DeepEqual(t.seen.Spec, hpa.Spec) {
		p.RequeueAt(t.next)
		return p, nil
	}
	t.seen, t.next = hpa, now.Add(syncPeriod)
	t.resync.Set(t.next)

	d := newDecision(now, hpa, t.past)
	resource, scale, err := c.scaleOf(ctx, hpa)
	if err != nil {
		d.past.gap = true
		d.fail(autoscalingv2.AbleToScale, "FailedGetScale", "the HPA controller was unable to get the target's current scale", err)
		d.report(&p)
	} else if replicas := d.decide(scale.Spec.Replicas, c.measure(ctx, t, scale)); replicas == scale.Spec.Replicas {
		d.report(&p)
	} else {
		p = d.planRescale(replicas, func(ctx context.Context) error {
			scale.Spec.Replicas = replicas
			if err := update(ctx, resource, scale); err != nil {
				return err
			}
			// Only a change that happened counts against the scaling policies.
			t.past = d.pastWithChange(replicas)
			return nil
		})
	}
	t.past = d.past
	if d.needsResync {
		p.RequeueAt(t.next)
	}
	return p, nil
}

func (c *controller) scaleOf(ctx context.Context, hpa *autoscaler) (dynamic.ResourceInterface, *autoscalingv1.Scale, error) {
	target := hpa.Spec.ScaleTargetRef
	kind := schema.FromAPIVersionAndKind(target.APIVersion, target.Kind).GroupKind()
	known, ok := c.env.Catalog.ResourceFor(kind)
	if !ok {
		return nil, nil, fmt.Errorf("no matches for kind %q in group %q", kind.Kind, kind.Group)
	}
	resource := c.client.Resource(known.GroupVersionResource).Namespace(hpa.Namespace)
	raw, err := resource.Get(ctx, target.Name, metav1.GetOptions{}, "scale")
	if err != nil {
		return nil, nil, err
	}
	scale := &autoscalingv1.Scale{}
	return resource, scale, runtime.DefaultUnstructuredConverter.FromUnstructured(raw.Object, scale)
}

func update(ctx context.Context, resource dynamic.ResourceInterface, scale *autoscalingv1.Scale) error {
	body, err := runtime.DefaultUnstructuredConverter.ToUnstructured(scale)
	if err == nil {
		_, err = resource.Update(ctx, &unstructured.Unstructured{Object: body}, metav1.UpdateOptions{}, "scale")
	}
	return err
}

// measure returns a function that reads the target's pods and their usage.
func (c *controller) measure(ctx context.Context, t *tracked, scale *autoscalingv1.Scale) func() (sample, *failure) {
	return func() (s sample, _ *failure) {
		selector, err := labels.Parse(scale.Status.Selector)
		if err != nil || selector.Empty() {
			return s, &failure{reason: "InvalidSelector", err: fmt.Errorf("the HPA target's scale is missing a selector, or has an invalid one: %q", scale.Status.Selector)}
		}
		c.mu.Lock()
		t.selector = selector
		c.mu.Unlock()
		for _, pod := range c.pods.InNamespace(t.seen.Namespace) {
			if selector.Matches(labels.Set(pod.Labels)) {
				s.pods = append(s.pods, pod)
			}
		}
		if overlappingHPA := c.overlappingHPA(t, s.pods); overlappingHPA != "" {
			return s, &failure{reason: "AmbiguousSelector", err: fmt.Errorf("pods by selector %s are controlled by multiple HPAs: %s and %s", selector, t.seen.Name, overlappingHPA)}
		}
		s.custom = func(spec autoscalingv2.MetricSpec) (map[string]int64, error) {
			return adapter{c.env.Client().Discovery().RESTClient(), c.env.Catalog}.read(ctx, t.seen.Namespace, selector, spec)
		}
		raw, err := c.client.Resource(metricsv1beta1.SchemeGroupVersion.WithResource("pods")).Namespace(t.seen.Namespace).
			List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
		var list metricsv1beta1.PodMetricsList
		if err == nil {
			err = runtime.DefaultUnstructuredConverter.FromUnstructured(raw.UnstructuredContent(), &list)
		}
		s.usage, s.err = map[string]*metricsv1beta1.PodMetrics{}, err
		for i := range list.Items {
			s.usage[list.Items[i].Name] = &list.Items[i]
		}
		return s, nil
	}
}

// overlappingHPA returns the name of another HPA that selects any of the pods, or "".
func (c *controller) overlappingHPA(t *tracked, pods []*corev1.Pod) (name string) {
	others := c.autoscalers.InNamespace(t.seen.Namespace)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, hpa := range others {
		other := c.tracked[kube.KeyOf(hpa)]
		if other == nil || other == t || other.selector == nil {
			continue
		}
		for _, pod := range pods {
			if other.selector.Matches(labels.Set(pod.Labels)) {
				name = max(name, hpa.Name)
			}
		}
	}
	return name
}
