package service

import (
	"fmt"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/internal/features"
)

func validate(root *check.Field, svc *corev1.Service) {
	f, spec := root.At("spec"), &svc.Spec
	check.RequireOneOf(f.At("type"), spec.Type,
		corev1.ServiceTypeClusterIP, corev1.ServiceTypeExternalName, corev1.ServiceTypeLoadBalancer, corev1.ServiceTypeNodePort)
	if hasClusterIP(svc) {
		validateClusterIPs(f, svc)
		f.At("clusterIPs").Index(0).InvalidIf(headless(svc) && hasNodePorts(svc), spec.ClusterIP, "may not be set to 'None' for "+string(spec.Type)+" services")
	} else {
		const detail = "may not be set for ExternalName services"
		f.At("clusterIPs").ForbidIf(len(spec.ClusterIPs) > 0, detail)
		f.At("ipFamilies").ForbidIf(len(spec.IPFamilies) > 0, detail)
		f.At("ipFamilyPolicy").ForbidIf(spec.IPFamilyPolicy != nil, detail)
		f.At("externalName").RequireFormat(strings.TrimSuffix(spec.ExternalName, "."), check.DNSSubdomain)
	}
	validatePorts(f.At("ports"), svc)
	f.At("selector").Labels(spec.Selector)
	check.RequireOneOf(f.At("sessionAffinity"), spec.SessionAffinity, corev1.ServiceAffinityClientIP, corev1.ServiceAffinityNone)
	if config := spec.SessionAffinityConfig; config != nil && config.ClientIP != nil && spec.SessionAffinity == corev1.ServiceAffinityClientIP {
		check.NilOrBetween(f.At("sessionAffinityConfig.clientIP.timeoutSeconds"), config.ClientIP.TimeoutSeconds, 1, 86400)
	}
	for f, address := range check.Each(f.At("externalIPs"), spec.ExternalIPs) {
		f.EndpointIP(*address)
	}
	validateBalancing(root, svc)
	validateTraffic(root, svc)
}

func validatePorts(list *check.Field, svc *corev1.Service) {
	ports := svc.Spec.Ports
	list.RequireIf(len(ports) == 0 && hasClusterIP(svc) && !headless(svc), "")
	type number struct {
		protocol corev1.Protocol
		port     int32
	}
	var names check.Seen[string]
	var numbers, onNodes check.Seen[number]
	for f, port := range check.Each(list, ports) {
		if (len(ports) > 1 || port.Name != "") && f.At("name").Require(port.Name) {
			f.At("name").Is(port.Name, check.DNSLabel)
			names.Unique(f.At("name"), port.Name)
		}
		f.At("port").Port(port.Port)
		check.RequireOneOf(f.At("protocol"), port.Protocol, check.Protocols()...)
		f.At("targetPort").PortOrName(port.TargetPort)
		f.At("appProtocol").NilOr(port.AppProtocol, check.LabelKey)
		if numbers.Repeated(number{port.Protocol, port.Port}) {
			f.Duplicate(corev1.ServicePort{Protocol: port.Protocol, Port: port.Port})
		}
		if port.NodePort != 0 {
			f.At("nodePort").ForbidIf(svc.Spec.Type == corev1.ServiceTypeClusterIP, "may not be used when `type` is 'ClusterIP'")
			if onNodes.Repeated(number{port.Protocol, port.NodePort}) {
				f.At("nodePort").Duplicate(port.NodePort)
			}
		}
	}
}

func familyOf(address netip.Addr) corev1.IPFamily {
	if address.Is4() {
		return corev1.IPv4Protocol
	}
	return corev1.IPv6Protocol
}

func validateClusterIPs(f *check.Field, svc *corev1.Service) {
	spec, list := &svc.Spec, f.At("clusterIPs")
	if len(spec.ClusterIPs) > 0 {
		list.InvalidIf(spec.ClusterIP == "" || spec.ClusterIPs[0] != spec.ClusterIP, spec.ClusterIPs, "first value must match `clusterIP`")
		list.InvalidIf(len(spec.ClusterIPs) > 1 && spec.ClusterIPs[0] == corev1.ClusterIPNone, spec.ClusterIPs, "'None' must be the first and only value")
	}
	var families check.Seen[corev1.IPFamily]
	for f, family := range check.Each(f.At("ipFamilies"), spec.IPFamilies) {
		check.OneOf(f, *family, corev1.IPv4Protocol, corev1.IPv6Protocol)
		families.Unique(f, *family)
	}
	check.NilOrOneOf(f.At("ipFamilyPolicy"), spec.IPFamilyPolicy,
		corev1.IPFamilyPolicyPreferDualStack, corev1.IPFamilyPolicyRequireDualStack, corev1.IPFamilyPolicySingleStack)
	valid := true
	for i, text := range spec.ClusterIPs {
		valid = (i == 0 && text == corev1.ClusterIPNone || list.Index(i).IP(text).IsValid()) && valid
	}
	if !valid {
		return
	}
	list.OnePerFamily(spec.ClusterIPs)
	for i, text := range spec.ClusterIPs {
		if address, err := netip.ParseAddr(text); err == nil && i < len(spec.IPFamilies) {
			family := spec.IPFamilies[i]
			list.Index(i).InvalidIf((family == corev1.IPv4Protocol || family == corev1.IPv6Protocol) && familyOf(address) != family, text,
				fmt.Sprintf("expected an %s value as indicated by `ipFamilies[%d]`", family, i))
		}
	}
}

func validateBalancing(root *check.Field, svc *corev1.Service) {
	const detail = "may only be used when `type` is 'LoadBalancer'"
	f, spec := root.At("spec"), &svc.Spec
	f.At("allocateLoadBalancerNodePorts").ForbidIf(spec.AllocateLoadBalancerNodePorts != nil && !isLoadBalancer(svc), detail)
	if isLoadBalancer(svc) {
		f.At("loadBalancerClass").NilOr(spec.LoadBalancerClass, check.LabelKey)
	} else {
		f.At("loadBalancerClass").ForbidIf(spec.LoadBalancerClass != nil, detail)
	}
	if ranges := f.At("LoadBalancerSourceRanges"); len(spec.LoadBalancerSourceRanges) > 0 {
		ranges.ForbidIf(!isLoadBalancer(svc), detail)
		for f, text := range check.Each(ranges, spec.LoadBalancerSourceRanges) {
			f.CIDR(strings.TrimSpace(*text))
		}
	} else if texts, annotated := svc.Annotations[corev1.AnnotationLoadBalancerSourceRangesKey]; annotated {
		f := root.At("metadata.annotations").Key(corev1.AnnotationLoadBalancerSourceRangesKey)
		f.ForbidIf(!isLoadBalancer(svc), detail)
		if strings.TrimSpace(texts) != "" {
			for text := range strings.SplitSeq(texts, ",") {
				f.CIDR(strings.TrimSpace(text))
			}
		}
	}
}

func validateTraffic(root *check.Field, svc *corev1.Service) {
	f, spec := root.At("spec"), &svc.Spec
	if policy := f.At("externalTrafficPolicy"); external(svc) {
		check.RequireOneOf(policy, spec.ExternalTrafficPolicy, corev1.ServiceExternalTrafficPolicyCluster, corev1.ServiceExternalTrafficPolicyLocal)
	} else {
		policy.InvalidIf(spec.ExternalTrafficPolicy != "", spec.ExternalTrafficPolicy, "may only be set for externally-accessible services")
	}
	f.At("healthCheckNodePort").InvalidIf(spec.HealthCheckNodePort != 0 && !hasHealthPort(svc), spec.HealthCheckNodePort,
		"may only be set when `type` is 'LoadBalancer' and `externalTrafficPolicy` is 'Local'")
	if hasHealthPort(svc) {
		f.At("healthCheckNodePort").Port(spec.HealthCheckNodePort)
	}
	check.NilOrOneOf(f.At("internalTrafficPolicy"), spec.InternalTrafficPolicy,
		corev1.ServiceInternalTrafficPolicyCluster, corev1.ServiceInternalTrafficPolicyLocal)
	distributions := []string{"PreferClose"}
	if features.Enabled(features.PreferSameTrafficDistribution) {
		distributions = append(distributions, corev1.ServiceTrafficDistributionPreferSameZone, corev1.ServiceTrafficDistributionPreferSameNode)
	}
	check.NilOrOneOf(f.At("trafficDistribution"), spec.TrafficDistribution, distributions...)
	mode, moded := svc.Annotations[corev1.AnnotationTopologyMode]
	hints, hinted := svc.Annotations[corev1.DeprecatedAnnotationTopologyAwareHints]
	root.At("metadata.annotations").Key(corev1.AnnotationTopologyMode).InvalidIf(moded && hinted && mode != hints, mode,
		"must match annotations["+corev1.DeprecatedAnnotationTopologyAwareHints+"] when both are specified")
}

func validateUpdate(root *check.Field, svc, old *corev1.Service) {
	const detail = "may not change once set"
	f, spec, before := root.At("spec"), &svc.Spec, &old.Spec
	if hasClusterIP(svc) && hasClusterIP(old) {
		if len(spec.ClusterIPs) > 0 && len(before.ClusterIPs) > 0 {
			f.At("clusterIPs").Index(0).InvalidIf(spec.ClusterIPs[0] != before.ClusterIPs[0], spec.ClusterIPs, detail)
		}
		if len(spec.IPFamilies) > 0 && len(before.IPFamilies) > 0 && !headless(svc) && !headless(old) {
			f.At("ipFamilies").Index(0).InvalidIf(spec.IPFamilies[0] != before.IPFamilies[0], spec.IPFamilies, detail)
		}
	}
	f.At("loadBalancerClass").InvalidIf(isLoadBalancer(svc) && isLoadBalancer(old) && !ptr.Equal(spec.LoadBalancerClass, before.LoadBalancerClass),
		spec.LoadBalancerClass, detail)
	f.At("healthCheckNodePort").ForbidIf(hasHealthPort(svc) && hasHealthPort(old) && spec.HealthCheckNodePort != before.HealthCheckNodePort,
		apivalidation.FieldImmutableErrorMsg)
}

func validateStatus(root *check.Field, svc, _ *corev1.Service) {
	list := root.At("status.loadBalancer.ingress")
	if len(svc.Status.LoadBalancer.Ingress) > 0 && !isLoadBalancer(svc) {
		list.Forbidden("may only be used when `spec.type` is 'LoadBalancer'")
		return
	}
	for f, in := range check.Each(list, svc.Status.LoadBalancer.Ingress) {
		if in.IP != "" {
			f.At("ip").IP(in.IP)
			check.NilOrOneOf(f.At("ipMode"), in.IPMode, corev1.LoadBalancerIPModeProxy, corev1.LoadBalancerIPModeVIP)
		}
		f.At("ipMode").ForbidIf(in.IP == "" && in.IPMode != nil, "may not be specified when `ip` is not set")
		f.At("hostname").EmptyOr(in.Hostname, check.DNSSubdomain)
		f.At("hostname").NotIP(in.Hostname)
	}
}
