package pod

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/podspec"
)

// setDefaults adds to the defaults of a template those that only a pod gets.
func setDefaults(pod *corev1.Pod) {
	spec := &pod.Spec
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			c := &containers[i]
			requestLimits(&c.Resources)
			if spec.HostNetwork {
				for j := range c.Ports {
					fill.Zero(&c.Ports[j].HostPort, c.Ports[j].ContainerPort)
				}
			}
		}
	}
	fill.Nil(&spec.EnableServiceLinks, corev1.DefaultEnableServiceLinks)
	if grace := spec.TerminationGracePeriodSeconds; grace != nil && *grace < 0 {
		spec.TerminationGracePeriodSeconds = new(int64(1))
	}
	podspec.Default(spec)
	alignPodIPs(&pod.Status)
}

// requestLimits requests the limit of each resource that has a limit alone.
func requestLimits(resources *corev1.ResourceRequirements) {
	for name, limit := range resources.Limits {
		if _, requested := resources.Requests[name]; !requested {
			fill.Key(&resources.Requests, name, limit.DeepCopy())
		}
	}
}

// alignPodIPs makes podIP the first of podIPs. The older field wins.
func alignPodIPs(status *corev1.PodStatus) {
	switch {
	case status.PodIP != "" && (len(status.PodIPs) == 0 || status.PodIPs[0].IP != status.PodIP):
		status.PodIPs = []corev1.PodIP{{IP: status.PodIP}}
	case len(status.PodIPs) > 0:
		status.PodIP = status.PodIPs[0].IP
	}
}

// qosClass is judged by the pod's own resources if it has any, else by its containers'.
func qosClass(spec *corev1.PodSpec) corev1.PodQOSClass {
	some, all := false, true
	judge := func(resources *corev1.ResourceRequirements) {
		for _, name := range [...]corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			request, limit := resources.Requests[name], resources.Limits[name]
			some = some || request.Sign() > 0 || limit.Sign() > 0
			all = all && limit.Sign() > 0 && request.Cmp(limit) == 0
		}
	}
	if own := spec.Resources; own != nil && len(own.Requests)+len(own.Limits) > 0 {
		judge(own)
	} else {
		for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
			for i := range containers {
				judge(&containers[i].Resources)
			}
		}
	}
	switch {
	case !some:
		return corev1.PodQOSBestEffort
	case all:
		return corev1.PodQOSGuaranteed
	}
	return corev1.PodQOSBurstable
}
