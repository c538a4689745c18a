package garbage

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controllers/internal/anykind"
	"github.com/minicp-dev/minicp/internal/imported"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
	"github.com/minicp-dev/minicp/internal/recorder"
)

// ownerState is the state of the owner that an owner reference names.
type ownerState int

const (
	ownerExists ownerState = iota
	ownerGone
	// ownerDeleting is an owner that is being deleted in the foreground.
	ownerDeleting
	// ownerInvalid is a namespaced owner of a cluster-scoped object.
	ownerInvalid
)

func (c *collector) plan(ctx context.Context, it item) (p reconcile.Plan, err error) {
	resource, obj := c.cached(it)
	switch {
	case obj == nil:
		c.unresolved.Delete(it)
	case orphaningDependents(obj):
		p.Add(c.orphanDependents(it, obj)...)
		p.Then(c.dropFinalizer(resource, obj, metav1.FinalizerOrphanDependents))
	case deletingDependents(obj):
		if !c.graph.blocked(it, obj.GetUID()) {
			p.Add(c.dropFinalizer(resource, obj, metav1.FinalizerDeleteDependents))
		} else if c.inBlockingCycle(it, obj) {
			owners, _ := withoutBlocking(obj)
			p.Add(c.patcher.SetOwners(resource, obj, owners))
			p.Requeue()
		}
	case obj.GetDeletionTimestamp() == nil:
		return c.collect(ctx, it, resource, obj)
	}
	return p, nil
}

// collect deletes obj if all its owners are gone or are being deleted in the foreground. Otherwise it removes the
// references to those owners.
func (c *collector) collect(ctx context.Context, it item, resource kube.Resource, obj kube.Object) (p reconcile.Plan, _ error) {
	var (
		kept       []metav1.OwnerReference
		ownerWaits bool
		stub       = anykind.Stub(resource, obj)
	)
	for _, ref := range obj.GetOwnerReferences() {
		if imported.OwnerMissing(obj, ref.UID) {
			kept = append(kept, ref)
			continue
		}
		state, err := c.classifyOwner(ctx, it, ref)
		if err != nil {
			return p, err
		}
		switch state {
		case ownerInvalid:
			p.Record(invalidNamespace(stub, ref))
			kept = append(kept, ref)
		case ownerExists:
			kept = append(kept, ref)
		case ownerDeleting:
			ownerWaits = true
		case ownerGone:
			if c.inOtherNamespace(it, ref) {
				p.Record(invalidNamespace(stub, ref))
			}
		}
	}
	if len(kept) == len(obj.GetOwnerReferences()) {
		return p, nil
	}
	if len(kept) > 0 {
		p.Add(c.patcher.SetOwners(resource, obj, kept))
		return p, nil
	}

	remove := reconcile.Delete(stub)
	// Delete only this version of the object. A newer one may have other owners.
	remove.Options.Preconditions.ResourceVersion = &stub.ResourceVersion
	switch finalizers := obj.GetFinalizers(); {
	case ownerWaits && len(c.graph.dependents(obj.GetUID())) > 0:
		if owners, ok := c.breakCycle(obj); ok {
			p.Add(c.patcher.SetOwners(resource, obj, owners))
			p.Requeue()
			return p, nil
		}
		remove.Options.PropagationPolicy = new(metav1.DeletePropagationForeground)
	case slices.Contains(finalizers, metav1.FinalizerOrphanDependents):
		remove.Options.PropagationPolicy = new(metav1.DeletePropagationOrphan)
	case slices.Contains(finalizers, metav1.FinalizerDeleteDependents):
		remove.Options.PropagationPolicy = new(metav1.DeletePropagationForeground)
	}
	p.Add(remove)
	return p, nil
}

func invalidNamespace(dependent kube.Object, ref metav1.OwnerReference) recorder.Event {
	return recorder.Warning(dependent, "OwnerRefInvalidNamespace", "ownerRef [%s/%s, namespace: %s, name: %s, uid: %s] does not exist in namespace %[3]q",
		ref.APIVersion, ref.Kind, dependent.GetNamespace(), ref.Name, ref.UID)
}

// inOtherNamespace reports whether a missing owner exists in another namespace, where a reference cannot reach it.
func (c *collector) inOtherNamespace(dependent item, ref metav1.OwnerReference) bool {
	var deleted bool
	c.graph.with(ref.UID, func(o *owner) { deleted = o.deleted })
	_, resource, _ := c.locate(dependent, ref)
	return !deleted && resource.Namespaced && slices.ContainsFunc(c.catalog.List(corev1.Resource("namespaces"), ""), func(ns kube.Object) bool {
		found, ok := c.catalog.Get(resource.GroupResource(), ns.GetName(), ref.Name)
		return ok && found.GetUID() == ref.UID && ns.GetName() != dependent.namespace
	})
}

// classifyOwner returns the state of one owner. It trusts the cache if the owner is in it, but confirms a missing owner
// with a live read.
func (c *collector) classifyOwner(ctx context.Context, dependent item, ref metav1.OwnerReference) (ownerState, error) {
	var record owner
	c.graph.with(ref.UID, func(o *owner) { record = *o })
	at, resource, known := c.locate(dependent, ref)
	switch _, cached := c.cachedOwner(dependent, ref); {
	case !known && record.deleted:
		// The owner was deleted, and then its CRD.
		return ownerGone, nil
	case !known:
		c.unresolved.Store(dependent, nil)
		return ownerExists, nil
	case resource.Namespaced && dependent.namespace == "":
		return ownerInvalid, nil
	case cached != nil && !deletingDependents(cached):
		return ownerExists, nil
	case record.absentAt == at:
		return ownerGone, nil
	}

	live, err := c.get(ctx, anykind.Stub(resource, &metav1.ObjectMeta{Namespace: at.namespace, Name: at.name}))
	switch {
	case apierrors.IsNotFound(err) || (err == nil && live.GetUID() != ref.UID):
		c.graph.with(ref.UID, func(o *owner) { o.absentAt = at })
		return ownerGone, nil
	case err == nil && deletingDependents(live):
		return ownerDeleting, nil
	}
	return ownerExists, err
}

// breakCycle avoids a deadlock before obj is deleted in the foreground. If a dependent of obj is already being deleted
// in the foreground, it may be waiting for obj. breakCycle then returns obj's owner references with blockOwnerDeletion
// off.
func (c *collector) breakCycle(obj kube.Object) (owners []metav1.OwnerReference, changed bool) {
	if !slices.ContainsFunc(c.graph.dependents(obj.GetUID()), func(it item) bool {
		_, dependent := c.cached(it)
		return dependent != nil && deletingDependents(dependent)
	}) {
		return nil, false
	}
	return withoutBlocking(obj)
}

// inBlockingCycle reports whether obj is in a cycle of foreground deletions that block each other.
//
// For example, A owns B and B owns A, both with blockOwnerDeletion, and both are being deleted. Each waits for the
// other, until plan unblocks one reference. An object that owns itself is a cycle too.
func (c *collector) inBlockingCycle(it item, obj kube.Object) bool {
	seen := map[item]bool{}
	var leadsBack func(item, kube.Object) bool
	leadsBack = func(dependent item, from kube.Object) bool {
		seen[dependent] = true
		return slices.ContainsFunc(from.GetOwnerReferences(), func(ref metav1.OwnerReference) bool {
			at, owner := c.cachedOwner(dependent, ref)
			return owner != nil && deletingDependents(owner) && ptr.Deref(ref.BlockOwnerDeletion, false) && (at == it || !seen[at] && leadsBack(at, owner))
		})
	}
	return leadsBack(it, obj)
}

func withoutBlocking(obj kube.Object) (owners []metav1.OwnerReference, changed bool) {
	owners = slices.Clone(obj.GetOwnerReferences())
	for i, ref := range owners {
		if ref.BlockOwnerDeletion != nil && *ref.BlockOwnerDeletion {
			owners[i].BlockOwnerDeletion, changed = new(false), true
		}
	}
	return owners, changed
}

// orphanDependents removes the owner references to obj from its dependents.
func (c *collector) orphanDependents(at item, obj kube.Object) (writes []reconcile.Write) {
	for _, it := range c.graph.dependents(obj.GetUID()) {
		if resource, dependent := c.cached(it); dependent != nil && at.canOwn(it) {
			others := slices.DeleteFunc(slices.Clone(dependent.GetOwnerReferences()), func(ref metav1.OwnerReference) bool {
				return ref.UID == obj.GetUID()
			})
			writes = append(writes, c.patcher.SetOwners(resource, dependent, others))
		}
	}
	return writes
}

func (c *collector) dropFinalizer(resource kube.Resource, obj kube.Object, finalizer string) reconcile.Write {
	return c.patcher.SetFinalizers(resource, obj, slices.DeleteFunc(slices.Clone(obj.GetFinalizers()), func(f string) bool { return f == finalizer }))
}
