// Package protection keeps claims, volumes and attributes classes from being deleted while they are in use.
package protection

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/claimstate"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

// protect keeps a finalizer on each object of a cache, until it is deleted and no longer in use.
func protect[T kube.Pointer](env component.Env, c informer.Cache[T], finalizer string, inUse func(T) bool) (r *reconcile.Runner[kube.Key], enqueue func(namespace, name string)) {
	var none T
	needsSync := func(obj T) bool {
		return obj != none && slices.Contains(obj.GetFinalizers(), finalizer) == (obj.GetDeletionTimestamp() != nil)
	}
	r = reconcile.NewRunner(env, reconcile.Options{}, func(_ time.Time, key kube.Key) (p reconcile.Plan) {
		obj := c.Get(key.Namespace, key.Name)
		if !needsSync(obj) || (obj.GetDeletionTimestamp() != nil && inUse(obj)) {
			return p
		}
		next := obj.DeepCopyObject().(T)
		if obj.GetDeletionTimestamp() == nil {
			next.SetFinalizers(append(next.GetFinalizers(), finalizer))
		} else {
			next.SetFinalizers(slices.DeleteFunc(next.GetFinalizers(), func(name string) bool { return name == finalizer }))
		}
		p.Add(reconcile.Update(next))
		return p
	})
	r.RetryWhenAdmissionChanges()
	c.OnChange(func(_, current T) {
		if needsSync(current) {
			r.Add(kube.KeyOf(current))
		}
	})
	return r, func(namespace, name string) {
		if needsSync(c.Get(namespace, name)) {
			r.Add(kube.Key{Namespace: namespace, Name: name})
		}
	}
}

// NewForClaims keeps a claim while a pod uses it, and maintains its Unused condition.
func NewForClaims(env component.Env) component.Runnable {
	pods := informer.CacheOf[*corev1.Pod](env.Informers.Core().V1().Pods())
	podsOf := pods.Index("claimstate.Keys", claimstate.Keys)
	claims := informer.CacheOf[*corev1.PersistentVolumeClaim](env.Informers.Core().V1().PersistentVolumeClaims())
	nodes := informer.CacheOf[*corev1.Node](env.Informers.Core().V1().Nodes())
	volumes := informer.CacheOf[*corev1.PersistentVolume](env.Informers.Core().V1().PersistentVolumes())
	podsOn := pods.Index("claimstate.NodeKey", claimstate.NodeKey)
	r, enqueue := protect(env, claims, claimstate.ClaimFinalizer, func(claim *corev1.PersistentVolumeClaim) bool {
		return slices.ContainsFunc(podsOf(kube.KeyOf(claim).String()), func(pod *corev1.Pod) bool {
			return claimstate.BlocksDeletion(pod, claim) || mayBeStarting(pod, nodes.Get("", pod.Spec.NodeName), volumes.Get("", claim.Spec.VolumeName))
		})
	})
	enqueueClaimsOf := func(pod *corev1.Pod) {
		for _, name := range podstate.ClaimNames(pod) {
			enqueue(pod.Namespace, name)
		}
	}
	pods.OnChange(func(old, current *corev1.Pod) { enqueueClaimsOf(informer.Latest(old, current)) })
	nodes.OnChange(func(old, node *corev1.Node) {
		if old != nil && (node == nil || !slices.Equal(old.Status.VolumesInUse, node.Status.VolumesInUse)) {
			for _, pod := range podsOn(old.Name) {
				enqueueClaimsOf(pod)
			}
		}
	})
	if !features.Enabled(features.PersistentVolumeClaimUnusedSinceTime) {
		return r
	}
	return component.Group{r, trackUnused(env, claims, pods)}
}

// mayBeStarting reports whether a pod's kubelet still lists a volume as in use. Such a pod may start at any moment,
// although its status says that it has mounted nothing. node and volume may be nil.
func mayBeStarting(pod *corev1.Pod, node *corev1.Node, volume *corev1.PersistentVolume) bool {
	return podstate.Active(pod) && node != nil && slices.Contains(node.Status.VolumesInUse, claimstate.UniqueName(volume))
}

// NewForVolumes keeps a volume while it is bound.
func NewForVolumes(env component.Env) component.Runnable {
	volumes := informer.CacheOf[*corev1.PersistentVolume](env.Informers.Core().V1().PersistentVolumes())
	r, _ := protect(env, volumes, claimstate.VolumeFinalizer, func(volume *corev1.PersistentVolume) bool { return volume.Status.Phase == corev1.VolumeBound })
	return r
}

// NewForAttributes keeps a VolumeAttributesClass while a claim or a volume refers to it.
func NewForAttributes(env component.Env) component.Runnable {
	claims := informer.CacheOf[*corev1.PersistentVolumeClaim](env.Informers.Core().V1().PersistentVolumeClaims())
	volumes := informer.CacheOf[*corev1.PersistentVolume](env.Informers.Core().V1().PersistentVolumes())
	claimsOf, volumesOf := claims.Index("protection.attributes", ofClaim), volumes.Index("protection.attributes", ofVolume)
	classes := informer.CacheOf[*storagev1.VolumeAttributesClass](env.Informers.Storage().V1().VolumeAttributesClasses())
	r, enqueue := protect(env, classes, claimstate.AttributesFinalizer, func(class *storagev1.VolumeAttributesClass) bool {
		return len(claimsOf(class.Name))+len(volumesOf(class.Name)) > 0
	})
	onRelease(claims, ofClaim, enqueue)
	onRelease(volumes, ofVolume, enqueue)
	return r
}

func onRelease[T kube.Pointer](c informer.Cache[T], classes func(T) []string, enqueue func(namespace, name string)) {
	var none T
	c.OnChange(func(old, _ T) {
		if old != none {
			for _, name := range classes(old) {
				enqueue("", name)
			}
		}
	})
}

func ofClaim(claim *corev1.PersistentVolumeClaim) []string {
	return slices.DeleteFunc([]string{
		ptr.Deref(claim.Spec.VolumeAttributesClassName, ""), ptr.Deref(claim.Status.CurrentVolumeAttributesClassName, ""),
		ptr.Deref(claim.Status.ModifyVolumeStatus, corev1.ModifyVolumeStatus{}).TargetVolumeAttributesClassName,
	}, func(name string) bool { return name == "" })
}

func ofVolume(volume *corev1.PersistentVolume) []string {
	if name := volume.Spec.VolumeAttributesClassName; name != nil {
		return []string{*name}
	}
	return nil
}
