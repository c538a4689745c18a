package volume

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// RemovedDriverWarning returns the warning for an in-tree driver that no longer works.
func RemovedDriverWarning(name string) string {
	switch name {
	case "photonPersistentDisk":
		return "deprecated in v1.11, non-functional in v1.16+"
	case "scaleIO":
		return "deprecated in v1.16, non-functional in v1.22+"
	case "flocker", "storageOS", "quobyte":
		return "deprecated in v1.22, non-functional in v1.25+"
	case "glusterfs":
		return "deprecated in v1.25, non-functional in v1.26+"
	}
	return "deprecated in v1.28, non-functional in v1.31+" // cephfs and rbd
}

// NodeLabelWarning says what to use in place of a deprecated node label, or returns "".
func NodeLabelWarning(key string) string {
	stable, since := stableNodeLabel(key), "v1.17"
	switch stable {
	case corev1.LabelArchStable, corev1.LabelOSStable:
		since = "v1.14"
	case "":
		if key == "node-role.kubernetes.io/master" {
			return `use "node-role.kubernetes.io/control-plane" instead`
		}
		return ""
	}
	return fmt.Sprintf("deprecated since %s; use %q instead", since, stable)
}

// TermWarnings names the deprecated labels in the node selector term at a path.
func TermWarnings(at string, term *corev1.NodeSelectorTerm) (warnings []string) {
	for i, requirement := range term.MatchExpressions {
		if advice := NodeLabelWarning(requirement.Key); advice != "" {
			warnings = append(warnings, fmt.Sprintf("%s.matchExpressions[%d].key: %s is %s", at, i, requirement.Key, advice))
		}
	}
	return warnings
}

// FractionalBytes tells whether a quantity of bytes is not whole, as when m was written for M.
func FractionalBytes(quantity resource.Quantity) bool { return quantity.MilliValue()%1000 != 0 }

// FractionWarning is the warning for a quantity with FractionalBytes.
func FractionWarning(at string, quantity resource.Quantity) string {
	return fmt.Sprintf("%s: fractional byte value %q is invalid, must be an integer", at, quantity.String())
}

// ClaimWarnings returns the warnings for the claim spec at a path.
func ClaimWarnings(at string, spec *corev1.PersistentVolumeClaimSpec) (warnings []string) {
	if size := spec.Resources.Requests[corev1.ResourceStorage]; FractionalBytes(size) {
		warnings = append(warnings, FractionWarning(at+".resources.requests[storage]", size))
	}
	if size := spec.Resources.Limits[corev1.ResourceStorage]; FractionalBytes(size) {
		warnings = append(warnings, FractionWarning(at+".resources.limits[storage]", size))
	}
	return warnings
}

func classAnnotationWarnings(obj metav1.Object) []string {
	if _, annotated := obj.GetAnnotations()[corev1.BetaStorageClassAnnotation]; !annotated {
		return nil
	}
	return []string{"metadata.annotations[" + corev1.BetaStorageClassAnnotation + `]: deprecated since v1.8; use "storageClassName" attribute instead`}
}

func volumeWarnings(pv *corev1.PersistentVolume) []string {
	spec, warnings := &pv.Spec, classAnnotationWarnings(pv)
	if spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRecycle {
		warnings = append(warnings, "spec.persistentVolumeReclaimPolicy: The Recycle reclaim policy is deprecated. "+
			"Instead, the recommended approach is to use dynamic provisioning.")
	}
	if spec.NodeAffinity != nil && spec.NodeAffinity.Required != nil {
		for i, term := range spec.NodeAffinity.Required.NodeSelectorTerms {
			warnings = append(warnings, TermWarnings(fmt.Sprintf("spec.nodeAffinity.required.nodeSelectorTerms[%d]", i), &term)...)
		}
	}
	for name, used := range map[string]bool{
		"cephfs": spec.CephFS != nil, "photonPersistentDisk": spec.PhotonPersistentDisk != nil, "scaleIO": spec.ScaleIO != nil,
		"storageOS": spec.StorageOS != nil, "glusterfs": spec.Glusterfs != nil, "rbd": spec.RBD != nil,
	} {
		if used {
			warnings = append(warnings, "spec."+name+": "+RemovedDriverWarning(name))
		}
	}
	return warnings
}
