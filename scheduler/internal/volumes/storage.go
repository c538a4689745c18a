// Package volumes has the volume plugins, and the writes that bind or provision a claim for the chosen node.
package volumes

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/minicp-dev/minicp/internal/claimstate"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/cache"
)

// Storage is the cluster's storage objects, plus the bindings that the scheduler has assumed but not yet seen in
// them. It belongs to the cache's goroutine.
type Storage struct {
	cache       *cache.Cache
	claims      informer.Cache[*corev1.PersistentVolumeClaim]
	volumes     informer.Cache[*corev1.PersistentVolume]
	classes     informer.Cache[*storagev1.StorageClass]
	drivers     informer.Cache[*storagev1.CSIDriver]
	csiNodes    informer.Cache[*storagev1.CSINode]
	capacities  informer.Cache[*storagev1.CSIStorageCapacity]
	attachments informer.Cache[*storagev1.VolumeAttachment]

	// volumesFor takes a claim's key, or a class's name for its unclaimed volumes.
	volumesFor    func(string) []*corev1.PersistentVolume
	attachmentsOn func(node string) []*storagev1.VolumeAttachment

	assumedVolumes map[string]bool
	assumed        map[types.UID]*assumption // by claim
	dryRunClaims   map[kube.Key]*corev1.PersistentVolumeClaim
}

// An assumption is the volume that a claim will be bound to, or else the node that it will be provisioned for.
type assumption struct {
	volume, node string
	holders      int
}

// NewStorage watches the storage objects. changed is called from their informers.
func NewStorage(factory informers.SharedInformerFactory, cluster *cache.Cache, changed func(framework.Change)) *Storage {
	core, storage := factory.Core().V1(), factory.Storage().V1()
	s := &Storage{
		cache:          cluster,
		claims:         watch(informer.CacheOf[*corev1.PersistentVolumeClaim](core.PersistentVolumeClaims()), changed),
		volumes:        watch(informer.CacheOf[*corev1.PersistentVolume](core.PersistentVolumes()), changed),
		classes:        watch(informer.CacheOf[*storagev1.StorageClass](storage.StorageClasses()), changed),
		drivers:        watch(informer.CacheOf[*storagev1.CSIDriver](storage.CSIDrivers()), changed),
		csiNodes:       watch(informer.CacheOf[*storagev1.CSINode](storage.CSINodes()), changed),
		capacities:     watch(informer.CacheOf[*storagev1.CSIStorageCapacity](storage.CSIStorageCapacities()), changed),
		attachments:    watch(informer.CacheOf[*storagev1.VolumeAttachment](storage.VolumeAttachments()), changed),
		assumedVolumes: map[string]bool{}, assumed: map[types.UID]*assumption{},
	}
	s.volumesFor = s.volumes.Index("claim-or-class", func(volume *corev1.PersistentVolume) []string {
		if ref := volume.Spec.ClaimRef; ref != nil {
			return []string{ref.Namespace + "/" + ref.Name}
		}
		return []string{volumehelper.GetPersistentVolumeClass(volume)}
	})
	s.attachmentsOn = s.attachments.Index("attached-to", func(attachment *storagev1.VolumeAttachment) []string {
		return []string{attachment.Spec.NodeName}
	})
	return s
}

func watch[T kube.Pointer](objects informer.Cache[T], changed func(framework.Change)) informer.Cache[T] {
	objects.OnChange(func(old, current T) { changed(cache.ChangeOf(old, current)) })
	return objects
}

func (s *Storage) claim(namespace, name string) *corev1.PersistentVolumeClaim {
	if claim := s.claims.Get(namespace, name); claim != nil {
		return claim
	}
	return s.dryRunClaims[kube.Key{Namespace: namespace, Name: name}]
}

// claimsOf returns the claims that a pod may use, once each, and the first problem with any other.
func (s *Storage) claimsOf(pod *corev1.Pod) (claims []*corev1.PersistentVolumeClaim, problem error) {
	for i := range pod.Spec.Volumes {
		claim, err := podstate.Claim(pod, &pod.Spec.Volumes[i], s.claim)
		if problem == nil {
			problem = err
		}
		if claim != nil && !slices.ContainsFunc(claims, func(other *corev1.PersistentVolumeClaim) bool { return other.Name == claim.Name }) {
			claims = append(claims, claim)
		}
	}
	return claims, problem
}

// AssumeEphemeralClaims adds the ephemeral claims of a dry-run pod, until undo is called.
func (s *Storage) AssumeEphemeralClaims(pod *corev1.Pod) (undo func()) {
	s.dryRunClaims = map[kube.Key]*corev1.PersistentVolumeClaim{}
	for i := range pod.Spec.Volumes {
		volume := &pod.Spec.Volumes[i]
		if volume.Ephemeral == nil || volume.Ephemeral.VolumeClaimTemplate == nil {
			continue
		}
		claim := &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: pod.Namespace, Name: podstate.ClaimName(pod, volume),
				OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(pod, corev1.SchemeGroupVersion.WithKind("Pod"))},
			},
			Spec: volume.Ephemeral.VolumeClaimTemplate.Spec,
		}
		if claim.Spec.StorageClassName == nil {
			claim.Spec.StorageClassName = claimstate.DefaultClass(s.classes.List())
		}
		s.dryRunClaims[kube.KeyOf(claim)] = claim
	}
	return func() { s.dryRunClaims = nil }
}

func (s *Storage) classOf(claim *corev1.PersistentVolumeClaim) *storagev1.StorageClass {
	return s.classes.Get("", volumehelper.GetPersistentVolumeClaimClass(claim))
}

func fullyBound(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Spec.VolumeName != "" && metav1.HasAnnotation(claim.ObjectMeta, volumehelper.AnnBindCompleted)
}

// touchesClaims reports whether a change is to one of a pod's claims, or to a volume whose claimRef names one.
func touchesClaims(change framework.Change, pod *corev1.Pod) bool {
	switch object := change.Latest().(type) {
	case *corev1.PersistentVolumeClaim:
		return object.Namespace == pod.Namespace && slices.Contains(podstate.ClaimNames(pod), object.Name)
	case *corev1.PersistentVolume:
		ref := object.Spec.ClaimRef
		return ref != nil && ref.Namespace == pod.Namespace && slices.Contains(podstate.ClaimNames(pod), ref.Name)
	}
	return false
}

// nodeAddedOrRelabeled reports whether a change is a new or relabelled node.
func nodeAddedOrRelabeled(change framework.Change) bool {
	node, _ := change.New.(*corev1.Node)
	return node != nil && (change.Old == nil || !maps.Equal(change.Old.GetLabels(), node.Labels))
}

// removedPod returns the pod if the change is the removal of an assigned pod, and nil otherwise.
func removedPod(change framework.Change) *corev1.Pod {
	if pod, ok := change.Old.(*corev1.Pod); ok && change.New == nil {
		return pod
	}
	return nil
}
