package pod

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/podspec"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/podresources"
)

// prepareOnly returns the Prepare of a subresource that may change just the fields that take copies.
func prepareOnly(take func(to, from *corev1.PodSpec)) func(registry.Request, *corev1.Pod, *corev1.Pod) {
	return func(_ registry.Request, pod, old *corev1.Pod) {
		spec := old.Spec.DeepCopy()
		take(spec, &pod.Spec)
		pod.Spec, pod.Status = *spec, old.Status
		metav1.ResetObjectMetaForStatus(pod, old)
		if check.Differ(spec, &old.Spec) {
			pod.Generation++
		}
	}
}

func validateSpecChange(root *check.Field, pod, old *corev1.Pod) {
	root.Ratchet(func(root *check.Field) { podspec.ValidatePod(root, pod) }, func(root *check.Field) { podspec.ValidatePod(root, old) })
}

func forbidMirrorPod(root *check.Field, pod *corev1.Pod, detail string) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	root.At("").ForbidIf(mirror, detail)
	return mirror
}

func ephemeralRules() registry.UpdateRules[*corev1.Pod] {
	return registry.UpdateRules[*corev1.Pod]{
		Prepare: prepareOnly(func(to, from *corev1.PodSpec) { to.EphemeralContainers = from.EphemeralContainers }),
		Validate: func(root *check.Field, pod, old *corev1.Pod) {
			if forbidMirrorPod(root, pod, "static pods do not support ephemeral containers") {
				return
			}
			validateSpecChange(root, pod, old)
			f, containers := root.At("spec.ephemeralContainers"), pod.Spec.EphemeralContainers
			for _, before := range old.Spec.EphemeralContainers {
				i := slices.IndexFunc(containers, func(c corev1.EphemeralContainer) bool { return c.Name == before.Name })
				f.ForbidIf(i < 0, fmt.Sprintf("existing ephemeral containers %q may not be removed", before.Name))
				f.ForbidIf(i >= 0 && check.Differ(containers[i], before), fmt.Sprintf("existing ephemeral containers %q may not be changed", before.Name))
			}
		},
		ResetFields: []string{"status"},
	}
}

func resizeRules() registry.UpdateRules[*corev1.Pod] {
	takeSizes := func(to *[]corev1.Container, from []corev1.Container) {
		if !sameNames(*to, from) {
			*to = from // validation rejects this
			return
		}
		for i := range from {
			(*to)[i].Resources, (*to)[i].ResizePolicy = from[i].Resources, from[i].ResizePolicy
		}
	}
	return registry.UpdateRules[*corev1.Pod]{
		Prepare: prepareOnly(func(to, from *corev1.PodSpec) {
			takeSizes(&to.Containers, from.Containers)
			takeSizes(&to.InitContainers, from.InitContainers)
			to.Resources = from.Resources
			if features.Enabled(features.InPlacePodVerticalScalingMemoryBackedVolumes) {
				to.Volumes = from.Volumes
			}
			if defaultsResourcesLate() {
				defaultPodResources(&corev1.Pod{Spec: *to})
			}
		}),
		Validate:    validateResize,
		ResetFields: []string{"status"},
	}
}

func sameNames(a, b []corev1.Container) bool {
	return slices.EqualFunc(a, b, func(a, b corev1.Container) bool { return a.Name == b.Name })
}

func validateVolumeResize(f *check.Field, volumes, before []corev1.Volume) {
	if len(volumes) != len(before) {
		f.Forbidden("volumes may not be added or removed on resize")
		return
	}
	limited := func(dir *corev1.EmptyDirVolumeSource) bool { return dir.SizeLimit != nil && !dir.SizeLimit.IsZero() }
	for i, volume := range volumes {
		at, old, resized := f.Index(i), before[i], before[i].DeepCopy()
		if resized.EmptyDir != nil && volume.EmptyDir != nil {
			resized.EmptyDir.SizeLimit = volume.EmptyDir.SizeLimit
		}
		switch {
		case !check.Differ(volume, old):
		case volume.Name != old.Name:
			at.At("name").Forbidden("volumes may not be renamed or reordered on resize")
		case check.Differ(&volume, resized):
			at.Forbidden("only sizeLimit of memory-backed emptyDir volumes is mutable on resize")
		case !limited(volume.EmptyDir) || !limited(old.EmptyDir):
			at.At("emptyDir.sizeLimit").Forbidden("adding or removing sizeLimit on an existing volume is not allowed")
		case volume.EmptyDir.Medium != corev1.StorageMediumMemory:
			at.At("emptyDir.sizeLimit").Forbidden("sizeLimit is only mutable for memory-backed emptyDir volumes")
		}
	}
}

func validateResize(root *check.Field, pod, old *corev1.Pod) {
	if forbidMirrorPod(root, pod, "static pods cannot be resized") {
		return
	}
	validateSpecChange(root, pod, old)
	if (pod.Spec.Resources != nil || old.Spec.Resources != nil) && !features.Enabled(features.InPlacePodLevelResourcesVerticalScaling) {
		detail := "resize of pods with pod-level resources is forbidden when InPlacePodLevelResourcesVerticalScalingEnabled feature gate is disabled"
		if !features.Since(35) {
			detail = "pods with pod-level resources cannot be resized"
		}
		root.At("").Forbidden(detail)
		return
	}
	f := root.At("spec")
	root.At("").ForbidIf(old.Spec.OS != nil && old.Spec.OS.Name == corev1.Windows, "windows pods cannot be resized")
	f.InvalidIf(qosClass(&pod.Spec) != old.Status.QOSClass, old.Status.QOSClass, "Pod QOS Class may not change as a result of resizing")
	if i := slices.IndexFunc(old.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.State.Running != nil }); i >= 0 {
		// A kubelet that can resize reports the resources of running containers.
		f.ForbidIf(old.Status.ContainerStatuses[i].Resources == nil, "Pod running on node without support for resize")
	}
	resized := func(at *check.Field, resources, before corev1.ResourceRequirements) {
		at.At("resources.requests").ForbidIf(lacksAny(resources.Requests, before.Requests), "resource requests cannot be removed")
		at.At("resources.limits").ForbidIf(lacksAny(resources.Limits, before.Limits), "resource limits cannot be removed")
		f.ForbidIf(check.Differ(nonResizable(resources), nonResizable(before)), "only cpu and memory resources are mutable")
	}
	containers := func(list *check.Field, now, before []corev1.Container) {
		if !sameNames(now, before) {
			list.Forbidden("containers may not be added, removed, renamed or reordered on resize")
			return
		}
		for i := range now {
			resized(list.Index(i), now[i].Resources, before[i].Resources)
			f.ForbidIf(!slices.Equal(now[i].ResizePolicy, before[i].ResizePolicy), "only cpu and memory resources are mutable")
		}
	}
	validateVolumeResize(f.At("volumes"), pod.Spec.Volumes, old.Spec.Volumes)
	containers(f.At("containers"), pod.Spec.Containers, old.Spec.Containers)
	containers(f.At("initContainers"), pod.Spec.InitContainers, old.Spec.InitContainers)
	if !features.Enabled(features.InPlacePodVerticalScalingInitContainers) && sameNames(pod.Spec.InitContainers, old.Spec.InitContainers) {
		for i, before := range old.Spec.InitContainers {
			f.ForbidIf(!podresources.IsSidecar(&before) && check.Differ(pod.Spec.InitContainers[i].Resources, before.Resources),
				"resources for non-sidecar init containers are immutable")
		}
	}
	resized(f, ptr.Deref(pod.Spec.Resources, corev1.ResourceRequirements{}), ptr.Deref(old.Spec.Resources, corev1.ResourceRequirements{}))
}

func lacksAny(list, of corev1.ResourceList) bool {
	for name := range of {
		if _, present := list[name]; !present {
			return true
		}
	}
	return false
}

// nonResizable is what a resize must leave alone.
func nonResizable(resources corev1.ResourceRequirements) *corev1.ResourceRequirements {
	fixed := resources.DeepCopy()
	for _, list := range []corev1.ResourceList{fixed.Limits, fixed.Requests} {
		delete(list, corev1.ResourceCPU)
		delete(list, corev1.ResourceMemory)
	}
	return fixed
}
