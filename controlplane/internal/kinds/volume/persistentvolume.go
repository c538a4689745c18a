package volume

import (
	"cmp"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/diff"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/gated"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/cell"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/internal/features"
)

// PersistentVolumes declares PersistentVolume.
func PersistentVolumes() registry.Declaration {
	type T = *corev1.PersistentVolume
	return registry.Kind[T]{
		GroupVersion: corev1.SchemeGroupVersion, Plural: "persistentvolumes", ShortNames: []string{"pv"},
		Gated: func() []gated.Field {
			return []gated.Field{gated.Fields[corev1.PersistentVolumeSpec](features.VolumeAttributesClass, "volumeAttributesClassName")}
		},
		Default: func(pv T) {
			fill.Zero(&pv.Status.Phase, corev1.VolumePending)
			fill.Zero(&pv.Spec.PersistentVolumeReclaimPolicy, corev1.PersistentVolumeReclaimRetain)
			fill.Nil(&pv.Spec.VolumeMode, corev1.PersistentVolumeFilesystem)
			DefaultSpec(&pv.Spec)
		},
		PrepareCreate: func(request registry.Request, pv T) {
			pv.Status.Phase, pv.Status.LastPhaseTransitionTime = corev1.VolumePending, new(metav1.NewTime(request.Host.Now()))
		},
		Validate:       func(root *check.Field, pv T) { validateVolume(root.At("spec"), &pv.Spec, pv.Name) },
		ValidateUpdate: validateVolumeUpdate,
		Warnings:       volumeWarnings,
		Spec:           registry.At(func(pv T) *corev1.PersistentVolumeSpec { return &pv.Spec }),
		Status: &registry.Status[T]{
			At:      registry.At(func(pv T) *corev1.PersistentVolumeStatus { return &pv.Status }),
			Prepare: stampPhase,
		},
		Columns: []registry.Column[T]{
			registry.Text("Capacity", func(pv T) string { return pv.Spec.Capacity.Storage().String() }),
			registry.Text("Access Modes", func(pv T) string { return abbreviate(pv.Spec.AccessModes) }),
			registry.Text("Reclaim Policy", func(pv T) string { return string(pv.Spec.PersistentVolumeReclaimPolicy) }),
			registry.Text("Status", func(pv T) string { return phase(pv, string(pv.Status.Phase)) }),
			registry.Text("Claim", func(pv T) string {
				if ref := pv.Spec.ClaimRef; ref != nil {
					return ref.Namespace + "/" + ref.Name
				}
				return ""
			}),
			registry.Text("StorageClass", func(pv T) string { return className(pv, pv.Spec.StorageClassName) }),
			registry.Text("VolumeAttributesClass", func(pv T) string { return cell.Optional(pv.Spec.VolumeAttributesClassName, cell.Unset) }),
			registry.Text("Reason", func(pv T) string { return pv.Status.Reason }),
			registry.Age[T](),
			registry.Text("VolumeMode", func(pv T) string { return cell.Optional(pv.Spec.VolumeMode, cell.Unset) }).Wide(),
		},
		ReturnDeleted: true,
	}
}

// stampPhase records when the phase changed, unless the client did.
func stampPhase(request registry.Request, pv, old *corev1.PersistentVolume) {
	since := &pv.Status.LastPhaseTransitionTime
	switch {
	case pv.Status.Phase != old.Status.Phase && (*since == nil || (*since).Equal(old.Status.LastPhaseTransitionTime)):
		*since = new(metav1.NewTime(request.Host.Now()))
	case *since == nil:
		*since = old.Status.LastPhaseTransitionTime
	}
}

func validateAccessModes(f *check.Field, modes []corev1.PersistentVolumeAccessMode) {
	f.RequireIf(len(modes) == 0, "at least 1 access mode is required")
	shared := false
	for _, mode := range modes {
		known := check.OneOf(f, mode, corev1.ReadOnlyMany, corev1.ReadWriteMany, corev1.ReadWriteOnce, corev1.ReadWriteOncePod)
		shared = shared || known && mode != corev1.ReadWriteOncePod
	}
	f.ForbidIf(shared && slices.Contains(modes, corev1.ReadWriteOncePod), "may not use ReadWriteOncePod with other access modes")
}

func validateVolumeMode(f *check.Field, mode *corev1.PersistentVolumeMode) {
	check.NilOrOneOf(f, mode, corev1.PersistentVolumeBlock, corev1.PersistentVolumeFilesystem)
}

func validateVolume(f *check.Field, spec *corev1.PersistentVolumeSpec, name string) {
	validateAccessModes(f.At("accessModes"), spec.AccessModes)
	capacity := f.At("capacity")
	capacity.RequireIf(len(spec.Capacity) == 0, "")
	if _, sized := spec.Capacity[corev1.ResourceStorage]; !sized || len(spec.Capacity) > 1 {
		capacity.Add(field.NotSupported(capacity.Path(), spec.Capacity, []corev1.ResourceName{corev1.ResourceStorage}))
	}
	for name, quantity := range spec.Capacity {
		capacity.Key(string(name)).PositiveQuantity(quantity)
	}
	policy := f.At("persistentVolumeReclaimPolicy")
	check.OneOf(policy, spec.PersistentVolumeReclaimPolicy,
		corev1.PersistentVolumeReclaimDelete, corev1.PersistentVolumeReclaimRecycle, corev1.PersistentVolumeReclaimRetain)
	policy.ForbidIf(spec.HostPath != nil && path.Clean(spec.HostPath.Path) == "/" &&
		spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRecycle, "the host's root may not be recycled")
	if affinity := spec.NodeAffinity; affinity != nil {
		f.At("nodeAffinity.required").RequireIf(affinity.Required == nil, "must specify required node constraints")
		f.At("nodeAffinity.required").NodeSelector(affinity.Required)
	}
	validateSource(f, &spec.PersistentVolumeSource, name)
	local := spec.Local != nil && spec.PersistentVolumeSource == corev1.PersistentVolumeSource{Local: spec.Local, StorageOS: spec.StorageOS, CSI: spec.CSI}
	f.At("nodeAffinity").RequireIf(local && spec.NodeAffinity == nil, "Local volume requires node affinity")
	f.At("storageClassName").EmptyOr(spec.StorageClassName, check.DNSSubdomain)
	validateVolumeMode(f.At("volumeMode"), spec.VolumeMode)
	if class := spec.VolumeAttributesClassName; class != nil {
		f.At("volumeAttributesClassName").RequireFormat(*class, check.DNSSubdomain)
		f.At("csi").RequireIf(spec.CSI == nil, "only a CSI volume can have a volumeAttributesClassName")
	}
}

// ValidateInline checks the spec that an attachment holds in place of a volume's name.
func ValidateInline(f *check.Field, spec *corev1.PersistentVolumeSpec) {
	const detail = "may not be set on an inline volume"
	validateAccessModes(f.At("accessModes"), spec.AccessModes)
	f.At("claimRef").ForbidIf(spec.ClaimRef != nil, detail)
	f.At("capacity").ForbidIf(len(spec.Capacity) > 0, detail)
	f.At("nodeAffinity").ForbidIf(spec.NodeAffinity != nil, detail)
	f.At("storageClassName").ForbidIf(spec.StorageClassName != "", detail)
	f.At("csi").RequireIf(spec.CSI == nil, "an inline volume must be a CSI volume")
	f.At("persistentVolumeReclaimPolicy").ForbidIf(
		cmp.Or(spec.PersistentVolumeReclaimPolicy, corev1.PersistentVolumeReclaimRetain) != corev1.PersistentVolumeReclaimRetain,
		"must be Retain on an inline volume")
	f.At("volumeMode").ForbidIf(ptr.Deref(spec.VolumeMode, corev1.PersistentVolumeFilesystem) != corev1.PersistentVolumeFilesystem,
		"must be Filesystem on an inline volume")
	validateSource(f, &spec.PersistentVolumeSource, "")
}

func validateVolumeUpdate(root *check.Field, pv, old *corev1.PersistentVolume) {
	source := pv.Spec.PersistentVolumeSource.DeepCopy()
	if source.CSI != nil && old.Spec.CSI != nil && old.Spec.CSI.ControllerExpandSecretRef == nil {
		source.CSI.ControllerExpandSecretRef = nil // this one may be added later
	}
	if check.Differ(source, &old.Spec.PersistentVolumeSource) {
		root.At("spec.persistentvolumesource").Forbidden("spec.persistentvolumesource is immutable after creation\n" +
			diff.Diff(&old.Spec.PersistentVolumeSource, source))
	}
	root.At("volumeMode").Immutable(pv.Spec.VolumeMode, old.Spec.VolumeMode)
	if old.Spec.NodeAffinity != nil && !features.Enabled(features.MutablePVNodeAffinity) && check.Differ(pv.Spec.NodeAffinity, old.Spec.NodeAffinity) {
		root.At("nodeAffinity").Immutable(pv.Spec.NodeAffinity, withStableLabels(old.Spec.NodeAffinity))
	}
	root.At("spec.volumeAttributesClassName").ForbidIf(old.Spec.VolumeAttributesClassName != nil && pv.Spec.VolumeAttributesClassName == nil,
		"may not be removed once set")
}

// stableNodeLabel returns the node label that replaces a deprecated one, or "".
func stableNodeLabel(key string) string {
	switch key {
	case corev1.LabelFailureDomainBetaZone:
		return corev1.LabelTopologyZone
	case corev1.LabelFailureDomainBetaRegion:
		return corev1.LabelTopologyRegion
	case corev1.LabelInstanceType:
		return corev1.LabelInstanceTypeStable
	case "beta.kubernetes.io/arch":
		return corev1.LabelArchStable
	case "beta.kubernetes.io/os":
		return corev1.LabelOSStable
	}
	return ""
}

// withStableLabels replaces deprecated label keys, which is the only change allowed to a volume's affinity.
func withStableLabels(affinity *corev1.VolumeNodeAffinity) *corev1.VolumeNodeAffinity {
	affinity = affinity.DeepCopy()
	for _, term := range ptr.Deref(affinity.Required, corev1.NodeSelector{}).NodeSelectorTerms {
		for i, requirement := range term.MatchExpressions {
			term.MatchExpressions[i].Key = cmp.Or(stableNodeLabel(requirement.Key), requirement.Key)
		}
	}
	return affinity
}

func phase(obj metav1.Object, phase string) string {
	if obj.GetDeletionTimestamp() != nil {
		return "Terminating"
	}
	return phase
}

// className prefers the annotation that came before the field.
func className(obj metav1.Object, inSpec string) string {
	if class, annotated := obj.GetAnnotations()[corev1.BetaStorageClassAnnotation]; annotated {
		return class
	}
	return inSpec
}

func abbreviate(modes []corev1.PersistentVolumeAccessMode) string {
	var short []string
	for i, mode := range []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce, corev1.ReadOnlyMany, corev1.ReadWriteMany, corev1.ReadWriteOncePod} {
		if slices.Contains(modes, mode) {
			short = append(short, []string{"RWO", "ROX", "RWX", "RWOP"}[i])
		}
	}
	return cell.Join(short)
}
