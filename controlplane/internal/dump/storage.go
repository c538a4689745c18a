package dump

import (
	"regexp"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/minicp-dev/minicp/internal/claimstate"
	"github.com/minicp-dev/minicp/internal/imported"
	"github.com/minicp-dev/minicp/internal/podstate"
)

// standInForStorage adds the claims, volumes and classes without which pods would lose their storage.
func (c *cluster) standInForStorage() {
	for _, volume := range list[*corev1.PersistentVolume](c) {
		if ref := volume.Spec.ClaimRef; ref != nil && volume.Status.Phase == corev1.VolumeBound && lacks[*corev1.PersistentVolumeClaim](c, ref.Namespace, ref.Name) {
			claim := boundClaim(ref.Namespace, ref.Name, volume.Name)
			claim.UID, claim.Spec.StorageClassName = ref.UID, &volume.Spec.StorageClassName
			claim.Spec.AccessModes, claim.Spec.Resources.Requests, claim.Spec.VolumeMode = volume.Spec.AccessModes, volume.Spec.Capacity, volume.Spec.VolumeMode
			standIn(c, claim)
		}
	}
	misplaced := sets.New[*corev1.PersistentVolumeClaim]()
	for _, pod := range list[*corev1.Pod](c) {
		for i := range pod.Spec.Volumes {
			if claim := c.claimFor(pod, &pod.Spec.Volumes[i]); claim != nil && volumeConflict.MatchString(whyUnscheduled(pod)) {
				misplaced.Insert(claim)
			}
		}
	}
	classes := sets.New[string]()
	for _, claim := range list[*corev1.PersistentVolumeClaim](c) {
		if claim.Status.Phase == corev1.ClaimBound && lacks[*corev1.PersistentVolume](c, "", claim.Spec.VolumeName) {
			standIn(c, c.volumeFor(claim, misplaced.Has(claim)))
		}
		if claim.Status.Phase == corev1.ClaimBound {
			classes.Insert(volumehelper.GetPersistentVolumeClaimClass(claim))
		}
	}
	if c.counts["StorageClass"] > 0 {
		return
	}
	for _, set := range list[*appsv1.StatefulSet](c) {
		for i := range set.Spec.VolumeClaimTemplates {
			classes.Insert(volumehelper.GetPersistentVolumeClaimClass(&set.Spec.VolumeClaimTemplates[i]))
		}
	}
	for _, name := range sets.List(classes.Delete(claimstate.StandardClass)) {
		if lacks[*storagev1.StorageClass](c, "", name) {
			standIn(c, &storagev1.StorageClass{
				ObjectMeta: metav1.ObjectMeta{Name: name}, Provisioner: claimstate.Provisioner, VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
			})
		}
	}
}

// volumeConflict matches what schedulers say of nodes that a pod's volume cannot reach.
var volumeConflict = regexp.MustCompile(`volume node affinity conflict|PersistentVolume's node affinity|no available volume zone|available persistent volumes to bind`)

// whyUnscheduled returns the source's reason for leaving a pod without a node.
func whyUnscheduled(pod *corev1.Pod) string {
	if condition := podstate.Condition(&pod.Status, corev1.PodScheduled); condition != nil && pod.Spec.NodeName == "" {
		return condition.Message
	}
	return ""
}

// claimFor returns the claim of a pod's volume, or nil. It stands in for one unless the source shows that there is none.
func (c *cluster) claimFor(pod *corev1.Pod, volume *corev1.Volume) *corev1.PersistentVolumeClaim {
	name, why := podstate.ClaimName(pod, volume), whyUnscheduled(pod)
	if !lacks[*corev1.PersistentVolumeClaim](c, pod.Namespace, name) {
		return get[*corev1.PersistentVolumeClaim](c, pod.Namespace, name)
	}
	if podstate.Finished(pod) || pod.Spec.NodeName == "" && (c.counts["PersistentVolumeClaim"] > 0 || why == "" || strings.Contains(why, strconv.Quote(name))) {
		return nil
	}
	claim := boundClaim(pod.Namespace, name, "stand-in-"+pod.Namespace+"-"+name)
	if strings.Contains(why, "unbound immediate") {
		claim.Annotations, claim.Spec.VolumeName, claim.Status = nil, "", corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimPending}
	}
	if volume.Ephemeral != nil {
		claim.OwnerReferences = ownedBy(pod)
	}
	return standIn(c, claim)
}

func boundClaim(namespace, name, volume string) *corev1.PersistentVolumeClaim {
	modes, size := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}, corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Annotations: map[string]string{volumehelper.AnnBindCompleted: "yes"}},
		Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: volume, StorageClassName: new(""), AccessModes: modes, Resources: corev1.VolumeResourceRequirements{Requests: size}},
		Status:     corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound, AccessModes: modes, Capacity: size},
	}
}

// volumeFor returns a volume in the zone of the node for which the claim was provisioned, if that is known. Otherwise
// every node reaches it, or none does if it is misplaced.
func (c *cluster) volumeFor(claim *corev1.PersistentVolumeClaim, misplaced bool) *corev1.PersistentVolume {
	volume := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: claim.Spec.VolumeName},
		Spec: corev1.PersistentVolumeSpec{
			Capacity: claim.Spec.Resources.Requests, AccessModes: claim.Spec.AccessModes, VolumeMode: claim.Spec.VolumeMode,
			StorageClassName:       volumehelper.GetPersistentVolumeClaimClass(claim),
			PersistentVolumeSource: corev1.PersistentVolumeSource{NFS: &corev1.NFSVolumeSource{Server: "stand-in.invalid", Path: "/"}},
			ClaimRef:               &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
		},
		Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeBound},
	}
	requirement := corev1.NodeSelectorRequirement{Key: imported.UnknownTopology, Operator: corev1.NodeSelectorOpExists}
	if node := get[*corev1.Node](c, "", claim.Annotations[volumehelper.AnnSelectedNode]); node != nil && node.Labels[corev1.LabelTopologyZone] != "" {
		requirement = corev1.NodeSelectorRequirement{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{node.Labels[corev1.LabelTopologyZone]}}
	} else if !misplaced {
		return volume
	}
	volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{requirement}}},
	}}
	return volume
}
