package readiness

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/claimstate"
	"github.com/minicp-dev/minicp/internal/podstate"
)

const (
	maxDepth            = 8
	definitionFinalizer = "customresourcecleanup.apiextensions.k8s.io"
)

// terminating diagnoses what an object's deletion waits for. The result is never Blocked, because there is no way to
// tell whether a finalizer's controller is running.
func (v *view) terminating(obj object) Diagnosis {
	ref, d := refOf(obj), newDiagnosis(Progressing, refOf(obj), Terminating, "is being deleted")
	if obj.GetDeletionTimestamp() == nil {
		return progressing(ref, "has not been deleted yet")
	}
	if v.depth == maxDepth {
		return d
	}
	v.depth++
	defer func() { v.depth-- }()
	deletionBlocker := Diagnosis{State: Ready}
	v.optionally(func() { deletionBlocker = v.deletionBlocker(obj) })
	if deletionBlocker.State != Ready {
		return d.because(deletionBlocker)
	}
	if pod, ok := obj.(*corev1.Pod); ok && ptr.Deref(pod.DeletionGracePeriodSeconds, 0) > 0 && !podstate.Finished(pod) {
		return newDiagnosis(Progressing, ref, Terminating, "is being deleted, and waits for the kubelet of %s to stop it", pod.Spec.NodeName).because(v.nodeOf(pod))
	}
	if finalizers := obj.GetFinalizers(); len(finalizers) > 0 {
		return newDiagnosis(Progressing, ref, Finalizer, "is being deleted, and is held by the finalizer %s", strings.Join(finalizers, ", "))
	}
	if namespace, ok := obj.(*corev1.Namespace); ok {
		for _, c := range namespace.Status.Conditions {
			if c.Status == corev1.ConditionTrue {
				return newDiagnosis(Progressing, ref, Terminating, "is being deleted%s", detail(c.Reason, c.Message))
			}
		}
		return newDiagnosis(Progressing, ref, Finalizer, "is being deleted, and is held by spec.finalizers %v", namespace.Spec.Finalizers)
	}
	return d
}

// deletionBlocker diagnoses the other object that a deletion waits for. The result is Ready if there is none.
func (v *view) deletionBlocker(obj object) Diagnosis {
	has := func(finalizer string) bool { return slices.Contains(obj.GetFinalizers(), finalizer) }
	var blockers []object
	switch obj := obj.(type) {
	case *corev1.PersistentVolumeClaim:
		for _, pod := range list[*corev1.Pod](v, query{resource: pods, namespace: obj.Namespace}) {
			if has(claimstate.ClaimFinalizer) && claimstate.BlocksDeletion(pod, obj) {
				return v.user(pod, "uses the claim, and holds it until the pod is deleted, even once it has finished")
			}
		}
	case *corev1.PersistentVolume:
		if ref := obj.Spec.ClaimRef; ref != nil && has(claimstate.VolumeFinalizer) {
			if claim := v.claimNamed(ref.Namespace, ref.Name); claim != nil && claim.UID == ref.UID {
				return v.user(claim, "is bound to the volume")
			}
		}
	case *corev1.Namespace:
		blockers = v.allObjects(obj.Name)
	}
	if has(definitionFinalizer) {
		if mapping, err := v.client.mapping(v.ctx, obj.GetName()); err == nil {
			blockers = list[object](v, query{resource: mapping.Resource})
		}
	} else if has(metav1.FinalizerDeleteDependents) {
		blockers = slices.DeleteFunc(v.allObjects(obj.GetNamespace()), func(dependent object) bool {
			return !slices.ContainsFunc(dependent.GetOwnerReferences(), func(ref metav1.OwnerReference) bool {
				return ref.UID == obj.GetUID() && ptr.Deref(ref.BlockOwnerDeletion, false)
			})
		})
	}
	d := Diagnosis{State: Ready}
	for _, deletionBlocker := range blockers {
		next := v.terminating(deletionBlocker)
		if cause := next.Root().Cause; cause != "" && cause != Terminating {
			return next
		}
		d = worse(d, next)
	}
	return d
}

func (v *view) user(user object, how string) Diagnosis {
	if user.GetDeletionTimestamp() != nil {
		return v.terminating(user)
	}
	return newDiagnosis(Progressing, refOf(user), InUse, "%s", how)
}

// allObjects lists the objects of every kind except events, in one namespace or, for "", in the whole cluster.
func (v *view) allObjects(namespace string) (objects []object) {
	if !v.discovered {
		v.discovered = true
		v.client.mapper.ResetWithContext(v.ctx)
	}
	// Ignore the error: use the groups that were discovered, even if others failed.
	groups, _ := v.client.discovery.ServerPreferredResourcesWithContext(v.ctx)
	for _, group := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, groups) {
		version, _ := schema.ParseGroupVersion(group.GroupVersion)
		for _, r := range group.APIResources {
			if r.Name != events.Resource && (r.Namespaced || namespace == "") {
				objects = append(objects, list[object](v, query{resource: version.WithResource(r.Name), namespace: namespace})...)
			}
		}
	}
	slices.SortFunc(objects, func(a, b object) int { return strings.Compare(refOf(a).String(), refOf(b).String()) })
	return objects
}
