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

const (
	// syncPeriod is the time between two syncs of one HPA.
	syncPeriod = 15 * time.Second
	// queueAllDelay joins the changes that affect every HPA.
	queueAllDelay = time.Second
)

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
	// queueAll queues every HPA after such a change. It is set while queueAllDue is.
	queueAll    *clock.Timer
	queueAllDue atomic.Bool

	mu      sync.Mutex
	tracked map[kube.Key]*tracked
}

// tracked is the in-memory state of one HPA. Except for the atomics, only the worker that holds its key uses it.
type tracked struct {
	seen *autoscaler
	// next is the time of the next periodic sync. due, if set, is that of the first which may decide otherwise without any event.
	next, due time.Time
	past      history
	// resync triggers the periodic syncs that are not expected to change anything, such as retries. Advance may skip those.
	resync *clock.Timer
	// idle is set while the periodic syncs are skipped, until due or until a change queues the HPA.
	idle        atomic.Bool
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
		}
		c.runner.Add(kube.KeyOf(informer.Latest(old, current)))
	})
	c.queueAll = env.Clock.NewTimer(clock.Exact, func() {
		c.queueAllDue.Store(false)
		c.queue(c.autoscalers.List())
	})
	env.Catalog.OnChange(c.changed)
	return c.runner
}

func targetKey(namespace, kind, name string) string { return namespace + "/" + kind + "/" + name }

// changed queues each HPA whose recommendation may depend on the changed object.
func (c *controller) changed(resource kube.Resource, old, current kube.Object) {
	if c.count.Load() == 0 {
		return
	}
	switch obj := informer.Latest(old, current); resource.Kind {
	case "PodBehavior":
		c.epoch.Add(1)
		c.queue(c.autoscalers.List())
	case "CustomResourceDefinition", "APIService":
		c.startEpoch()
	case "Node":
		// A node's annotations say whether its kubelet runs, and so whether its pods have metrics.
		if old == nil || current == nil || !maps.Equal(old.GetAnnotations(), current.GetAnnotations()) {
			c.startEpoch()
		}
	default:
		c.queue(c.targeting(targetKey(obj.GetNamespace(), resource.Kind, obj.GetName())))
	}
}

func (c *controller) startEpoch() {
	c.epoch.Add(1)
	if !c.queueAllDue.Swap(true) {
		c.queueAll.Set(c.env.Clock.Now().Add(queueAllDelay))
	}
}

func (c *controller) queue(autoscalers []*autoscaler) {
	for _, hpa := range autoscalers {
		c.runner.Add(kube.KeyOf(hpa))
	}
}

func (c *controller) stateOf(key kube.Key) *tracked {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.tracked[key]
}

func (c *controller) podChanged(key kube.Key) {
	if t := c.stateOf(key); t != nil {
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
	if t.idle.Swap(false) && now.After(t.next) && (t.due.IsZero() || now.Before(t.due)) {
		// Wait for the moment of the next periodic sync, as if there had been one in every period.
		t.next = t.next.Add(wholePeriods(now.Sub(t.next)))
	}
	if now.Before(t.next) && sameSpec {
		p.RequeueAt(t.next)
		return p, nil
	}
	if epoch := c.epoch.Load(); !sameSpec || epoch != t.readings.epoch {
		t.readings = readings{epoch: epoch}
	}
	t.seen, t.next = hpa, now.Add(syncPeriod)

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
	t.scheduleNextSync(&p, d)
	return p, nil
}

func (t *tracked) scheduleNextSync(p *reconcile.Plan, d *decision) {
	t.due = time.Time{}
	if d.needsResync {
		t.due = t.next
	} else if d.stabilizedFor > 0 {
		t.due = d.now.Add(wholePeriods(d.stabilizedFor))
	}
	if !t.due.IsZero() {
		p.RequeueAt(t.due)
	}
	if d.needsResync || len(d.events) > 0 || p.HasWrites() || t.readings.scale == nil {
		t.resync.Set(t.next)
	} else {
		t.resync.Stop()
		t.idle.Store(true)
	}
}

// wholePeriods rounds up.
func wholePeriods(d time.Duration) time.Duration { return (d + syncPeriod - 1).Truncate(syncPeriod) }

func update(ctx context.Context, resource dynamic.ResourceInterface, scale *autoscalingv1.Scale) error {
	body, err := runtime.DefaultUnstructuredConverter.ToUnstructured(scale)
	if err == nil {
		_, err = resource.Update(ctx, &unstructured.Unstructured{Object: body}, metav1.UpdateOptions{}, "scale")
	}
	return err
}
