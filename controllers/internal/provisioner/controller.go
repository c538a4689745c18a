// Package provisioner creates, expands and deletes simulated volumes. It follows the protocol of the CSI
// external-provisioner and external-resizer.
package provisioner

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/minicp-dev/minicp/internal/claimstate"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

// New returns a provisioner that serves its own name and the others. "*" is every name.
func New(env component.Env, others []string) component.Runnable {
	core, storage := env.Informers.Core().V1(), env.Informers.Storage().V1()
	claims := informer.CacheOf[*corev1.PersistentVolumeClaim](core.PersistentVolumeClaims())
	volumes := informer.CacheOf[*corev1.PersistentVolume](core.PersistentVolumes())
	nodes := informer.CacheOf[*corev1.Node](core.Nodes())
	classes := informer.CacheOf[*storagev1.StorageClass](storage.StorageClasses())
	attributes := informer.CacheOf[*storagev1.VolumeAttributesClass](storage.VolumeAttributesClasses())
	names := sets.New(others...).Insert(claimstate.Provisioner)
	serves := func(name string) bool { return name != "" && (names.Has(name) || names.Has("*")) }
	needsProvisioning := func(claim *corev1.PersistentVolumeClaim) bool {
		return claim.Spec.VolumeName == "" && claim.DeletionTimestamp == nil && serves(claim.Annotations[volumehelper.AnnStorageProvisioner])
	}
	unfinished := claims.Index("provisioner.unfinished", func(claim *corev1.PersistentVolumeClaim) []string {
		if needsProvisioning(claim) || needsExpansion(claim) || needsModification(claim) {
			return []string{""}
		}
		return nil
	})

	claimQueue := reconcile.NewRunner(env, reconcile.Options{Workers: 16}, func(_ time.Time, key kube.Key) (p reconcile.Plan) {
		claim := claims.Get(key.Namespace, key.Name)
		if claim == nil {
			return p
		}
		hasAttributes := attributesOf(claim) == "" || attributes.Get("", attributesOf(claim)) != nil
		if volume := volumes.Get("", claim.Spec.VolumeName); volume != nil {
			return planResize(claim, volume, serves(provisionerOf(volume)), hasAttributes)
		}
		class := classes.Get("", volumehelper.GetPersistentVolumeClaimClass(claim))
		if !needsProvisioning(claim) || class == nil || !serves(class.Provisioner) || volumes.Get("", volumeName(claim)) != nil {
			return p
		}
		r := request{claim: claim, class: class, hasAttributes: hasAttributes, nodes: nodes.List, node: nodes.Get("", claim.Annotations[volumehelper.AnnSelectedNode])}
		if source := claim.Spec.DataSource; source != nil {
			r.source = claims.Get(claim.Namespace, source.Name)
		}
		return r.plan()
	})
	retry := func() {
		for _, claim := range unfinished("") {
			claimQueue.Add(kube.KeyOf(claim))
		}
	}
	clonesOf := claims.Index("provisioner.source", func(claim *corev1.PersistentVolumeClaim) []string {
		if claim.Spec.DataSource == nil || claim.Spec.VolumeName != "" {
			return nil
		}
		return []string{claim.Namespace + "/" + claim.Spec.DataSource.Name}
	})
	claims.OnChange(func(_, claim *corev1.PersistentVolumeClaim) {
		if claim == nil {
			return
		}
		if needsProvisioning(claim) || needsExpansion(claim) || needsModification(claim) {
			claimQueue.Add(kube.KeyOf(claim))
		}
		for _, clone := range clonesOf(kube.KeyOf(claim).String()) {
			claimQueue.Add(kube.KeyOf(clone))
		}
	})
	classes.OnChange(func(_, _ *storagev1.StorageClass) { retry() })
	attributes.OnChange(func(_, _ *storagev1.VolumeAttributesClass) { retry() })
	claimQueue.RetryWhenAdmissionChanges()

	deletable := func(volume *corev1.PersistentVolume) bool {
		return volume != nil && volume.DeletionTimestamp == nil && volume.Status.Phase == corev1.VolumeReleased && volume.Spec.ClaimRef != nil &&
			volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete && serves(provisionerOf(volume))
	}
	deleteQueue := reconcile.NewRunner(env, reconcile.Options{}, func(_ time.Time, name string) (p reconcile.Plan) {
		if volume := volumes.Get("", name); deletable(volume) {
			write := reconcile.Delete(volume)
			// Do not delete the volume if its reclaim policy has just been changed.
			write.Options.Preconditions.ResourceVersion = new(volume.ResourceVersion)
			p.Add(write)
		}
		return p
	})
	volumes.OnChange(func(old, volume *corev1.PersistentVolume) {
		if deletable(volume) {
			deleteQueue.Add(volume.Name)
		} else if volume == nil && old.Spec.ClaimRef != nil {
			claimQueue.Add(kube.Key{Namespace: old.Spec.ClaimRef.Namespace, Name: old.Spec.ClaimRef.Name})
		}
	})
	return component.Group{claimQueue, deleteQueue}
}

func provisionerOf(volume *corev1.PersistentVolume) string {
	if name := volume.Annotations[volumehelper.AnnDynamicallyProvisioned]; name != "" || volume.Spec.CSI == nil {
		return name
	}
	return volume.Spec.CSI.Driver
}
