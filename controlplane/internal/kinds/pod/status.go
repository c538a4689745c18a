package pod

import (
	"maps"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/cell"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/podspec"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/volume"
	"github.com/minicp-dev/minicp/internal/features"
)

func validateStatus(root *check.Field, pod, old *corev1.Pod) {
	if !maps.Equal(pod.Annotations, old.Annotations) {
		podspec.ValidateAnnotationUpdate(root.At("metadata.annotations"), pod.Annotations, old.Annotations)
		podspec.ValidateAnnotations(root.At("metadata.annotations"), pod.Annotations, &pod.Spec)
	}
	f, status := root.At("status"), &pod.Status
	check.NonNegative(f.At("observedGeneration"), status.ObservedGeneration)
	for i := range status.Conditions {
		if c := &status.Conditions[i]; c.ObservedGeneration < 0 || check.LabelKey(string(c.Type)) != nil {
			f.At("conditions").Index(i).At("Type").Is(string(c.Type), check.LabelKey)
			check.NonNegative(f.At("conditions").Index(i).At("observedGeneration"), c.ObservedGeneration)
		}
	}
	if status.NominatedNodeName != old.Status.NominatedNodeName && status.NominatedNodeName != "" {
		f.At("nominatedNodeName").Is(status.NominatedNodeName, check.DNSSubdomain)
		f.At("nominatedNodeName").ForbidIf(pod.Spec.NodeName != "" && features.Enabled(features.ClearingNominatedNodeNameAfterBinding),
			"may not be set on a pod that is bound")
	}
	if status.QOSClass != old.Status.QOSClass {
		f.At("qosClass").Immutable(status.QOSClass, old.Status.QOSClass)
	}
	validateAddresses(f, status)
	validateTransitions(f.At("containerStatuses"), status.ContainerStatuses, old.Status.ContainerStatuses, pod)
	validateTransitions(f.At("initContainerStatuses"), status.InitContainerStatuses, old.Status.InitContainerStatuses, pod)
	validateTransitions(f.At("ephemeralContainerStatuses"), status.EphemeralContainerStatuses, old.Status.EphemeralContainerStatuses, pod)
	validateDeviceHealth(f.At("containerStatuses"), status.ContainerStatuses, pod.Spec.Containers)
	validateDeviceHealth(f.At("initContainerStatuses"), status.InitContainerStatuses, pod.Spec.InitContainers)
	if claim := status.ExtendedResourceClaimStatus; claim != nil {
		validateExtendedClaim(f.At("extendedResourceClaimStatus"), claim, &pod.Spec)
	}
	var volumes check.Seen[string]
	for f, health := range check.Each(f.At("volumeHealth"), status.VolumeHealth) {
		volumes.Unique(f, health.Name)
		if f.At("name").Require(health.Name) && !slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == health.Name }) {
			f.At("name").NotFound(health.Name)
		}
		volume.ValidateHealth(f.At("healthConditions"), health.HealthConditions)
	}
	var claims check.Seen[string]
	for f, claim := range check.Each(f.At("resourceClaimStatuses"), status.ResourceClaimStatuses) {
		f.At("name").InvalidIf(!slices.ContainsFunc(pod.Spec.ResourceClaims, func(c corev1.PodResourceClaim) bool { return c.Name == claim.Name }),
			claim.Name, "must match the name of an entry in `spec.resourceClaims`")
		claims.Unique(f.At("name"), claim.Name)
		f.At("name").NilOr(claim.ResourceClaimName, check.DNSSubdomain)
	}
}

func validateExtendedClaim(f *check.Field, claim *corev1.PodExtendedResourceClaimStatus, spec *corev1.PodSpec) {
	f.At("requestMappings").RequireIf(len(claim.RequestMappings) == 0, "")
	f.At("resourceClaimName").RequireFormat(claim.ResourceClaimName, check.DNSSubdomain)
	containers := slices.Concat(spec.InitContainers, spec.Containers)
	var seen check.Seen[corev1.ContainerExtendedResourceRequest]
	for at, mapping := range check.Each(f.At("requestMappings"), claim.RequestMappings) {
		if i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == mapping.ContainerName }); i < 0 {
			at.At("containerName").Invalid(mapping.ContainerName, "must match the name of an entry in spec.initContainers.name or spec.containers.name")
		} else if _, requested := containers[i].Resources.Requests[corev1.ResourceName(mapping.ResourceName)]; !requested {
			at.At("resourceName").Invalid(mapping.ResourceName, "must match the name of one of the container's resource requests")
		}
		f.At("requestName").Is(mapping.RequestName, check.DNSLabel)
		if seen.Repeated(*mapping) {
			at.At("containerName").Duplicate(mapping.ContainerName)
			at.At("resourceName").Duplicate(mapping.ResourceName)
			at.At("requestName").Duplicate(mapping.RequestName)
		}
	}
}

// validateDeviceHealth checks that health is reported only for what a container asks for.
func validateDeviceHealth(f *check.Field, statuses []corev1.ContainerStatus, containers []corev1.Container) {
	for i := range statuses {
		for j, reported := range statuses[i].AllocatedResourcesStatus {
			asked := slices.ContainsFunc(containers, func(c corev1.Container) bool {
				_, requested := c.Resources.Requests[reported.Name]
				return c.Name == statuses[i].Name && (requested || slices.ContainsFunc(c.Resources.Claims, func(claim corev1.ResourceClaim) bool {
					return string(reported.Name) == path.Join("claim:"+claim.Name, claim.Request)
				}))
			})
			f.Index(i).At("allocatedResourcesStatus").Index(j).At("name").InvalidIf(!asked, reported.Name, "must name a request or claim of the container")
		}
	}
}

func validateAddresses(f *check.Field, status *corev1.PodStatus) {
	for f, address := range check.Each(f.At("podIPs"), status.PodIPs) {
		f.IP(address.IP)
	}
	for f, address := range check.Each(f.At("hostIPs"), status.HostIPs) {
		f.IP(address.IP)
	}
	if len(status.HostIPs) > 0 && status.HostIPs[0].IP != status.HostIP {
		f.At("hostIPs").Index(0).At("ip").Invalid(status.HostIPs[0].IP, "must be equal to `hostIP`")
	}
	if len(status.PodIPs) > 1 {
		f.At("podIPs").OnePerFamily(cell.Map(status.PodIPs, func(address corev1.PodIP) string { return address.IP }))
	}
	if len(status.HostIPs) > 1 {
		f.At("hostIPs").OnePerFamily(cell.Map(status.HostIPs, func(address corev1.HostIP) string { return address.IP }))
	}
}

// validateTransitions checks that a container which may not be restarted stays terminated.
func validateTransitions(f *check.Field, statuses, old []corev1.ContainerStatus, pod *corev1.Pod) {
	for i := range old {
		ended := old[i].State.Terminated
		if ended == nil {
			continue
		}
		for j := range statuses {
			if statuses[j].Name == old[i].Name && statuses[j].State.Terminated == nil && !restartable(pod, old[i].Name, ended.ExitCode) {
				f.Index(i).At("state").Forbidden("may not be transitioned to non-terminated state")
			}
		}
	}
}

func restartable(pod *corev1.Pod, name string, exitCode int32) bool {
	if slices.ContainsFunc(pod.Spec.EphemeralContainers, func(c corev1.EphemeralContainer) bool { return c.Name == name }) {
		return false
	}
	policy := pod.Spec.RestartPolicy
	for c := range podspec.Containers(&pod.Spec) {
		for _, rule := range c.RestartPolicyRules {
			if rule.Action == corev1.ContainerRestartRuleActionRestartAllContainers || c.Name == name && rule.ExitCodes != nil &&
				slices.Contains(rule.ExitCodes.Values, exitCode) == (rule.ExitCodes.Operator == corev1.ContainerRestartRuleOnExitCodesOpIn) {
				return true
			}
		}
		if c.Name == name && c.RestartPolicy != nil {
			policy = corev1.RestartPolicy(*c.RestartPolicy)
		}
	}
	return policy == corev1.RestartPolicyAlways || policy == corev1.RestartPolicyOnFailure && exitCode != 0
}
