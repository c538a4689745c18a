package provisioner

import (
	"context"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	volumehelper "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/claimstate"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
	"github.com/minicp-dev/minicp/internal/recorder"
)

const maxDriverName = 63

// request is a claim that needs a volume from this provisioner.
type request struct {
	claim *corev1.PersistentVolumeClaim
	class *storagev1.StorageClass
	// node is the selected one, and source the claim to clone. Either may be nil.
	node   *corev1.Node
	source *corev1.PersistentVolumeClaim
	// hasAttributes and hasSnapshot say whether the VolumeAttributesClass and the VolumeSnapshot exist.
	hasAttributes, hasSnapshot bool
	nodes                      func() []*corev1.Node
	// checkGrant is set if the source is in another namespace.
	checkGrant func(context.Context) error
}

func volumeName(claim *corev1.PersistentVolumeClaim) string { return "pvc-" + string(claim.UID) }

func (r request) plan() (p reconcile.Plan) {
	claim := r.claim
	switch selected := volumehelper.IsDelayBindingProvisioning(claim); {
	case !selected && claimstate.DelaysBinding(r.class):
		return p
	case selected && r.node == nil:
		// This is how a provisioner asks the scheduler for another node.
		next := *claim
		next.Annotations = maps.Clone(claim.Annotations)
		delete(next.Annotations, volumehelper.AnnSelectedNode)
		p.Add(reconcile.Update(&next))
		return p
	}
	if dataSourceOf(claim).needsPopulator() {
		p.Record(recorder.Normal(claim, "Provisioning", "Assuming an external populator will provision the volume"))
		return p
	}
	if why := r.problem(); why != "" {
		p.Record(recorder.Warning(claim, "ProvisioningFailed", "failed to provision volume with StorageClass %q: %s", r.class.Name, why))
		return p
	}
	if r.checkGrant != nil {
		p.Add(reconcile.Do("check the grant of", claim, r.checkGrant).WithEvent(func(_ kube.Object, err error) (none recorder.Event) {
			if err == nil {
				return none
			}
			return recorder.Warning(claim, "ProvisioningFailed", "failed to provision volume with StorageClass %q: %v", r.class.Name, err)
		}))
	}
	p.Record(recorder.Normal(claim, "Provisioning", "External provisioner is provisioning volume for claim %q", kube.KeyOf(claim)))
	p.Then(reconcile.Create(r.volume()).WithEvent(func(_ kube.Object, err error) (none recorder.Event) {
		switch {
		case err == nil:
			return recorder.Normal(claim, "ProvisioningSucceeded", "Successfully provisioned volume %s", volumeName(claim))
		case kube.IsStale(err):
			return none
		}
		return recorder.Warning(claim, "ProvisioningFailed", "failed to provision volume with StorageClass %q: %v", r.class.Name, err)
	}))
	return p
}

func (r request) problem() string {
	switch {
	case r.claim.Spec.Selector != nil:
		return "claim Selector is not supported"
	case !r.hasAttributes:
		return fmt.Sprintf("volumeattributesclass %q not found", attributesOf(r.claim))
	}
	return r.sourceProblem()
}

func (r request) volume() *corev1.PersistentVolume {
	claim, driver := r.claim, r.class.Provisioner
	if len(driver) > maxDriverName || validation.IsDNS1123Subdomain(strings.ToLower(driver)) != nil {
		// A provisioner such as rancher.io/local-path is no CSI driver.
		driver = claimstate.Provisioner
	}
	volume := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: volumeName(claim), Annotations: map[string]string{volumehelper.AnnDynamicallyProvisioned: r.class.Provisioner}},
		Spec: corev1.PersistentVolumeSpec{
			Capacity:    corev1.ResourceList{corev1.ResourceStorage: *claim.Spec.Resources.Requests.Storage()},
			AccessModes: claim.Spec.AccessModes, VolumeMode: claim.Spec.VolumeMode, StorageClassName: r.class.Name, MountOptions: r.class.MountOptions,
			PersistentVolumeReclaimPolicy: ptr.Deref(r.class.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete),
			PersistentVolumeSource:        corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: driver, VolumeHandle: volumeName(claim)}},
			ClaimRef: &corev1.ObjectReference{
				APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID, ResourceVersion: claim.ResourceVersion,
			},
		},
	}
	if volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete {
		volume.Finalizers = []string{volumehelper.PVDeletionProtectionFinalizer}
	}
	if attributesOf(claim) != "" {
		volume.Spec.VolumeAttributesClassName = claim.Spec.VolumeAttributesClassName
	}
	if zone := r.zone(); zone != "" {
		volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{zone}}},
		}}}}
	}
	return volume
}

// zone returns the volume's zone. It is empty for a ReadWriteMany or ReadOnlyMany volume, and if the nodes have no
// zones.
func (r request) zone() string {
	if modes := r.claim.Spec.AccessModes; slices.Contains(modes, corev1.ReadWriteMany) || slices.Contains(modes, corev1.ReadOnlyMany) {
		return ""
	}
	if r.node != nil {
		return r.node.Labels[corev1.LabelTopologyZone]
	}
	zones := sets.New[string]()
	for _, node := range r.nodes() {
		if zone := node.Labels[corev1.LabelTopologyZone]; zone != "" && claimstate.AllowsNode(r.class, node) {
			zones.Insert(zone)
		}
	}
	if len(zones) == 0 {
		return ""
	}
	return sets.List(zones)[crc32.ChecksumIEEE([]byte(r.claim.Name))%uint32(len(zones))]
}
