package volume

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/diff"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/gated"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/cell"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/internal/features"
)

// Claims declares PersistentVolumeClaim.
func Claims() registry.Declaration {
	type T = *corev1.PersistentVolumeClaim
	ifBound := func(text func(T) string) func(T) string {
		return func(claim T) string {
			if claim.Spec.VolumeName == "" {
				return ""
			}
			return text(claim)
		}
	}
	return registry.Kind[T]{
		GroupVersion: corev1.SchemeGroupVersion, Plural: "persistentvolumeclaims", ShortNames: []string{"pvc"}, Namespaced: true,
		Default: func(claim T) {
			fill.Zero(&claim.Status.Phase, corev1.ClaimPending)
			fill.RoundUp(claim.Status.Capacity, claim.Status.AllocatedResources)
			DefaultClaim(&claim.Spec)
		},
		Gated: gatedInClaim, Prune: func(claim T) { alignDataSources(&claim.Spec) },
		PrepareCreate:  func(_ registry.Request, claim T) { claim.Status.Phase = corev1.ClaimPending },
		Validate:       func(root *check.Field, claim T) { ValidateClaim(root.At("spec"), &claim.Spec) },
		ValidateUpdate: validateClaimUpdate,
		Warnings: func(claim T) []string {
			return append(classAnnotationWarnings(claim), ClaimWarnings("spec", &claim.Spec)...)
		},
		Spec: registry.At(func(claim T) *corev1.PersistentVolumeClaimSpec { return &claim.Spec }),
		Status: &registry.Status[T]{
			At:       registry.At(func(claim T) *corev1.PersistentVolumeClaimStatus { return &claim.Status }),
			Validate: validateClaimStatus,
		},
		Columns: []registry.Column[T]{
			registry.Text("Status", func(claim T) string { return phase(claim, string(claim.Status.Phase)) }),
			registry.Text("Volume", func(claim T) string { return claim.Spec.VolumeName }),
			registry.Text("Capacity", ifBound(func(claim T) string { return claim.Status.Capacity.Storage().String() })),
			registry.Text("Access Modes", ifBound(func(claim T) string { return abbreviate(claim.Status.AccessModes) })),
			registry.Text("StorageClass", func(claim T) string { return className(claim, ptr.Deref(claim.Spec.StorageClassName, "")) }),
			registry.Text("VolumeAttributesClass", func(claim T) string { return cell.Optional(claim.Spec.VolumeAttributesClassName, cell.Unset) }),
			registry.Age[T](),
			registry.Text("VolumeMode", func(claim T) string { return cell.Optional(claim.Spec.VolumeMode, cell.Unset) }).Wide(),
		},
		ReturnDeleted: true,
	}
}

func gatedInClaim() []gated.Field {
	return []gated.Field{
		gated.Custom(features.CrossNamespaceVolumeDataSource, "dataSourceRef", hasForeignSource,
			func(spec *corev1.PersistentVolumeClaimSpec) { spec.DataSourceRef = nil }),
		gated.Fields[corev1.PersistentVolumeClaimSpec](features.VolumeAttributesClass, "volumeAttributesClassName"),
		gated.Fields[corev1.PersistentVolumeClaimStatus](features.CSIVolumeHealth, "healthStatus"),
		gated.Fields[corev1.PersistentVolumeClaimStatus](features.VolumeAttributesClass, "currentVolumeAttributesClassName", "modifyVolumeStatus"),
	}
}

// hasForeignSource tells whether a claim's data source names a namespace.
func hasForeignSource(spec *corev1.PersistentVolumeClaimSpec) bool {
	return spec.DataSourceRef != nil && ptr.Deref(spec.DataSourceRef.Namespace, "") != ""
}

// DefaultClaim fills in the spec of a claim or of a claim template.
func DefaultClaim(spec *corev1.PersistentVolumeClaimSpec) {
	fill.Nil(&spec.VolumeMode, corev1.PersistentVolumeFilesystem)
	fill.RoundUp(spec.Resources.Limits, spec.Resources.Requests)
}

// alignDataSources mirrors dataSource and dataSourceRef. The older field, if it
// stands alone, is ignored unless it names a claim or a snapshot.
func alignDataSources(spec *corev1.PersistentVolumeClaimSpec) {
	switch source, ref := spec.DataSource, spec.DataSourceRef; {
	case hasForeignSource(spec):
	case source == nil && ref != nil:
		spec.DataSource = &corev1.TypedLocalObjectReference{APIGroup: ref.APIGroup, Kind: ref.Kind, Name: ref.Name}
	case source != nil && ref == nil:
		switch (schema.GroupKind{Group: ptr.Deref(source.APIGroup, ""), Kind: source.Kind}).String() {
		case "PersistentVolumeClaim", "VolumeSnapshot.snapshot.storage.k8s.io":
			spec.DataSourceRef = &corev1.TypedObjectReference{APIGroup: source.APIGroup, Kind: source.Kind, Name: source.Name}
		default:
			spec.DataSource = nil
		}
	}
}

// ValidateClaim checks the spec of a claim or of a claim template.
func ValidateClaim(f *check.Field, spec *corev1.PersistentVolumeClaimSpec) {
	validateAccessModes(f.At("accessModes"), spec.AccessModes)
	f.At("selector").Selector(spec.Selector)
	size, sized := spec.Resources.Requests[corev1.ResourceStorage]
	if f := f.At("resources").Key("storage"); f.RequireIf(!sized, "") {
		f.PositiveQuantity(size)
	}
	f.At("storageClassName").EmptyOr(ptr.Deref(spec.StorageClassName, ""), check.DNSSubdomain)
	if features.Enabled(features.VolumeAttributesClass) {
		f.At("volumeAttributesClassName").EmptyOr(ptr.Deref(spec.VolumeAttributesClassName, ""), check.DNSSubdomain)
	}
	validateVolumeMode(f.At("volumeMode"), spec.VolumeMode)

	source, ref := spec.DataSource, spec.DataSourceRef
	if source != nil {
		validateDataSource(f.At("dataSource"), ptr.Deref(source.APIGroup, ""), source.Kind, source.Name)
	}
	if ref == nil {
		return
	}
	validateDataSource(f.At("dataSourceRef"), ptr.Deref(ref.APIGroup, ""), ref.Kind, ref.Name)
	namespace := ptr.Deref(ref.Namespace, "")
	f.At("dataSourceRef.namespace").EmptyOr(namespace, check.DNSLabel)
	switch {
	case source == nil:
	case namespace != "":
		f.Invalid("dataSource", "may not be specified when dataSourceRef.namespace is specified")
	case !ptr.Equal(source.APIGroup, ref.APIGroup) || source.Kind != ref.Kind || source.Name != ref.Name:
		f.Invalid("dataSource", "must match dataSourceRef")
	}
}

func validateDataSource(f *check.Field, group, kind, name string) {
	f.At("name").Require(name)
	f.At("kind").Require(kind)
	f.At("apiGroup").EmptyOr(group, check.DNSSubdomain)
	f.InvalidIf(group == "" && kind != "PersistentVolumeClaim", kind, "must be 'PersistentVolumeClaim' when referencing the default apiGroup")
}

func validateClaimUpdate(root *check.Field, claim, old *corev1.PersistentVolumeClaim) {
	// allowed is the old spec with every change that is permitted.
	allowed := old.Spec.DeepCopy()
	fill.Zero(&allowed.VolumeName, claim.Spec.VolumeName)
	oldClass, wasAnnotated := old.Annotations[corev1.BetaStorageClassAnnotation]
	class, annotated := claim.Annotations[corev1.BetaStorageClassAnnotation]
	classSet := old.Spec.StorageClassName == nil && claim.Spec.StorageClassName != nil &&
		(!wasAnnotated || *claim.Spec.StorageClassName == oldClass)
	if classSet {
		allowed.StorageClassName = claim.Spec.StorageClassName
	}
	if movedToField := classSet && wasAnnotated && !annotated; !movedToField {
		root.At("metadata.annotations").At(corev1.BetaStorageClassAnnotation).Immutable(class, oldClass)
	}
	size, oldSize := claim.Spec.Resources.Requests.Storage(), old.Spec.Resources.Requests.Storage()
	if claim.Status.Phase == corev1.ClaimBound {
		fill.Key(&allowed.Resources.Requests, corev1.ResourceStorage, *size)
		allowed.VolumeAttributesClassName = claim.Spec.VolumeAttributesClassName
	}
	if check.Differ(&claim.Spec, allowed) {
		root.At("spec").Forbidden("spec is immutable after creation except resources.requests and volumeAttributesClassName for bound claims\n" +
			diff.Diff(allowed, &claim.Spec))
	}
	root.At("spec.resources.requests.storage").ForbidIf(size.Cmp(*oldSize) < 0 && size.Cmp(*old.Status.Capacity.Storage()) <= 0,
		"field can not be less than status.capacity")
	root.At("volumeMode").Immutable(claim.Spec.VolumeMode, old.Spec.VolumeMode)
	attributes := claim.Spec.VolumeAttributesClassName
	root.At("spec.volumeAttributesClassName").ForbidIf(old.Status.CurrentVolumeAttributesClassName != nil &&
		!ptr.Equal(attributes, old.Spec.VolumeAttributesClassName) && ptr.Deref(attributes, "") == "",
		"may not be removed once a class has been applied")
}

func validateClaimStatus(root *check.Field, claim, _ *corev1.PersistentVolumeClaim) {
	status := root.At("status")
	for name, quantity := range claim.Status.Capacity {
		status.At("capacity").Key(string(name)).NonNegativeQuantity(quantity)
	}
	if health := claim.Status.HealthStatus; health != nil {
		ValidateHealth(status.At("healthStatus.healthConditions"), health.HealthConditions)
	}
	resizable := func(f *check.Field, name corev1.ResourceName) bool {
		return f.Is(string(name), check.LabelKey) && (!check.Native(name) || check.OneOf(f, name, corev1.ResourceStorage))
	}
	for name, quantity := range claim.Status.AllocatedResources {
		if f := status.At("allocatedResources"); resizable(f, name) {
			f.Key(string(name)).NonNegativeQuantity(quantity)
		}
	}
	for name, state := range claim.Status.AllocatedResourceStatuses {
		f := status.At("allocatedResourceStatuses")
		resizable(f, name)
		check.OneOf(f, state, corev1.PersistentVolumeClaimControllerResizeInProgress, corev1.PersistentVolumeClaimControllerResizeInfeasible,
			corev1.PersistentVolumeClaimNodeResizePending, corev1.PersistentVolumeClaimNodeResizeInProgress,
			corev1.PersistentVolumeClaimNodeResizeInfeasible)
	}
}
