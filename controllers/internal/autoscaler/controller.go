// Package autoscaler is the HorizontalPodAutoscaler controller.
package autoscaler

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"

	"github.com/minicp-dev/minicp/controllers/internal/selection"
	"github.com/minicp-dev/minicp/internal/clock"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/imported"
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
	targeting   func(target string) []*autoscaler
	pods        *selection.Index
	runner      *reconcile.Runner[kube.Key]
	count       atomic.Int64
	// epoch grows with each change that may affect the scale or the usage of any target.
	epoch atomic.Int64

	mu      sync.Mutex
	tracked map[kube.Key]*tracked
}

// tracked is the in-memory state of one HPA. Except for podsChanged, only the worker that holds its key uses it.
type tracked struct {
	seen *autoscaler
	next time.Time
	past history
	// resync triggers the periodic syncs that are not expected to change anything. Advance may skip those.
	resync      *clock.Timer
	readings    readings
	podsChanged atomic.Bool
}

// New returns the controller.
func New(env component.Env) component.Runnable {
	c := &controller{
		env: env, client: dynamic.NewForConfigOrDie(env.Config), tracked: map[kube.Key]*tracked{},
		autoscalers: informer.CacheOf[*autoscaler](env.Informers.Autoscaling().V2().HorizontalPodAutoscalers()),
	}
	c.runner = reconcile.NewLiveRunner(env, reconcile.Options{}, c.sync)
	c.targeting = c.autoscalers.Index("target", func(hpa *autoscaler) []string {
		return []string{targetKey(hpa.Namespace, hpa.Spec.ScaleTargetRef.Kind, hpa.Spec.ScaleTargetRef.Name)}
	})
	c.pods = selection.New(informer.CacheOf[*corev1.Pod](env.Informers.Core().V1().Pods()), func(_, _ *corev1.Pod) bool { return true }, c.podChanged)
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

func targetKey(namespace, kind, name string) string { return namespace + "/" + kind + "/" + name }

// changed queues each HPA whose recommendation may depend on the changed object, so that Advance does not skip its next
// sync.
func (c *controller) changed(resource kube.Resource, old, current kube.Object) {
	if c.count.Load() == 0 {
		return
	}
	var affected []*autoscaler
	switch obj := informer.Latest(old, current); resource.Kind {
	case "PodBehavior":
		c.epoch.Add(1)
		affected = c.autoscalers.List()
	case "CustomResourceDefinition", "APIService":
		c.epoch.Add(1)
	case "Node":
		// A node's annotations say whether its kubelet runs, and so whether its pods have metrics.
		if old == nil || current == nil || !maps.Equal(old.GetAnnotations(), current.GetAnnotations()) {
			c.epoch.Add(1)
		}
	default:
		affected = c.targeting(targetKey(obj.GetNamespace(), resource.Kind, obj.GetName()))
	}
	for _, hpa := range affected {
		c.runner.Add(kube.KeyOf(hpa))
	}
}

func (c *controller) podChanged(key kube.Key) {
	c.mu.Lock()
	t := c.tracked[key]
	c.mu.Unlock()
	if t != nil {
		t.podsChanged.Store(true)
	}
	c.runner.Add(key)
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
	if hpa != nil && imported.Frozen(hpa) {
		// Simulated usage would undo the scale that real usage led to.
		hpa = nil
	}
	t := c.track(key, hpa)
	if t == nil {
		c.pods.Forget(key)
		return p, nil
	}
	sameSpec := t.seen == hpa || equality.Semantic.DeepEqual(t.seen.Spec, hpa.Spec)
	if now.Before(t.next) && sameSpec {
		p.RequeueAt(t.next)
		return p, nil
	}
	if epoch := c.epoch.Load(); !sameSpec || epoch != t.readings.epoch {
		t.readings = readings{epoch: epoch}
	}
	t.seen, t.next = hpa, now.Add(syncPeriod)
	t.resync.Set(t.next)

	d := newDecision(now, hpa, t.past)
	resource, scale, err := c.scaleOf(ctx, t)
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
	if d.needsNewUsage {
		t.readings.usage = nil
	}
	if d.needsResync {
		p.RequeueAt(t.next)
	}
	return p, nil
}

func update(ctx context.Context, resource dynamic.ResourceInterface, scale *autoscalingv1.Scale) error {
	body, err := runtime.DefaultUnstructuredConverter.ToUnstructured(scale)
	if err == nil {
		_, err = resource.Update(ctx, &unstructured.Unstructured{Object: body}, metav1.UpdateOptions{}, "scale")
	}
	return err
}
