package csi

import (
	"math"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/gated"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/cell"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/volume"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/internal/features"
)

// Drivers declares CSIDriver.
func Drivers() registry.Declaration {
	type T = *storagev1.CSIDriver
	on := func(flag *bool) bool { return ptr.Deref(flag, false) }
	return registry.Kind[T]{
		GroupVersion: storagev1.SchemeGroupVersion, Plural: "csidrivers", ReturnDeleted: true, ResourceVersionRequired: true,
		Gated: func() []gated.Field {
			return []gated.Field{
				gated.Fields[storagev1.CSIDriverSpec](features.CSIServiceAccountTokenSecrets, "serviceAccountTokenInSecrets"),
				gated.Fields[storagev1.CSIDriverSpec](features.MutableCSINodeAllocatableCount, "nodeAllocatableUpdatePeriodSeconds"),
				gated.Fields[storagev1.CSIDriverSpec](features.SELinuxMountReadWriteOncePod, "seLinuxMount"),
				gated.Fields[storagev1.CSIDriverSpec](features.VolumeLimitScaling, "preventPodSchedulingIfMissing"),
			}
		},
		Default: func(driver T) {
			spec := &driver.Spec
			fill.Nil(&spec.AttachRequired, true)
			fill.Nil(&spec.FSGroupPolicy, storagev1.ReadWriteOnceWithFSTypeFSGroupPolicy)
			for _, flag := range []**bool{&spec.PodInfoOnMount, &spec.StorageCapacity, &spec.RequiresRepublish} {
				fill.Nil(flag, false)
			}
			if features.Enabled(features.SELinuxMountReadWriteOncePod) {
				fill.Nil(&spec.SELinuxMount, false)
			}
			if features.Enabled(features.VolumeLimitScaling) {
				fill.Nil(&spec.PreventPodSchedulingIfMissing, false)
			}
			if len(spec.VolumeLifecycleModes) == 0 {
				spec.VolumeLifecycleModes = []storagev1.VolumeLifecycleMode{storagev1.VolumeLifecyclePersistent}
			}
		},
		PrepareUpdate: func(_ registry.Request, driver, old T) { // it is created with no generation
			driver.Generation += int64(check.Count(check.Differ(driver.Spec, old.Spec)))
		},
		Validate: validateDriver,
		Warnings: func(driver T) []string {
			if len(driver.Spec.TokenRequests) > 0 && driver.Spec.ServiceAccountTokenInSecrets == nil && features.Enabled(features.CSIServiceAccountTokenSecrets) {
				return []string{"spec.serviceAccountTokenInSecrets is unset; if supported by this CSI driver, set to true to prevent possible logging of tokens in volume attributes"}
			}
			return nil
		},
		ValidateUpdate: func(root *check.Field, driver, old T) {
			root.At("spec.attachedRequired").Immutable(driver.Spec.AttachRequired, old.Spec.AttachRequired)
			root.At("spec.volumeLifecycleModes").Immutable(driver.Spec.VolumeLifecycleModes, old.Spec.VolumeLifecycleModes)
		},
		Columns: []registry.Column[T]{
			registry.Bool("AttachRequired", func(driver T) bool { return on(driver.Spec.AttachRequired) }),
			registry.Bool("PodInfoOnMount", func(driver T) bool { return on(driver.Spec.PodInfoOnMount) }),
			registry.Bool("StorageCapacity", func(driver T) bool { return on(driver.Spec.StorageCapacity) }),
			registry.Text("TokenRequests", func(driver T) string {
				if driver.Spec.TokenRequests == nil {
					return cell.Unset
				}
				return cell.Join(cell.Map(driver.Spec.TokenRequests, func(r storagev1.TokenRequest) string { return r.Audience }))
			}),
			registry.Bool("RequiresRepublish", func(driver T) bool { return on(driver.Spec.RequiresRepublish) }),
			registry.Text("Modes", func(driver T) string { return cell.List(driver.Spec.VolumeLifecycleModes) }),
			registry.Age[T](),
		},
	}
}

func validateDriver(root *check.Field, driver *storagev1.CSIDriver) {
	f, spec := root.At("spec"), &driver.Spec
	check.NilOrOneOf(f.At("fsGroupPolicy"), spec.FSGroupPolicy, storagev1.FileFSGroupPolicy, storagev1.NoneFSGroupPolicy, storagev1.ReadWriteOnceWithFSTypeFSGroupPolicy)
	check.NilOrBetween(f.At("nodeAllocatableUpdatePeriodSeconds"), spec.NodeAllocatableUpdatePeriodSeconds, 10, math.MaxInt)
	f.At("serviceAccountTokenInSecrets").InvalidIf(spec.ServiceAccountTokenInSecrets != nil && len(spec.TokenRequests) == 0,
		spec.ServiceAccountTokenInSecrets, "needs tokenRequests")
	for _, mode := range spec.VolumeLifecycleModes {
		check.OneOf(f.At("volumeLifecycleModes"), mode, storagev1.VolumeLifecyclePersistent, storagev1.VolumeLifecycleEphemeral)
	}
	var audiences check.Seen[string]
	for f, request := range check.Each(f.At("tokenRequests"), spec.TokenRequests) {
		audiences.Unique(f.At("audience"), request.Audience)
		check.NilOrBetween(f.At("expirationSeconds"), request.ExpirationSeconds, 600, 1<<32)
	}
}

// Nodes declares CSINode.
func Nodes() registry.Declaration {
	type T = *storagev1.CSINode
	return registry.Kind[T]{
		GroupVersion: storagev1.SchemeGroupVersion, Plural: "csinodes", ReturnDeleted: true, ResourceVersionRequired: true,
		SubresourceNeeds: map[string]registry.Needs{"status": registry.ServedFrom(35)},
		OlderJSON:        registry.OlderJSON{Before: 35, Edit: func(node map[string]any) { delete(node, "status") }},
		Gated: func() []gated.Field {
			return []gated.Field{gated.Fields[storagev1.CSINodeStatus](features.CSIVolumeHealth, "storageHealth")}
		},
		Validate: func(root *check.Field, node T) {
			var names check.Seen[string]
			for f, driver := range check.Each(root.At("spec.drivers"), node.Spec.Drivers) {
				f.At("name").DriverName(driver.Name)
				names.Unique(f.At("name"), driver.Name)
				f.At("nodeID").Require(driver.NodeID)
				f.At("nodeID").InvalidIf(len(driver.NodeID) > 256, driver.NodeID, "must be 256 characters or less")
				if driver.Allocatable != nil {
					check.NilOrNonNegative(f.At("allocatable.count"), driver.Allocatable.Count)
				}
				var keys check.Seen[string]
				for _, key := range driver.TopologyKeys {
					f.Require(key)
					f.Is(key, check.LabelKey)
					keys.Unique(f, key)
				}
			}
		},
		ValidateUpdate: func(root *check.Field, node, old T) {
			for _, before := range old.Spec.Drivers {
				for _, driver := range node.Spec.Drivers {
					if features.Enabled(features.MutableCSINodeAllocatableCount) {
						driver.Allocatable = before.Allocatable
					}
					if driver.Name == before.Name {
						root.At("spec.drivers").Immutable(driver, before)
					}
				}
			}
		},
		Spec: registry.At(func(node T) *storagev1.CSINodeSpec { return &node.Spec }),
		Status: &registry.Status[T]{
			At: registry.At(func(node T) *storagev1.CSINodeStatus { return &node.Status }), ResetMetadata: true,
			Validate: func(root *check.Field, node, _ T) {
				validateStorageHealth(root.At("status.storageHealth"), node.Status.StorageHealth)
			},
		},
		Columns: []registry.Column[T]{registry.Number("Drivers", func(node T) int { return len(node.Spec.Drivers) }), registry.Age[T]()},
	}
}

func validateStorageHealth(f *check.Field, reports []storagev1.StorageHealth) {
	var drivers check.Seen[string]
	for f, report := range check.Each(f, reports) {
		drivers.Unique(f, report.Name)
		f.At("name").DriverName(report.Name)
		f.At("healthConditions").MaxItems(len(report.HealthConditions), 16)
		for f, c := range check.Each(f.At("healthConditions"), report.HealthConditions) {
			check.OneOf(f.At("status"), c.Status, storagev1.StorageDegraded, storagev1.StorageUnreachable)
			volume.ValidateHealthText(f, c.Reason, c.Message)
			check.NilOrOneOf(f.At("accessMode"), c.AccessMode, corev1.ReadOnlyMany, corev1.ReadWriteMany, corev1.ReadWriteOnce, corev1.ReadWriteOncePod)
			check.NilOrOneOf(f.At("volumeMode"), c.VolumeMode, corev1.PersistentVolumeBlock, corev1.PersistentVolumeFilesystem)
		}
	}
}

// Attachments declares VolumeAttachment.
func Attachments() registry.Declaration {
	type T = *storagev1.VolumeAttachment
	attacher := registry.Text("Attacher", func(a T) string { return a.Spec.Attacher })
	attacher.Definition.Format = "name"
	return registry.Kind[T]{
		GroupVersion: storagev1.SchemeGroupVersion, Plural: "volumeattachments", ReturnDeleted: true, ResourceVersionRequired: true,
		Gated: func() []gated.Field {
			return []gated.Field{gated.Fields[storagev1.VolumeError](features.MutableCSINodeAllocatableCount, "errorCode")}
		},
		Default: func(a T) {
			if inline := a.Spec.Source.InlineVolumeSpec; inline != nil {
				volume.DefaultSpec(inline)
			}
		},
		Validate: func(root *check.Field, a T) {
			f, source := root.At("spec"), a.Spec.Source
			f.At("attacher").DriverName(a.Spec.Attacher)
			f.At("nodeName").Is(a.Spec.NodeName, check.DNSSubdomain)
			switch name, inline := source.PersistentVolumeName, source.InlineVolumeSpec; {
			case name != nil && inline != nil:
				f.At("source").Forbidden("must specify exactly one of inlineVolumeSpec and persistentVolumeName")
			case inline != nil:
				volume.ValidateInline(f.At("source.inlineVolumeSpec"), inline)
			case f.At("source").RequireIf(name == nil, "must specify exactly one of inlineVolumeSpec and persistentVolumeName"):
				f.At("source.persistentVolumeName").Require(*name)
				f.At("source.persistentVolumeName").Is(*name, check.DNSSubdomain)
			}
		},
		ValidateUpdate: func(root *check.Field, a, old T) { root.At("spec").Immutable(a.Spec, old.Spec) },
		Spec:           registry.At(func(a T) *storagev1.VolumeAttachmentSpec { return &a.Spec }),
		Status: &registry.Status[T]{
			At: registry.At(func(a T) *storagev1.VolumeAttachmentStatus { return &a.Status }), ResetMetadata: true,
			Validate: func(root *check.Field, a, _ T) {
				for name, failure := range map[string]*storagev1.VolumeError{"attachError": a.Status.AttachError, "detachError": a.Status.DetachError} {
					if failure != nil {
						check.NilOrNonNegative(root.At("status."+name+".errorCode"), failure.ErrorCode)
					}
				}
			},
		},
		Columns: []registry.Column[T]{
			attacher,
			registry.Text("PV", func(a T) string { return ptr.Deref(a.Spec.Source.PersistentVolumeName, "") }),
			registry.Text("Node", func(a T) string { return a.Spec.NodeName }),
			registry.Bool("Attached", func(a T) bool { return a.Status.Attached }),
			registry.Age[T](),
		},
	}
}
