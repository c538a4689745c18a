package podspec

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
)

func (c *checker) validateMounts(f *check.Field, container *corev1.Container) {
	var paths check.Seen[string]
	privileged := container.SecurityContext != nil && ptr.Deref(container.SecurityContext.Privileged, false)
	list := f.At("volumeMounts")
	for f, mount := range check.Each(list, container.VolumeMounts) {
		f.At("name").Require(mount.Name)
		if c.volumes[mount.Name] == nil {
			f.At("name").NotFound(mount.Name)
		}
		f.At("mountPath").Require(mount.MountPath)
		if paths.Repeated(mount.MountPath) {
			f.At("mountPath").Invalid(mount.MountPath, "must be unique")
		}
		for _, device := range container.VolumeDevices {
			f.At("name").InvalidIf(device.Name == mount.Name, mount.Name, "must not already exist in volumeDevices")
			f.At("mountPath").InvalidIf(device.DevicePath == mount.MountPath, mount.MountPath, "must not already exist as a path in volumeDevices")
		}
		if mount.SubPath != "" && mount.SubPathExpr != "" {
			f.At("subPathExpr").Invalid(mount.SubPathExpr, "subPathExpr and subPath are mutually exclusive")
		}
		var options check.Seen[string]
		for f, option := range check.Each(f.At("bindMountOptions"), mount.BindMountOptions) {
			check.OneOf(f, *option, "nodev", "noexec", "nosuid")
			options.Unique(f, *option)
		}
		if source := c.volumes[mount.Name]; source != nil && len(mount.BindMountOptions) > 0 {
			f.At("bindMountOptions").ForbidIf(source.Image != nil, "may not be set for an image volume")
		}
		// Kubernetes reports the rest without the mount's index.
		list.At("subPath").EmptyOr(mount.SubPath, check.DescendingPath)
		list.At("subPathExpr").EmptyOr(mount.SubPathExpr, check.DescendingPath)
		validateMountModes(list, mount, privileged)
	}
	validateDevices(f.At("volumeDevices"), container, c.volumes)
}

func validateMountModes(f *check.Field, mount *corev1.VolumeMount, privileged bool) {
	propagation := ptr.Deref(mount.MountPropagation, corev1.MountPropagationNone)
	check.OneOf(f.At("mountPropagation"), propagation,
		corev1.MountPropagationBidirectional, corev1.MountPropagationHostToContainer, corev1.MountPropagationNone)
	f.At("mountPropagation").ForbidIf(propagation == corev1.MountPropagationBidirectional && !privileged,
		"Bidirectional mount propagation is available only to privileged containers")
	recursive := ptr.Deref(mount.RecursiveReadOnly, corev1.RecursiveReadOnlyDisabled)
	if f := f.At("recursiveReadOnly"); recursive != corev1.RecursiveReadOnlyDisabled &&
		check.OneOf(f, recursive, corev1.RecursiveReadOnlyDisabled, corev1.RecursiveReadOnlyEnabled, corev1.RecursiveReadOnlyIfPossible) {
		f.ForbidIf(!mount.ReadOnly, "may only be specified when readOnly is true")
		f.ForbidIf(propagation != corev1.MountPropagationNone, "may not be combined with mount propagation")
	}
}

func validateDevices(f *check.Field, container *corev1.Container, volumes map[string]*corev1.VolumeSource) {
	var names, paths check.Seen[string]
	for f, device := range check.Each(f, container.VolumeDevices) {
		name, devicePath := f.At("name"), f.At("devicePath")
		name.Require(device.Name)
		name.InvalidIf(names.Repeated(device.Name), device.Name, "must be unique")
		switch source := volumes[device.Name]; {
		case source == nil:
			name.NotFound(device.Name)
		case source.PersistentVolumeClaim == nil && source.Ephemeral == nil:
			name.Invalid(device.Name, "can only use volume source type of PersistentVolumeClaim or Ephemeral for block mode")
		}
		devicePath.RequireFormat(device.DevicePath, check.NoBacksteps)
		devicePath.InvalidIf(paths.Repeated(device.DevicePath), device.DevicePath, "must be unique")
		for _, mount := range container.VolumeMounts {
			name.InvalidIf(mount.Name == device.Name, device.Name, "must not already exist in volumeMounts")
			devicePath.InvalidIf(mount.MountPath == device.DevicePath, device.DevicePath, "must not already exist as a path in volumeMounts")
		}
	}
}
