// Package quota keeps each ResourceQuota's status in sync with the objects in its namespace.
package quota

import (
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/quotausage"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

type controller struct {
	env     component.Env
	quotas  informer.Cache[*corev1.ResourceQuota]
	cluster quotausage.Cluster
	runner  *reconcile.Runner[kube.Key]

	mu      sync.Mutex
	pending map[kube.Key]pendingUsage
}

// New returns the quota controller.
func New(env component.Env) component.Runnable {
	c := &controller{
		env: env, quotas: informer.CacheOf[*corev1.ResourceQuota](env.Informers.Core().V1().ResourceQuotas()),
		cluster: quotausage.In(env.Informers), pending: map[kube.Key]pendingUsage{},
	}
	c.runner = reconcile.NewRunner(env, reconcile.Options{}, c.plan)
	c.quotas.OnChange(func(old, current *corev1.ResourceQuota) {
		key := kube.KeyOf(informer.Latest(old, current))
		c.mu.Lock()
		if current == nil {
			delete(c.pending, key)
		} else {
			c.pending[key] = pendingUsage{freed: c.pending[key].freed, charged: env.Clock.Now()}
		}
		c.mu.Unlock()
		c.runner.Add(key)
	})
	env.Catalog.OnChange(c.changed)
	return c.runner
}

func (c *controller) plan(now time.Time, key kube.Key) reconcile.Plan {
	quota := c.quotas.Get(key.Namespace, key.Name)
	if quota == nil {
		return reconcile.Plan{}
	}
	c.mu.Lock()
	a := c.pending[key]
	c.mu.Unlock()
	known := c.env.Catalog.Resources()
	remote, _ := c.env.Aggregated()
	installed := func(resource schema.GroupResource) bool {
		return slices.ContainsFunc(slices.Concat(known, remote), func(r kube.Resource) bool { return r.Namespaced && r.GroupResource() == resource })
	}
	p := plan(now, c.cluster, quota, a, installed, func(resource schema.GroupResource) []kube.Object {
		return c.env.Catalog.List(resource, key.Namespace)
	})
	// The plan has accounted for the freed amounts. Put them back if its write fails.
	c.addFreed(key, nil, a.freed)
	p.OnFailure = func(error) (none reconcile.Plan) {
		c.addFreed(key, a.freed, nil)
		return none
	}
	return p
}

// addFreed adds before minus after to the amounts freed from a quota.
func (c *controller) addFreed(key kube.Key, before, after corev1.ResourceList) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if a, ok := c.pending[key]; ok {
		a.freed = excess(sum(a.freed, before), after)
		c.pending[key] = a
	}
}

func (c *controller) changed(resource kube.Resource, old, current kube.Object) {
	if resource.Kind == "CustomResourceDefinition" || resource.Kind == "APIService" || resource.Kind == "DeviceClass" {
		for _, quota := range c.quotas.List() {
			c.runner.Add(kube.KeyOf(quota))
		}
	}
	if !resource.Namespaced || (old != nil && current != nil && !usageMayDiffer(old, current)) {
		return
	}
	obj := current
	if obj == nil {
		obj = old
	}
	for _, quota := range c.quotas.InNamespace(obj.GetNamespace()) {
		if !limits(quota, resource.GroupResource()) {
			continue
		}
		usage := func(obj kube.Object) corev1.ResourceList {
			if obj == nil || !quotausage.InScope(quota, obj) {
				return nil
			}
			return c.cluster.Of(c.env.Clock.Now(), resource.GroupResource(), obj)
		}
		if old != nil {
			c.addFreed(kube.KeyOf(quota), excess(usage(old), usage(current)), nil)
		}
		c.runner.Add(kube.KeyOf(quota))
	}
}

func limits(quota *corev1.ResourceQuota, resource schema.GroupResource) bool {
	for name := range quota.Spec.Hard {
		if quotausage.Counts(resource, name) {
			return true
		}
	}
	return false
}

func usageMayDiffer(old, current kube.Object) bool {
	switch pod := current.(type) {
	case *corev1.Pod:
		// A pod's usage changes in a resize: first its spec, and then its status.
		was := old.(*corev1.Pod)
		return pod.Generation > 1 || podstate.Finished(pod) != podstate.Finished(was) || !pod.DeletionTimestamp.Equal(was.DeletionTimestamp)
	case *corev1.Service, *corev1.PersistentVolumeClaim:
		return true
	}
	return false
}
