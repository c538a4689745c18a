package network

import (
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
)

// Policies declares NetworkPolicy.
func Policies() registry.Declaration {
	type T = *networkingv1.NetworkPolicy
	return registry.Kind[T]{
		GroupVersion: networkingv1.SchemeGroupVersion, Plural: "networkpolicies", ShortNames: []string{"netpol"}, Namespaced: true,
		Default: func(policy T) {
			spec := &policy.Spec
			if len(spec.PolicyTypes) == 0 {
				spec.PolicyTypes = []networkingv1.PolicyType{networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress}[:1+min(len(spec.Egress), 1)]
			}
			for _, rule := range spec.Ingress {
				defaultPorts(rule.Ports)
			}
			for _, rule := range spec.Egress {
				defaultPorts(rule.Ports)
			}
		},
		Validate: func(root *check.Field, policy T) {
			f, spec := root.At("spec"), &policy.Spec
			f.At("podSelector").Selector(&spec.PodSelector)
			for f, rule := range check.Each(f.At("ingress"), spec.Ingress) {
				validateRule(f.At("ports"), rule.Ports, f.At("from"), rule.From)
			}
			for f, rule := range check.Each(f.At("egress"), spec.Egress) {
				validateRule(f.At("ports"), rule.Ports, f.At("to"), rule.To)
			}
			if len(spec.PolicyTypes) > 2 {
				f.At("policyTypes").Invalid(spec.PolicyTypes, "may not specify more than two policyTypes")
				return
			}
			for f, kind := range check.Each(f.At("policyTypes"), spec.PolicyTypes) {
				check.OneOf(f, *kind, networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress)
			}
		},
		Warnings: func(policy T) (warnings []string) {
			at := check.Root().At("spec")
			for f, rule := range check.Each(at.At("ingress"), policy.Spec.Ingress) {
				warnings = append(warnings, peerWarnings(f.At("from"), rule.From)...)
			}
			for f, rule := range check.Each(at.At("egress"), policy.Spec.Egress) {
				warnings = append(warnings, peerWarnings(f.At("to"), rule.To)...)
			}
			return warnings
		},
		NewGeneration: func(policy, old T) bool { return check.Differ(policy.Spec, old.Spec) },
		Columns: []registry.Column[T]{
			registry.Text("Pod-Selector", func(policy T) string { return metav1.FormatLabelSelector(&policy.Spec.PodSelector) }),
			registry.Age[T](),
		},
	}
}

func peerWarnings(f *check.Field, peers []networkingv1.NetworkPolicyPeer) (warnings []string) {
	for f, peer := range check.Each(f, peers) {
		if block := peer.IPBlock; block != nil {
			warnings = append(warnings, f.At("ipBlock.cidr").AddressWarnings(block.CIDR)...)
			for f, text := range check.Each(f.At("ipBlock.except"), block.Except) {
				warnings = append(warnings, f.AddressWarnings(*text)...)
			}
		}
	}
	return warnings
}

func defaultPorts(ports []networkingv1.NetworkPolicyPort) {
	for i := range ports {
		fill.Nil(&ports[i].Protocol, corev1.ProtocolTCP)
	}
}

func validateRule(portsAt *check.Field, ports []networkingv1.NetworkPolicyPort, peersAt *check.Field, peers []networkingv1.NetworkPolicyPeer) {
	for f, port := range check.Each(portsAt, ports) {
		check.NilOrOneOf(f.At("protocol"), port.Protocol, check.Protocols()...)
		if port.Port != nil {
			f.At("port").PortOrName(*port.Port)
		}
		if end := port.EndPort; end != nil {
			f.At("endPort").InvalidIf(port.Port == nil || port.Port.Type != intstr.Int || *end < port.Port.IntVal, *end, "needs a numeric `port` that is not above it")
			f.At("endPort").Port(*end)
		}
	}
	for f, peer := range check.Each(peersAt, peers) {
		f.At("podSelector").Selector(peer.PodSelector)
		f.At("namespaceSelector").Selector(peer.NamespaceSelector)
		selects, block := peer.PodSelector != nil || peer.NamespaceSelector != nil, peer.IPBlock
		f.RequireIf(!selects && block == nil, "must specify a peer")
		f.ForbidIf(selects && block != nil, "may not specify both ipBlock and another peer")
		if block == nil || !f.At("ipBlock.cidr").Require(block.CIDR) {
			continue
		}
		f.At("ipBlock.cidr").CIDR(block.CIDR)
		whole := check.LaxCIDR(block.CIDR)
		for f, text := range check.Each(f.At("ipBlock.except"), block.Except) {
			if whole.IsValid() {
				part := f.CIDR(*text)
				f.InvalidIf(part.IsValid() && (!whole.Contains(part.Addr()) || part.Bits() <= whole.Bits()), *text, "must be a strict subset of `cidr`")
			}
		}
	}
}
