// Package binder is the PersistentVolume controller: it binds claims to volumes, and maintains the phases of both.
//
// A volume is written only by its own sync and a claim only by its own, so the binder never conflicts with itself.
// A bind is four writes: the volume's claimRef, the claim's volumeName, the volume's phase and the claim's phase.
// Each is planned from the API's state alone, so a bind can be interrupted at any point.
package binder

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/minicp-dev/minicp/internal/claimstate"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

// workers is high because concurrent writes share a commit.
const workers = 32

type binder struct {
	volumes informer.Cache[*corev1.PersistentVolume]
	claims  informer.Cache[*corev1.PersistentVolumeClaim]
	classes informer.Cache[*storagev1.StorageClass]
	nodes   informer.Cache[*corev1.Node]

	volumesByClaimRef  func(claim string) []*corev1.PersistentVolume
	claimsByVolumeName func(volume string) []*corev1.PersistentVolumeClaim
	podsOf             func(claim string) []*corev1.Pod

	matcher     *matcher
	volumeQueue *reconcile.Runner[string]
	claimQueue  *reconcile.Runner[kube.Key]
}

// New returns the binder.
func New(env component.Env) component.Runnable {
	core := env.Informers.Core().V1()
	pods := informer.CacheOf[*corev1.Pod](core.Pods())
	b := &binder{
		volumes: informer.CacheOf[*corev1.PersistentVolume](core.PersistentVolumes()),
		claims:  informer.CacheOf[*corev1.PersistentVolumeClaim](core.PersistentVolumeClaims()),
		classes: informer.CacheOf[*storagev1.StorageClass](env.Informers.Storage().V1().StorageClasses()),
		nodes:   informer.CacheOf[*corev1.Node](core.Nodes()),
		podsOf:  pods.Index("claimstate.Keys", claimstate.Keys),
	}
	b.volumesByClaimRef = b.volumes.Index("claimstate.ClaimRefKey", claimstate.ClaimRefKey)
	b.claimsByVolumeName = b.claims.Index("claimstate.VolumeNameKey", claimstate.VolumeNameKey)
	unboundOf := b.claims.Index("binder.unbound", func(claim *corev1.PersistentVolumeClaim) []string {
		if claim.Spec.VolumeName != "" {
			return nil
		}
		return []string{volumehelper.GetPersistentVolumeClaimClass(claim)}
	})
	b.volumeQueue = reconcile.NewRunner(env, reconcile.Options{Workers: workers}, b.planVolume)
	b.claimQueue = reconcile.NewRunner(env, reconcile.Options{Workers: workers}, b.planClaim)
	b.matcher = newMatcher(b.availableVolume, b.pendingClaim, b.volumeQueue.Add, b.claimQueue.Add)

	// Register volumes first, so that after a restart each claim chooses among all of them.
	b.volumes.OnChange(b.volumeChanged)
	b.claims.OnChange(b.claimChanged)
	b.classes.OnChange(func(old, current *storagev1.StorageClass) {
		for _, claim := range slices.Concat(unboundOf(informer.Latest(old, current).Name), unboundOf("")) {
			b.claimNeedsSync(kube.KeyOf(claim))
		}
	})
	pods.OnChange(func(old, current *corev1.Pod) {
		if old != nil && current != nil && old.Spec.NodeName == current.Spec.NodeName {
			return
		}
		pod := informer.Latest(old, current)
		for _, name := range podstate.ClaimNames(pod) {
			if claim := b.claims.Get(pod.Namespace, name); claim != nil && claim.Spec.VolumeName == "" {
				b.claimNeedsSync(kube.KeyOf(claim))
			}
		}
	})
	b.volumeQueue.RetryWhenAdmissionChanges()
	b.claimQueue.RetryWhenAdmissionChanges()
	return component.Group{b.volumeQueue, b.claimQueue}
}

func (b *binder) volumeNeedsSync(name string) {
	b.matcher.updateVolume(name)
	b.volumeQueue.Add(name)
}

func (b *binder) claimNeedsSync(key kube.Key) {
	b.matcher.updateClaim(key)
	b.claimQueue.Add(key)
}

func (b *binder) volumeChanged(old, current *corev1.PersistentVolume) {
	name := informer.Latest(old, current).Name
	b.volumeNeedsSync(name)
	for _, volume := range [...]*corev1.PersistentVolume{old, current} {
		if volume != nil && volume.Spec.ClaimRef != nil {
			b.claimNeedsSync(kube.Key{Namespace: volume.Spec.ClaimRef.Namespace, Name: volume.Spec.ClaimRef.Name})
		}
	}
	for _, claim := range b.claimsByVolumeName(name) {
		b.claimQueue.Add(kube.KeyOf(claim))
	}
}

func (b *binder) claimChanged(old, current *corev1.PersistentVolumeClaim) {
	claim := informer.Latest(old, current)
	key := kube.KeyOf(claim)
	b.claimNeedsSync(key)
	if claim.Spec.VolumeName != "" {
		b.volumeNeedsSync(claim.Spec.VolumeName)
	}
	for _, volume := range b.volumesByClaimRef(key.String()) {
		b.volumeQueue.Add(volume.Name)
	}
}

// claimNaming returns the oldest claim that names an unbound volume and can be bound to it.
func (b *binder) claimNaming(volume *corev1.PersistentVolume) *corev1.PersistentVolumeClaim {
	claims := slices.DeleteFunc(b.claimsByVolumeName(volume.Name), func(claim *corev1.PersistentVolumeClaim) bool {
		return !bindCompleted(claim) && claimstate.NamedMismatch(volume, claim) != ""
	})
	if len(claims) == 0 {
		return nil
	}
	return slices.MinFunc(claims, func(a, b *corev1.PersistentVolumeClaim) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.UID, b.UID))
	})
}

// preBoundVolume returns the best matching volume whose claimRef names the claim, or nil.
func (b *binder) preBoundVolume(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	volumes := slices.DeleteFunc(b.volumesByClaimRef(kube.KeyOf(claim).String()), func(volume *corev1.PersistentVolume) bool {
		return !claimstate.PreBound(volume, claim)
	})
	if len(volumes) == 0 {
		return nil
	}
	return slices.MinFunc(volumes, func(a, b *corev1.PersistentVolume) int {
		// Prefer a volume that already has the claim's UID.
		return cmp.Or(cmp.Compare(b.Spec.ClaimRef.UID, a.Spec.ClaimRef.UID), cmp.Compare(a.Name, b.Name))
	})
}

func (b *binder) availableVolume(name string) *corev1.PersistentVolume {
	volume := b.volumes.Get("", name)
	if volume == nil || volume.Spec.ClaimRef != nil || volume.DeletionTimestamp != nil || b.claimNaming(volume) != nil {
		return nil
	}
	return volume
}

func (b *binder) pendingClaim(key kube.Key) (*corev1.PersistentVolumeClaim, *corev1.Node) {
	claim := b.claims.Get(key.Namespace, key.Name)
	if claim == nil || claim.Spec.VolumeName != "" || claim.DeletionTimestamp != nil || bindCompleted(claim) || b.preBoundVolume(claim) != nil {
		return nil, nil
	}
	if !claimstate.DelaysBinding(b.classes.Get("", volumehelper.GetPersistentVolumeClaimClass(claim))) {
		return claim, nil
	}
	if node := b.consumerNode(claim); node != nil && !volumehelper.IsDelayBindingProvisioning(claim) {
		return claim, node
	}
	return nil, nil
}

func (b *binder) consumerNode(claim *corev1.PersistentVolumeClaim) *corev1.Node {
	for _, pod := range claimstate.Consumers(b.podsOf(kube.KeyOf(claim).String()), claim) {
		if claimstate.ScheduledBefore(pod, claim) {
			return b.nodes.Get("", pod.Spec.NodeName)
		}
	}
	return nil
}

func (b *binder) planVolume(_ time.Time, name string) (p reconcile.Plan) {
	volume := b.volumes.Get("", name)
	if volume == nil {
		return p
	}
	ref := volume.Spec.ClaimRef
	if ref == nil {
		if claim := b.claimNaming(volume); claim != nil {
			return planUnboundVolume(volume, claim)
		}
		return planUnboundVolume(volume, b.matcher.claimFor(volume))
	}
	claim := b.claims.Get(ref.Namespace, ref.Name)
	if ref.UID != "" {
		return planBoundVolume(volume, claim)
	}
	if claim != nil && claim.Spec.VolumeName != name && (claim.Spec.VolumeName != "" || b.preBoundVolume(claim) != volume) {
		claim = nil
	}
	return planUnboundVolume(volume, claim)
}

func (b *binder) planClaim(_ time.Time, key kube.Key) (p reconcile.Plan) {
	claim := b.claims.Get(key.Namespace, key.Name)
	switch {
	case claim == nil:
		return p
	case claim.Spec.VolumeName != "" || bindCompleted(claim):
		return planClaimWithVolume(claim, b.volumes.Get("", claim.Spec.VolumeName))
	case b.matcher.matched(key):
		return p
	}
	if volume := b.preBoundVolume(claim); volume != nil {
		return planClaimWithVolume(claim, volume)
	}
	w := unboundClaim{
		claim: claim, class: b.classes.Get("", volumehelper.GetPersistentVolumeClaimClass(claim)),
		consumers: claimstate.Consumers(b.podsOf(key.String()), claim), consumerNode: b.consumerNode(claim),
	}
	if !volumehelper.PersistentVolumeClaimHasClass(claim) {
		w.defaultClass = claimstate.DefaultClass(b.classes.List())
	}
	return w.plan()
}
