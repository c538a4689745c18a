// Package provisioner creates, expands and deletes simulated volumes. It follows the protocol of the CSI
// external-provisioner and external-resizer.
package provisioner

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/minicp-dev/minicp/internal/claimstate"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/features"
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

	claimQueue := reconcile.NewRunner(env, reconcile.Options{Workers: 16}, func(now time.Time, key kube.Key) (p reconcile.Plan) {
		claim := claims.Get(key.Namespace, key.Name)
		if claim == nil {
			return p
		}
		hasAttributes := attributesOf(claim) == "" || attributes.Get("", attributesOf(claim)) != nil
		if volume := volumes.Get("", claim.Spec.VolumeName); volume != nil {
			return planResize(now, claim, volume, serves(provisionerOf(volume)), hasAttributes)
		}
		class := classes.Get("", volumehelper.GetPersistentVolumeClaimClass(claim))
		if !needsProvisioning(claim) || class == nil || !serves(class.Provisioner) || volumes.Get("", volumeName(claim)) != nil {
			return p
		}
		r := request{claim: claim, class: class, hasAttributes: hasAttributes, nodes: nodes.List, node: nodes.Get("", claim.Annotations[volumehelper.AnnSelectedNode])}
		if source := dataSourceOf(claim); source.kind == claimKind {
			r.source = claims.Get(source.Namespace, source.Name)
		} else if resource, ok := env.Catalog.ResourceFor(snapshotKind); ok && source.kind == snapshotKind {
			_, r.hasSnapshot = env.Catalog.Get(resource.GroupResource(), source.Namespace, source.Name)
		}
		if source := dataSourceOf(claim); source.Name != "" && source.Namespace != claim.Namespace && features.Enabled(features.CrossNamespaceVolumeDataSource) {
			r.checkGrant = func(ctx context.Context) error { return checkGrant(ctx, env, claim) }
		}
		return r.plan()
	})
	retry := func() {
		for _, claim := range unfinished("") {
			claimQueue.Add(kube.KeyOf(claim))
		}
	}
	clonesOf := claims.Index("provisioner.source", func(claim *corev1.PersistentVolumeClaim) []string {
		if source := dataSourceOf(claim); source.Name != "" && claim.Spec.VolumeName == "" {
			return []string{source.String()}
		}
		return nil
	})
	env.Catalog.OnChange(func(resource kube.Resource, old, current kube.Object) {
		if resource.Kind == grantKind.Kind {
			retry()
		} else if old == nil && resource.Kind == snapshotKind.Kind {
			for _, claim := range clonesOf(kube.KeyOf(current).String()) {
				claimQueue.Add(kube.KeyOf(claim))
			}
		}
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

	deleteQueue := reconcile.NewRunner(env, reconcile.Options{}, func(_ time.Time, name string) (p reconcile.Plan) {
		if volume := volumes.Get("", name); volume != nil {
			return planDelete(volume)
		}
		return p
	})
	volumes.OnChange(func(old, volume *corev1.PersistentVolume) {
		if volume != nil && serves(provisionerOf(volume)) && planDelete(volume).HasWrites() {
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
