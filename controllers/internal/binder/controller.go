// Package binder binds claims to volumes, and keeps the phases of both.
//
// A volume is written only under its own key and a claim only under its own, so
// the binder never races itself. A bind is four writes, each planned from what
// the one before left in the API: the volume's claimRef, the claim's volumeName,
// the volume's phase, the claim's phase. It can thus be cut off anywhere.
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

	promisedTo func(claim string) []*corev1.PersistentVolume
	naming     func(volume string) []*corev1.PersistentVolumeClaim
	podsOf     func(claim string) []*corev1.Pod

	market      *market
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
	b.promisedTo = b.volumes.Index("claimstate.Promised", claimstate.Promised)
	b.naming = b.claims.Index("binder.volume", func(claim *corev1.PersistentVolumeClaim) []string { return []string{claim.Spec.VolumeName} })
	unboundOf := b.claims.Index("binder.unbound", func(claim *corev1.PersistentVolumeClaim) []string {
		if claim.Spec.VolumeName != "" {
			return nil
		}
		return []string{volumehelper.GetPersistentVolumeClaimClass(claim)}
	})
	b.volumeQueue = reconcile.NewRunner(env, reconcile.Options{Workers: workers}, b.planVolume)
	b.claimQueue = reconcile.NewRunner(env, reconcile.Options{Workers: workers}, b.planClaim)
	b.market = newMarket(b.supply, b.demand, b.volumeQueue.Add, b.claimQueue.Add)

	// Volumes come first, so that the claims of a cluster that is started again choose among them all.
	b.volumes.OnChange(b.volumeChanged)
	b.claims.OnChange(b.claimChanged)
	b.classes.OnChange(func(old, current *storagev1.StorageClass) {
		for _, claim := range slices.Concat(unboundOf(informer.Latest(old, current).Name), unboundOf("")) {
			b.touchClaim(kube.KeyOf(claim))
		}
	})
	pods.OnChange(func(old, current *corev1.Pod) {
		if old != nil && current != nil && old.Spec.NodeName == current.Spec.NodeName {
			return
		}
		pod := informer.Latest(old, current)
		for _, name := range podstate.ClaimNames(pod) {
			if claim := b.claims.Get(pod.Namespace, name); claim != nil && claim.Spec.VolumeName == "" {
				b.touchClaim(kube.KeyOf(claim))
			}
		}
	})
	b.volumeQueue.RetryWhenAdmissionChanges()
	b.claimQueue.RetryWhenAdmissionChanges()
	return component.Group{b.volumeQueue, b.claimQueue}
}

func (b *binder) touchVolume(name string) {
	b.market.reviewVolume(name)
	b.volumeQueue.Add(name)
}

func (b *binder) touchClaim(key kube.Key) {
	b.market.reviewClaim(key)
	b.claimQueue.Add(key)
}

func (b *binder) volumeChanged(old, current *corev1.PersistentVolume) {
	name := informer.Latest(old, current).Name
	b.touchVolume(name)
	for _, volume := range [...]*corev1.PersistentVolume{old, current} {
		if volume != nil && volume.Spec.ClaimRef != nil {
			b.touchClaim(kube.Key{Namespace: volume.Spec.ClaimRef.Namespace, Name: volume.Spec.ClaimRef.Name})
		}
	}
	for _, claim := range b.naming(name) {
		b.claimQueue.Add(kube.KeyOf(claim))
	}
}

func (b *binder) claimChanged(old, current *corev1.PersistentVolumeClaim) {
	claim := informer.Latest(old, current)
	key := kube.KeyOf(claim)
	b.touchClaim(key)
	if claim.Spec.VolumeName != "" {
		b.touchVolume(claim.Spec.VolumeName)
	}
	for _, volume := range b.promisedTo(key.String()) {
		b.volumeQueue.Add(volume.Name)
	}
}

// askedFor returns the oldest claim that names a free volume and may have it.
func (b *binder) askedFor(volume *corev1.PersistentVolume) *corev1.PersistentVolumeClaim {
	claims := slices.DeleteFunc(b.naming(volume.Name), func(claim *corev1.PersistentVolumeClaim) bool {
		return !completed(claim) && claimstate.NamedMismatch(volume, claim) != ""
	})
	if len(claims) == 0 {
		return nil
	}
	return slices.MinFunc(claims, func(a, b *corev1.PersistentVolumeClaim) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.UID, b.UID))
	})
}

// setAside returns the best of the volumes whose claimRef is for a claim that names none.
func (b *binder) setAside(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	volumes := slices.DeleteFunc(b.promisedTo(kube.KeyOf(claim).String()), func(volume *corev1.PersistentVolume) bool {
		return !volumehelper.IsVolumeBoundToClaim(volume, claim) || claimstate.Mismatch(volume, claim) != ""
	})
	if len(volumes) == 0 {
		return nil
	}
	return slices.MinFunc(volumes, func(a, b *corev1.PersistentVolume) int {
		// One that has the claim's UID is further along.
		return cmp.Or(cmp.Compare(b.Spec.ClaimRef.UID, a.Spec.ClaimRef.UID), cmp.Compare(a.Name, b.Name))
	})
}

func (b *binder) supply(name string) *corev1.PersistentVolume {
	volume := b.volumes.Get("", name)
	if volume == nil || volume.Spec.ClaimRef != nil || volume.DeletionTimestamp != nil || b.askedFor(volume) != nil {
		return nil
	}
	return volume
}

func (b *binder) demand(key kube.Key) (*corev1.PersistentVolumeClaim, *corev1.Node) {
	claim := b.claims.Get(key.Namespace, key.Name)
	if claim == nil || claim.Spec.VolumeName != "" || claim.DeletionTimestamp != nil || completed(claim) || b.setAside(claim) != nil {
		return nil, nil
	}
	if !claimstate.Delays(b.classes.Get("", volumehelper.GetPersistentVolumeClaimClass(claim))) {
		return claim, nil
	}
	if node := b.strandedOn(claim); node != nil && !volumehelper.IsDelayBindingProvisioning(claim) {
		return claim, node
	}
	return nil, nil
}

func (b *binder) strandedOn(claim *corev1.PersistentVolumeClaim) *corev1.Node {
	for _, pod := range claimstate.Consumers(b.podsOf(kube.KeyOf(claim).String()), claim) {
		if claimstate.Stranded(pod) {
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
		if claim := b.askedFor(volume); claim != nil {
			return planFree(volume, claim)
		}
		return planFree(volume, b.market.claimFor(volume))
	}
	claim := b.claims.Get(ref.Namespace, ref.Name)
	if ref.UID != "" {
		return planTaken(volume, claim)
	}
	if claim != nil && claim.Spec.VolumeName != name && (claim.Spec.VolumeName != "" || b.setAside(claim) != volume) {
		claim = nil
	}
	return planFree(volume, claim)
}

func (b *binder) planClaim(_ time.Time, key kube.Key) (p reconcile.Plan) {
	claim := b.claims.Get(key.Namespace, key.Name)
	switch {
	case claim == nil:
		return p
	case claim.Spec.VolumeName != "" || completed(claim):
		return planNamed(claim, b.volumes.Get("", claim.Spec.VolumeName))
	case b.market.matched(key):
		return p
	}
	if volume := b.setAside(claim); volume != nil {
		return planNamed(claim, volume)
	}
	w := waiting{
		claim: claim, class: b.classes.Get("", volumehelper.GetPersistentVolumeClaimClass(claim)),
		consumers: claimstate.Consumers(b.podsOf(key.String()), claim), strandedOn: b.strandedOn(claim),
	}
	if !volumehelper.PersistentVolumeClaimHasClass(claim) {
		w.defaultClass = claimstate.DefaultClass(b.classes.List())
	}
	return w.plan()
}
