// Package garbage deletes the objects whose owners have gone, and carries out
// foreground and orphaning deletions, for every kind in the catalog.
package garbage

import (
	"context"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controllers/internal/anykind"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

type collector struct {
	catalog kube.Catalog
	get     func(context.Context, kube.Object) (kube.Object, error)
	patcher anykind.Patcher
	queue   func(item)
	graph   graph

	// unresolved holds the items with an owner of a kind that is not installed.
	unresolved sync.Map
}

// New returns the garbage collector.
func New(env component.Env) component.Runnable {
	c := &collector{
		catalog: env.Catalog, get: env.API.Get, patcher: anykind.Patcher{Client: metadata.NewForConfigOrDie(env.Config)},
		graph: graph{owners: map[types.UID]*owner{}},
	}
	r := reconcile.NewLiveRunner(env, reconcile.Options{Workers: 32}, c.plan)
	c.queue = r.Add
	env.Catalog.OnChange(c.changed)
	r.RetryWhenAdmissionChanges()
	return r
}

func (c *collector) changed(resource kube.Resource, old, current kube.Object) {
	var before, after []metav1.OwnerReference
	obj := current
	if old != nil {
		before = old.GetOwnerReferences()
	}
	if current != nil {
		after = current.GetOwnerReferences()
	} else {
		obj = old
	}
	it := item{schema.GroupKind{Group: resource.Group, Kind: resource.Kind}, obj.GetNamespace(), obj.GetName()}

	if !slices.EqualFunc(before, after, sameLink) {
		c.graph.relink(it, before, after)
		for _, ref := range before {
			if at, found := c.cachedOwner(it, ref); found != nil && deletingDependents(found) {
				c.queue(at)
			}
		}
		for _, ref := range after {
			if at, found := c.cachedOwner(it, ref); found == nil || deletingDependents(found) {
				c.queue(it)
			} else if orphaningDependents(found) {
				c.queue(at)
			}
		}
	}

	switch {
	case current == nil:
		c.graph.with(old.GetUID(), func(o *owner) { o.deleted = true })
		c.queueDependents(old)
	case deletingDependents(current) && (old == nil || !deletingDependents(old)):
		c.queueDependents(current)
		c.queue(it)
	case orphaningDependents(current) && (old == nil || !orphaningDependents(old)):
		c.queue(it)
	}

	if resource.Kind == "CustomResourceDefinition" || resource.Kind == "APIService" {
		for waiting := range c.unresolved.Range {
			c.unresolved.Delete(waiting)
			c.queue(waiting.(item))
		}
	}
}

func (c *collector) queueDependents(of kube.Object) {
	for _, dependent := range c.graph.dependents(of.GetUID()) {
		c.queue(dependent)
	}
}

func sameLink(a, b metav1.OwnerReference) bool {
	return a.UID == b.UID && a.Name == b.Name && a.Kind == b.Kind && a.APIVersion == b.APIVersion &&
		ptr.Deref(a.BlockOwnerDeletion, false) == ptr.Deref(b.BlockOwnerDeletion, false)
}

// deletingDependents reports whether obj is being deleted in the foreground.
func deletingDependents(obj metav1.Object) bool {
	return obj.GetDeletionTimestamp() != nil && slices.Contains(obj.GetFinalizers(), metav1.FinalizerDeleteDependents)
}

// orphaningDependents reports whether obj is being deleted with the Orphan policy.
func orphaningDependents(obj metav1.Object) bool {
	return obj.GetDeletionTimestamp() != nil && slices.Contains(obj.GetFinalizers(), metav1.FinalizerOrphanDependents)
}

// locate returns the object that an owner reference of dependent names, and false if its kind is unknown.
func (c *collector) locate(dependent item, ref metav1.OwnerReference) (item, kube.Resource, bool) {
	at := item{kind: schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind(), name: ref.Name}
	resource, known := c.catalog.ResourceFor(at.kind)
	if resource.Namespaced {
		at.namespace = dependent.namespace
	}
	return at, resource, known
}

func (c *collector) cachedOwner(dependent item, ref metav1.OwnerReference) (item, kube.Object) {
	at, resource, known := c.locate(dependent, ref)
	if known {
		if found, ok := c.catalog.Get(resource.GroupResource(), at.namespace, at.name); ok && found.GetUID() == ref.UID {
			return at, found
		}
	}
	return at, nil
}

// cached returns the item's object, or nil.
func (c *collector) cached(it item) (kube.Resource, kube.Object) {
	resource, known := c.catalog.ResourceFor(it.kind)
	if known {
		if obj, ok := c.catalog.Get(resource.GroupResource(), it.namespace, it.name); ok {
			return resource, obj
		}
	}
	return resource, nil
}
