package service

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/cell"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/internal/features"
)

// Services declares Service.
func Services() registry.Declaration {
	type T = *corev1.Service
	return registry.Kind[T]{
		GroupVersion: corev1.SchemeGroupVersion, Plural: "services", ShortNames: []string{"svc"}, Categories: []string{"all"}, Namespaced: true,
		Name:    validateName,
		Default: setDefaults, PrepareUpdate: func(_ registry.Request, svc, old T) { dropTypeDependentFields(svc, old) },
		Validate: validate, ValidateUpdate: validateUpdate, Warnings: warnings,
		Spec:   registry.At(func(svc T) *corev1.ServiceSpec { return &svc.Spec }),
		Status: &registry.Status[T]{At: registry.At(func(svc T) *corev1.ServiceStatus { return &svc.Status }), Validate: validateStatus},
		Fields: map[string]func(T) string{
			"spec.clusterIP": func(svc T) string { return svc.Spec.ClusterIP },
			"spec.type":      func(svc T) string { return string(svc.Spec.Type) },
		},
		Columns: []registry.Column[T]{
			registry.Text("Type", func(svc T) string { return string(svc.Spec.Type) }),
			registry.Text("Cluster-IP", func(svc T) string { return cmp.Or(svc.Spec.ClusterIP, cell.None) }),
			registry.Text("External-IP", externalAddresses),
			registry.Text("Port(s)", func(svc T) string {
				return cell.List(cell.Map(svc.Spec.Ports, func(port corev1.ServicePort) string {
					if port.NodePort > 0 {
						return fmt.Sprintf("%d:%d/%s", port.Port, port.NodePort, port.Protocol)
					}
					return fmt.Sprintf("%d/%s", port.Port, port.Protocol)
				}))
			}),
			registry.Age[T](),
			registry.Text("Selector", func(svc T) string { return labels.FormatLabels(svc.Spec.Selector) }).Wide(),
		},
		CreateOnUpdate: true, ReturnDeleted: true,
		Storages: func(host *registry.Host, store *registry.Store[T]) map[string]rest.Storage {
			return map[string]rest.Storage{"": newStorage(host, store)}
		},
	}
}

func validateName(name string, prefix bool) []string {
	if features.Enabled(features.RelaxedServiceNameValidation) {
		return apivalidation.NameIsDNSLabel(name, prefix)
	}
	return apivalidation.NameIsDNS1035Label(name, prefix)
}

func externalAddresses(svc *corev1.Service) string {
	switch svc.Spec.Type {
	case corev1.ServiceTypeExternalName:
		return svc.Spec.ExternalName
	case corev1.ServiceTypeLoadBalancer:
		addresses := cell.Map(svc.Status.LoadBalancer.Ingress, func(in corev1.LoadBalancerIngress) string { return cmp.Or(in.IP, in.Hostname) })
		slices.Sort(addresses)
		addresses = slices.DeleteFunc(slices.Compact(addresses), func(address string) bool { return address == "" })
		return cmp.Or(cell.Join(append(addresses, svc.Spec.ExternalIPs...)), "<pending>")
	}
	return cell.List(svc.Spec.ExternalIPs)
}

func warnings(svc *corev1.Service) (all []string) {
	spec := &svc.Spec
	warn := func(when bool, text string) {
		if when {
			all = append(all, text)
		}
	}
	_, hinted := svc.Annotations[corev1.DeprecatedAnnotationTopologyAwareHints]
	warn(hinted, "annotation "+corev1.DeprecatedAnnotationTopologyAwareHints+" is deprecated, please use "+corev1.AnnotationTopologyMode+" instead")
	warn(headless(svc) && spec.LoadBalancerIP != "", "spec.loadBalancerIP is ignored for headless services")
	warn(headless(svc) && len(spec.ExternalIPs) > 0, "spec.externalIPs is ignored for headless services")
	warn(headless(svc) && spec.SessionAffinity != corev1.ServiceAffinityNone, "spec.SessionAffinity is ignored for headless services")
	warn(!hasClusterIP(svc) && len(spec.ExternalIPs) > 0, `spec.externalIPs is ignored when spec.type is "ExternalName"`)
	warn(hasClusterIP(svc) && spec.ExternalName != "", `spec.externalName is ignored when spec.type is not "ExternalName"`)
	if features.Since(35) {
		warn(hasClusterIP(svc) && !headless(svc) && len(spec.ExternalIPs) > 0, "spec.externalIPs is deprecated and may no longer be implemented in some clusters")
		warn(ptr.Deref(spec.TrafficDistribution, "") == "PreferClose", `spec.trafficDistribution: "PreferClose" is deprecated; use "PreferSameZone"`)
	}
	at := check.Root().At("spec")
	all = append(all, at.At("loadBalancerIP").AddressWarnings(spec.LoadBalancerIP)...)
	for name, list := range map[string][]string{"externalIPs": spec.ExternalIPs, "loadBalancerSourceRanges": spec.LoadBalancerSourceRanges} {
		for f, text := range check.Each(at.At(name), list) {
			all = append(all, f.AddressWarnings(*text)...)
		}
	}
	return all
}

func hasClusterIP(svc *corev1.Service) bool { return svc.Spec.Type != corev1.ServiceTypeExternalName }

func headless(svc *corev1.Service) bool { return svc.Spec.ClusterIP == corev1.ClusterIPNone }

func isLoadBalancer(svc *corev1.Service) bool { return svc.Spec.Type == corev1.ServiceTypeLoadBalancer }

func hasHealthPort(svc *corev1.Service) bool {
	return isLoadBalancer(svc) && svc.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
}

// getsNodePorts tells whether ports that name no node port are given one.
func getsNodePorts(svc *corev1.Service) bool {
	return svc.Spec.Type == corev1.ServiceTypeNodePort || isLoadBalancer(svc) && ptr.Deref(svc.Spec.AllocateLoadBalancerNodePorts, true)
}
