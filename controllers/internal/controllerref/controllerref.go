// Package controllerref finds an owner's children by their controller reference, and adopts and
// releases them.
package controllerref

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

// Children looks objects up by their controller.
type Children[T kube.Pointer] struct {
	lookup func(string) []T
}

// ChildrenIn indexes c by controller. Call it from a component's constructor.
func ChildrenIn[T kube.Pointer](c informer.Cache[T]) Children[T] {
	return Children[T]{c.Index("controller", func(obj T) []string {
		if ref := metav1.GetControllerOfNoCopy(obj); ref != nil {
			return []string{string(ref.UID)}
		}
		return []string{"none/" + obj.GetNamespace()}
	})}
}

// Of returns the objects that owner controls. It ignores owner references across namespaces.
func (c Children[T]) Of(owner metav1.Object) []T {
	namespace := owner.GetNamespace()
	return slices.DeleteFunc(c.lookup(string(owner.GetUID())), func(child T) bool {
		return namespace != "" && child.GetNamespace() != namespace
	})
}

// Orphans returns the objects of a namespace that have no controller.
func (c Children[T]) Orphans(namespace string) []T { return c.lookup("none/" + namespace) }

// Candidates returns what owner controls or might adopt.
func (c Children[T]) Candidates(owner metav1.Object) []T {
	return append(c.Of(owner), c.Orphans(owner.GetNamespace())...)
}

// Claim does the work of Kubernetes' ControllerRefManager. It returns the candidates that owner controls and still
// selects, and the writes that adopt matching orphans and release children that no longer match. If there are any
// writes, owned is incomplete: send them, and reconcile again.
func Claim[T kube.Pointer](owner kube.Object, kind schema.GroupVersionKind, matches func(T) bool, candidates []T) (owned []T, writes []reconcile.Write) {
	owned = make([]T, 0, len(candidates))
	terminating := owner.GetDeletionTimestamp() != nil
	for _, child := range candidates {
		ref := metav1.GetControllerOfNoCopy(child)
		switch {
		case ref != nil && ref.UID != owner.GetUID():
		case ref != nil && matches(child):
			owned = append(owned, child)
		case terminating:
		case ref != nil:
			writes = append(writes, reconcile.Update(withoutOwner(child, owner)))
		case child.GetDeletionTimestamp() == nil && matches(child):
			adopted := withoutOwner(child, owner)
			adopted.SetOwnerReferences(append(adopted.GetOwnerReferences(), *metav1.NewControllerRef(owner, kind)))
			write := reconcile.Update(adopted)
			// Check the live owner. If it is being deleted with the Orphan policy, it must not adopt its children
			// again.
			write.IfLive = owner
			writes = append(writes, write)
		}
	}
	return owned, writes
}

func withoutOwner(child, owner kube.Object) kube.Object {
	child = child.DeepCopyObject().(kube.Object)
	child.SetOwnerReferences(slices.DeleteFunc(child.GetOwnerReferences(), func(ref metav1.OwnerReference) bool {
		return ref.UID == owner.GetUID()
	}))
	return child
}

// Matching adapts a selector for Claim.
func Matching[T kube.Pointer](selector labels.Selector) func(T) bool {
	return func(obj T) bool { return selector.Matches(labels.Set(obj.GetLabels())) }
}
