// Package devicetaint evicts the pods whose devices have NoExecute taints, and reports that in each DeviceTaintRule.
package devicetaint

import (
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/devicestate"
	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

type controller struct {
	pods   informer.Cache[*corev1.Pod]
	claims informer.Cache[*resourcev1.ResourceClaim]
	slices informer.Cache[*resourcev1.ResourceSlice]
	rules  func() []*resourcev1.DeviceTaintRule
	// These take DRIVER/POOL.
	slicesOf func(string) []*resourcev1.ResourceSlice
	claimsOf func(string) []*resourcev1.ResourceClaim

	mu sync.Mutex
	// pending has the pods whose eviction is set for later. evicted has, by rule, those whose time has come.
	pending sets.Set[kube.Key]
	evicted map[types.UID]sets.Set[types.UID]
}

func newController(pods informer.Cache[*corev1.Pod], claims informer.Cache[*resourcev1.ResourceClaim], published informer.Cache[*resourcev1.ResourceSlice]) *controller {
	return &controller{
		pods: pods, claims: claims, slices: published, rules: func() []*resourcev1.DeviceTaintRule { return nil },
		slicesOf: published.Index("pool", func(slice *resourcev1.ResourceSlice) []string { return []string{poolOf(slice)} }),
		claimsOf: claims.Index("pool", func(claim *resourcev1.ResourceClaim) (pools []string) {
			for _, result := range devicestate.Results(claim.Status.Allocation) {
				pools = append(pools, result.Driver+"/"+result.Pool)
			}
			return pools
		}),
		pending: sets.New[kube.Key](), evicted: map[types.UID]sets.Set[types.UID]{},
	}
}

func poolOf(slice *resourcev1.ResourceSlice) string {
	return slice.Spec.Driver + "/" + slice.Spec.Pool.Name
}

// New returns the controller. A key without a namespace is a rule, and any other a pod.
func New(env component.Env) component.Runnable {
	group := env.Informers.Resource().V1()
	c := newController(informer.CacheOf[*corev1.Pod](env.Informers.Core().V1().Pods()),
		informer.CacheOf[*resourcev1.ResourceClaim](group.ResourceClaims()), informer.CacheOf[*resourcev1.ResourceSlice](group.ResourceSlices()))
	var rules informer.Cache[*resourcev1.DeviceTaintRule]
	r := reconcile.NewRunner(env, reconcile.Options{Workers: 4}, func(now time.Time, key kube.Key) reconcile.Plan {
		if key.Namespace == "" {
			return c.planRule(now, rules.Get("", key.Name))
		}
		return c.planPod(now, key)
	})
	if !features.Enabled(features.DRADeviceTaints) {
		return r
	}
	if devicestate.HasTaintRules() {
		rules = informer.CacheOf[*resourcev1.DeviceTaintRule](group.DeviceTaintRules())
		c.rules = rules.List
		rules.OnChange(func(old, current *resourcev1.DeviceTaintRule) { c.ruleChanged(r, old, current) })
	}
	c.slices.OnChange(func(old, current *resourcev1.ResourceSlice) {
		// A slice without taints can still outdate one that has some.
		if pool := poolOf(informer.Latest(old, current)); evicts(old) || slices.ContainsFunc(c.slicesOf(pool), evicts) {
			queueConsumers(r, c.claimsOf(pool)...)
		}
	})
	c.claims.OnChange(func(old, current *resourcev1.ResourceClaim) {
		for _, claim := range []*resourcev1.ResourceClaim{old, current} {
			if claim != nil && c.queueRules(r, claim) {
				queueConsumers(r, claim)
			}
		}
	})
	c.pods.OnChange(func(old, current *corev1.Pod) {
		pod := informer.Latest(old, current)
		if !devicestate.HasClaims(pod) || old != nil && current != nil && evictable(old) == evictable(current) {
			return
		}
		for _, claim := range c.claimsOfPod(pod) {
			if c.queueRules(r, claim) {
				r.Add(kube.KeyOf(pod))
			}
		}
	})
	return r
}

func (c *controller) ruleChanged(r *reconcile.Runner[kube.Key], old, current *resourcev1.DeviceTaintRule) {
	if current == nil {
		c.mu.Lock()
		delete(c.evicted, old.UID)
		c.mu.Unlock()
	} else if old != nil && old.Generation == current.Generation {
		return
	}
	r.Add(kube.KeyOf(informer.Latest(old, current)))
	if old != nil && isNoExecute(old.Spec.Taint) || current != nil && isNoExecute(current.Spec.Taint) {
		queueConsumers(r, c.claims.List()...)
	}
}

// queueRules queues the rules that put NoExecute taints on a claim's devices. It reports whether they have any such taint.
func (c *controller) queueRules(r *reconcile.Runner[kube.Key], claim *resourcev1.ResourceClaim) (tainted bool) {
	for _, result := range devicestate.Results(claim.Status.Allocation) {
		for _, t := range c.taintsOn(devicestate.IDOf(&result)) {
			tainted = true
			if t.rule != nil {
				r.Add(kube.KeyOf(t.rule))
			}
		}
	}
	return tainted
}

func queueConsumers(r *reconcile.Runner[kube.Key], claims ...*resourcev1.ResourceClaim) {
	for _, claim := range claims {
		for _, consumer := range claim.Status.ReservedFor {
			if devicestate.IsPod(consumer) {
				r.Add(kube.Key{Namespace: claim.Namespace, Name: consumer.Name})
			}
		}
	}
}

func evicts(slice *resourcev1.ResourceSlice) bool {
	return slice != nil && slices.ContainsFunc(slice.Spec.Devices, func(device resourcev1.Device) bool { return slices.ContainsFunc(device.Taints, isNoExecute) })
}
