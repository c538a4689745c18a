package podspec

import (
	"math"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
)

// checker holds what the checks of one pod spec have in common.
type checker struct {
	spec *corev1.PodSpec
	// podName is empty for a template.
	podName string
	isPod   bool
	// volumes are the valid ones. A mount of any other is reported too.
	volumes    map[string]*corev1.VolumeSource
	containers check.Seen[string]
}

// ValidatePod checks a pod's spec and annotations.
func ValidatePod(root *check.Field, pod *corev1.Pod) {
	ValidateAnnotations(root.At("metadata.annotations"), pod.Annotations, &pod.Spec)
	c := checker{spec: &pod.Spec, podName: pod.Name, isPod: true}
	c.validate(root.At("spec"))
	validateProfileAnnotations(root.At("spec"), pod.Annotations, &pod.Spec)
}

// ValidateTemplate checks the template at f.
func ValidateTemplate(f *check.Field, template *corev1.PodTemplateSpec) {
	f.At("labels").Labels(template.Labels)
	f.At("annotations").Annotations(template.Annotations)
	ValidateAnnotations(f.At("annotations"), template.Annotations, &template.Spec)
	c := checker{spec: &template.Spec}
	c.validate(f.At("spec"))
	validateProfileAnnotations(f.At("spec"), template.Annotations, &template.Spec)
	f.At("spec.ephemeralContainers").ForbidIf(len(template.Spec.EphemeralContainers) > 0, "ephemeral containers not allowed in pod template")
}

func (c *checker) validate(f *check.Field) {
	spec := c.spec
	c.validateVolumes(f.At("volumes"))
	validateClaims(f.At("resourceClaims"), spec.ResourceClaims)
	c.validateContainers(f)
	c.validatePodResources(f)
	check.RequireOneOf(f.At("restartPolicy"), spec.RestartPolicy, corev1.RestartPolicyAlways, corev1.RestartPolicyOnFailure, corev1.RestartPolicyNever)
	check.NilOrBetween(f.At("activeDeadlineSeconds"), spec.ActiveDeadlineSeconds, 1, math.MaxInt32)
	f.At("serviceAccountName").EmptyOr(spec.ServiceAccountName, check.DNSSubdomain)
	f.At("runtimeClassName").NilOr(spec.RuntimeClassName, check.DNSSubdomain)
	for f, gate := range check.Each(f.At("readinessGates"), spec.ReadinessGates) {
		f.At("conditionType").Is(string(gate.ConditionType), check.LabelKey)
	}
	validateScheduling(f, spec)
	c.validateNetwork(f)
	validatePodSecurity(f, spec)
	validateOS(f, spec)
}

func validateClaims(f *check.Field, claims []corev1.PodResourceClaim) {
	var names check.Seen[string]
	for f, claim := range check.Each(f, claims) {
		if f.At("name").RequireFormat(claim.Name, check.DNSLabel) {
			names.Unique(f.At("name"), claim.Name)
		}
		f.InvalidIf((claim.ResourceClaimName == nil) == (claim.ResourceClaimTemplateName == nil), claim,
			"must specify exactly one of `resourceClaimName` and `resourceClaimTemplateName`")
		f.At("resourceClaimName").NilOr(claim.ResourceClaimName, check.DNSSubdomain)
		f.At("resourceClaimTemplateName").NilOr(claim.ResourceClaimTemplateName, check.DNSSubdomain)
	}
}

func (c *checker) validateNetwork(f *check.Field) {
	spec := c.spec
	check.RequireOneOf(f.At("dnsPolicy"), spec.DNSPolicy, corev1.DNSClusterFirstWithHostNet, corev1.DNSClusterFirst, corev1.DNSDefault, corev1.DNSNone)
	validateDNSConfig(f.At("dnsConfig"), spec.DNSConfig, spec.DNSPolicy == corev1.DNSNone)
	f.At("hostname").EmptyOr(spec.Hostname, check.DNSLabel)
	f.At("subdomain").EmptyOr(spec.Subdomain, check.DNSLabel)
	if name := spec.HostnameOverride; name != nil {
		f := f.At("hostnameOverride")
		f.ForbidIf(ptr.Deref(spec.SetHostnameAsFQDN, false), "may not be combined with setHostnameAsFQDN")
		f.ForbidIf(spec.HostNetwork, "may not be combined with hostNetwork")
		f.MaxLength(len(*name), 64)
		f.Is(*name, check.DNSSubdomain)
	}
	for f, alias := range check.Each(f.At("hostAliases"), spec.HostAliases) {
		f.At("ip").IP(alias.IP)
		for f, name := range check.Each(f.At("hostnames"), alias.Hostnames) {
			f.Is(*name, check.DNSSubdomain)
		}
	}
	if !spec.HostNetwork {
		return
	}
	for f, container := range check.Each(f.At("containers"), spec.Containers) {
		for f, port := range check.Each(f.At("ports"), container.Ports) {
			f.At("hostPort").InvalidIf(port.HostPort != port.ContainerPort && (c.isPod || port.HostPort != 0), port.HostPort,
				"must match `containerPort` when `hostNetwork` is true")
		}
	}
}

func validateDNSConfig(f *check.Field, config *corev1.PodDNSConfig, required bool) {
	if config == nil {
		f.RequireIf(required, "must provide `dnsConfig` when `dnsPolicy` is None")
		return
	}
	if !f.At("nameservers").RequireIf(required && len(config.Nameservers) == 0, "must provide at least one DNS nameserver when `dnsPolicy` is None") {
		return
	}
	f.At("nameservers").InvalidIf(len(config.Nameservers) > 3, config.Nameservers, "must not have more than 3 nameservers")
	for f, server := range check.Each(f.At("nameservers"), config.Nameservers) {
		f.IP(*server)
	}
	f.At("searches").InvalidIf(len(config.Searches) > 32 || len(strings.Join(config.Searches, " ")) > 2048, config.Searches,
		"must not have more than 32 search paths, or 2048 characters with the spaces between them")
	for f, search := range check.Each(f.At("searches"), config.Searches) {
		if *search != "." {
			f.Is(strings.TrimSuffix(*search, "."), validation.IsDNS1123SubdomainWithUnderscore)
		}
	}
	for f, option := range check.Each(f.At("options"), config.Options) {
		f.RequireIf(option.Name == "", "must not be empty")
	}
}
