// Package operator runs ObjectBehaviors, which stand in for operators.
package operator

import (
	"cmp"
	"path"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/objectbehavior"
	"github.com/minicp-dev/minicp/internal/objectbehavior/behaviorcel"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

const fieldManager = "minicp-object-behavior"

type (
	behavior = *objectbehavior.ObjectBehavior
	record   = *objectbehavior.ObjectBehaviorRecord
	// key names an object. One without a name stands for all objects of its resource.
	key = objectbehavior.ObjectReference
)

type controller struct {
	*reconcile.Runner[key]
	env         component.Env
	behaviors   informer.Cache[behavior]
	behaviorsOf func(resource string) []behavior
	recordsOf   func(key string) []record
	pendingFor  func(behavior string) []record
	// selected has the resources that some behavior names.
	selected atomic.Pointer[sets.Set[schema.GroupResource]]
	programs sync.Map // by behavior name, *behaviorcel.Program
}

func (c *controller) selects(resource schema.GroupResource) bool {
	selected := c.selected.Load()
	return selected != nil && selected.Has(resource)
}

func indexKey(k key) string { return path.Join(k.Resource, k.Namespace, k.Name) }

// New returns the controller.
func New(env component.Env) component.Runnable {
	c := &controller{env: env, behaviors: informer.CacheFor[behavior](env.Informers.InformerFor(&objectbehavior.ObjectBehavior{}, nil))}
	c.Runner = reconcile.NewLiveRunner(env, reconcile.Options{Workers: 4}, c.sync)
	c.behaviorsOf = c.behaviors.Index("resource", func(b behavior) []string { return []string{b.Spec.Resource} })
	records := informer.CacheFor[record](env.Informers.InformerFor(&objectbehavior.ObjectBehaviorRecord{}, nil))
	c.recordsOf = records.Index("object", func(r record) []string { return []string{indexKey(r.Object), r.Object.Resource} })
	c.pendingFor = records.Index("pending", func(r record) (behaviors []string) {
		for _, run := range r.Runs {
			if run.Pending() {
				behaviors = append(behaviors, run.Behavior)
			}
		}
		return behaviors
	})
	records.OnChange(func(old, current record) {
		// Updates are the controller's own.
		if old == nil || current == nil {
			c.Add(informer.Latest(old, current).Object)
		}
	})
	c.behaviors.OnChange(func(old, current behavior) {
		c.programs.Delete(informer.Latest(old, current).Name)
		selected := sets.New[schema.GroupResource]()
		for _, b := range c.behaviors.List() {
			selected.Insert(b.GroupResource())
		}
		c.selected.Store(&selected)
	})
	reconcile.Watches(c.Runner, c.behaviors, func(b behavior) []key { return []key{{Resource: b.Spec.Resource}} })
	env.Catalog.OnChange(func(resource kube.Resource, old, current kube.Object) {
		if c.selects(resource.GroupResource()) {
			obj := cmp.Or(current, old)
			c.Add(key{Resource: resource.GroupResource().String(), Namespace: obj.GetNamespace(), Name: obj.GetName()})
		}
	})
	return c
}

func (c *controller) enqueueAll(resource string) {
	for _, r := range c.recordsOf(resource) {
		c.Add(r.Object)
	}
	for _, obj := range c.env.Catalog.List(schema.ParseGroupResource(resource), "") {
		c.Add(key{Resource: resource, Namespace: obj.GetNamespace(), Name: obj.GetName()})
	}
}

func (c *controller) program(b behavior) (*behaviorcel.Program, error) {
	if cached, ok := c.programs.Load(b.Name); ok && cached.(*behaviorcel.Program).ObjectBehavior == b {
		return cached.(*behaviorcel.Program), nil
	}
	program, errs := behaviorcel.Compile(b)
	if len(errs) > 0 {
		return nil, errs.ToAggregate()
	}
	c.programs.Store(b.Name, program)
	return program, nil
}

func (c *controller) latestDue(behavior string) (latest time.Time) {
	for _, r := range c.pendingFor(behavior) {
		if due := r.Runs[runOf(r.Runs, behavior)].Due; due.After(latest) {
			latest = due.Time
		}
	}
	return latest
}
