package pod

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/podspec"
	"github.com/minicp-dev/minicp/internal/features"
)

// setDefaults adds to the defaults of a template those that only a pod gets.
func setDefaults(pod *corev1.Pod) {
	spec := &pod.Spec
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			c := &containers[i]
			fill.Missing(&c.Resources.Requests, c.Resources.Limits)
			if features.Enabled(features.H2CContainerProbe) {
				defaultHTTPProtocols(c)
			}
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
	if features.Enabled(features.PodLevelResources) && !defaultsResourcesLate() {
		defaultPodResources(pod)
	}
	podspec.Default(spec)
	alignPodIPs(&pod.Status)
}

func defaultHTTPProtocols(c *corev1.Container) {
	hooks := ptr.Deref(c.Lifecycle, corev1.Lifecycle{})
	var gets []*corev1.HTTPGetAction
	for _, probe := range []*corev1.Probe{c.LivenessProbe, c.ReadinessProbe, c.StartupProbe} {
		gets = append(gets, ptr.Deref(probe, corev1.Probe{}).HTTPGet)
	}
	for _, hook := range []*corev1.LifecycleHandler{hooks.PostStart, hooks.PreStop} {
		gets = append(gets, ptr.Deref(hook, corev1.LifecycleHandler{}).HTTPGet)
	}
	for _, get := range gets {
		if get != nil {
			fill.Nil(&get.Protocol, corev1.HTTPProtocolHTTP1)
		}
	}
}

// defaultsResourcesLate tells whether spec.resources is completed after admission, which may give
// the containers their resources. Otherwise that is done with the other defaults, and does less.
func defaultsResourcesLate() bool { return features.Enabled(features.PodLevelResourcesFixDefaulting) }

// defaultPodResources completes spec.resources from the containers, if it sets anything at all.
func defaultPodResources(pod *corev1.Pod) {
	own := pod.Spec.Resources
	if own == nil || len(own.Limits)+len(own.Requests) == 0 {
		return
	}
	// unset keeps the pod-level resources of a list that another list lacks.
	unset := func(from, in corev1.ResourceList) corev1.ResourceList {
		from = from.DeepCopy()
		maps.DeleteFunc(from, func(name corev1.ResourceName, _ resource.Quantity) bool {
			_, set := in[name]
			return set || !resourcehelper.IsSupportedPodLevelResource(name)
		})
		return from
	}
	limits := unset(resourcehelper.AggregateContainerLimits(pod, resourcehelper.PodResourcesOptions{}), own.Limits)
	for name, total := range unset(limits, own.Requests) {
		if check.HugePages(name) {
			fill.Key(&own.Limits, name, total)
		}
	}
	if len(own.Limits) == 0 && !defaultsResourcesLate() {
		return
	}
	for name, total := range unset(resourcehelper.AggregateContainerRequests(pod, resourcehelper.PodResourcesOptions{}), own.Requests) {
		if !check.HugePages(name) {
			fill.Key(&own.Requests, name, total)
		}
	}
	fill.Missing(&own.Requests, unset(own.Limits, nil))
	if !defaultsResourcesLate() {
		return
	}
	for name, total := range unset(limits, own.Limits) {
		if request := own.Requests[name]; request.Cmp(total) > 0 {
			total = request.DeepCopy()
		}
		if !slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool {
			_, limited := c.Resources.Limits[name]
			return !limited
		}) {
			fill.Key(&own.Limits, name, total)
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

// qosClass is computed from the pod's own resources if it has any, else by its containers'.
func qosClass(spec *corev1.PodSpec) corev1.PodQOSClass {
	some, all := false, true
	consider := func(resources *corev1.ResourceRequirements) {
		for _, name := range [...]corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			request, limit := resources.Requests[name], resources.Limits[name]
			some = some || request.Sign() > 0 || limit.Sign() > 0
			all = all && limit.Sign() > 0 && request.Cmp(limit) == 0
		}
	}
	if own := spec.Resources; own != nil && (len(own.Requests)+len(own.Limits) > 0 || !features.Enabled(features.PodLevelResourcesFixKubeletQOSClass)) {
		consider(own)
	} else {
		for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
			for i := range containers {
				consider(&containers[i].Resources)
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

// mergeLabelKeys writes the pod's own values for matchLabelKeys and mismatchLabelKeys into the selectors beside them.
func mergeLabelKeys(pod *corev1.Pod) {
	merge := func(selector *metav1.LabelSelector, keys []string, operator metav1.LabelSelectorOperator) {
		for _, key := range keys {
			if value, labelled := pod.Labels[key]; labelled && selector != nil {
				selector.MatchExpressions = append(selector.MatchExpressions,
					metav1.LabelSelectorRequirement{Key: key, Operator: operator, Values: []string{value}})
			}
		}
	}
	if features.Enabled(features.MatchLabelKeysInPodTopologySpreadSelectorMerge) {
		for _, constraint := range pod.Spec.TopologySpreadConstraints {
			merge(constraint.LabelSelector, constraint.MatchLabelKeys, metav1.LabelSelectorOpIn)
		}
	}
	if pod.Spec.Affinity == nil {
		return
	}
	for _, affinity := range []*corev1.PodAffinity{pod.Spec.Affinity.PodAffinity, (*corev1.PodAffinity)(pod.Spec.Affinity.PodAntiAffinity)} {
		if affinity == nil {
			continue
		}
		terms := slices.Clone(affinity.RequiredDuringSchedulingIgnoredDuringExecution)
		for _, weighted := range affinity.PreferredDuringSchedulingIgnoredDuringExecution {
			terms = append(terms, weighted.PodAffinityTerm)
		}
		for _, term := range terms {
			merge(term.LabelSelector, term.MatchLabelKeys, metav1.LabelSelectorOpIn)
			merge(term.LabelSelector, term.MismatchLabelKeys, metav1.LabelSelectorOpNotIn)
		}
	}
}
