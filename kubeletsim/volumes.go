package kubeletsim

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/minicp-dev/minicp/internal/claimstate"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podconfig"
	"github.com/minicp-dev/minicp/internal/podstate"
)

// attachableVolumes has the caches that the kubelets need to wait for the attach-detach controller.
type attachableVolumes struct {
	volumes informer.Cache[*corev1.PersistentVolume]
	drivers informer.Cache[*storagev1.CSIDriver]
	// podsOn returns a node's unfinished pods that use claims.
	podsOn func(node string) []*corev1.Pod
}

func (f *Fleet) watchAttachableVolumes() {
	f.attachable = &attachableVolumes{
		volumes: informer.CacheOf[*corev1.PersistentVolume](f.env.Informers.Core().V1().PersistentVolumes()),
		drivers: informer.CacheOf[*storagev1.CSIDriver](f.env.Informers.Storage().V1().CSIDrivers()),
		podsOn:  f.pods.Index("claimstate.NodeKey", claimstate.NodeKey),
	}
	podsOfClaim := f.pods.Index("claimstate.Keys", claimstate.Keys)
	f.pods.OnChange(func(old, current *corev1.Pod) {
		pod := informer.Latest(old, current)
		usedClaims, usesClaims := old != nil && claimstate.NodeKey(old) != nil, current != nil && claimstate.NodeKey(current) != nil
		if usedClaims != usesClaims {
			f.nodeRunner.Add(pod.Spec.NodeName)
		}
	})
	f.claims.OnChange(func(old, claim *corev1.PersistentVolumeClaim) {
		if old != nil && claim != nil && old.Status.Phase == claim.Status.Phase && claim.DeletionTimestamp == nil {
			return
		}
		for _, pod := range podsOfClaim(kube.KeyOf(informer.Latest(old, claim)).String()) {
			f.nodeRunner.Add(pod.Spec.NodeName)
		}
	})
	f.nodes.OnChange(func(old, node *corev1.Node) {
		if old != nil && node != nil &&
			(!slices.Equal(old.Status.VolumesAttached, node.Status.VolumesAttached) || !slices.Equal(old.Status.VolumesInUse, node.Status.VolumesInUse)) {
			f.retryMounts(node.Name)
		}
	})
	f.attachable.drivers.OnChange(func(_, _ *storagev1.CSIDriver) {
		for _, node := range f.nodes.List() {
			f.nodeRunner.Add(node.Name)
			f.retryMounts(node.Name)
		}
	})
}

func (f *Fleet) retryMounts(node string) {
	for _, pod := range f.attachable.podsOn(node) {
		if pod.Status.Phase == corev1.PodPending {
			f.podRunner.Add(kube.KeyOf(pod))
		}
	}
}

// nameOf returns the unique name of a claim's volume, or "" if the claim has no volume that must be attached.
func (a *attachableVolumes) nameOf(claim *corev1.PersistentVolumeClaim) corev1.UniqueVolumeName {
	if claim == nil || claim.Status.Phase != corev1.ClaimBound {
		return ""
	}
	if volume := a.volumes.Get("", claim.Spec.VolumeName); claimstate.Attachable(volume, a.drivers.Get) {
		return claimstate.UniqueName(volume)
	}
	return ""
}

// volumesInUse lists the attachable volumes that a node's pods have mounted, or wait to mount.
func (f *Fleet) volumesInUse(node *corev1.Node) (names []corev1.UniqueVolumeName) {
	if f.attachable == nil {
		return node.Status.VolumesInUse
	}
	for _, pod := range f.attachable.podsOn(node.Name) {
		for i := range pod.Spec.Volumes {
			claim, _ := podstate.Claim(pod, &pod.Spec.Volumes[i], f.claims.Get)
			name := f.attachable.nameOf(claim)
			if name == "" || !podconfig.UsesVolume(pod, pod.Spec.Volumes[i].Name) {
				continue
			}
			// A pod that has failed to mount will not start on a deleted claim. Leaving its volume out tells claim
			// protection that the claim can go.
			if claim.DeletionTimestamp == nil || f.checkpoints.Get(pod.UID).Unmounted == "" {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Attached requires the volume to be in volumesInUse too, because only that keeps it from being detached.
func (v clusterView) Attached(node *corev1.Node, claim *corev1.PersistentVolumeClaim) bool {
	if v.attachable == nil {
		return true
	}
	name := v.attachable.nameOf(claim)
	return name == "" || claimstate.IsAttached(node, name) && slices.Contains(node.Status.VolumesInUse, name)
}

// withAttachAnnotation returns a copy of the node that says whether the attach-detach controller manages its
// volumes. It returns nil if the node says so already.
func (f *Fleet) withAttachAnnotation(node *corev1.Node) *corev1.Node {
	if metav1.HasAnnotation(node.ObjectMeta, claimstate.ControllerManagedAttach) == f.config.ControllerAttachDetach {
		return nil
	}
	next := *node
	next.Annotations = labels.Merge(node.Annotations, labels.Set{claimstate.ControllerManagedAttach: "true"})
	if !f.config.ControllerAttachDetach {
		delete(next.Annotations, claimstate.ControllerManagedAttach)
	}
	return &next
}
