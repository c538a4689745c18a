// Package network declares the kinds that route and filter traffic.
package network

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/gated"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/cell"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/internal/features"
)

// Endpoints declares the kind of that name.
func Endpoints() registry.Declaration {
	type T = *corev1.Endpoints
	return registry.Kind[T]{
		GroupVersion: corev1.SchemeGroupVersion, Plural: "endpoints", ShortNames: []string{"ep"}, Namespaced: true, CreateOnUpdate: true,
		Default: func(e T) {
			for _, subset := range e.Subsets {
				for i := range subset.Ports {
					fill.Zero(&subset.Ports[i].Protocol, corev1.ProtocolTCP)
				}
			}
		},
		Validate: func(root *check.Field, e T) {
			for f, subset := range check.Each(root.At("subsets"), e.Subsets) {
				f.RequireIf(len(subset.Addresses)+len(subset.NotReadyAddresses) == 0, "must specify `addresses` or `notReadyAddresses`")
				validateAddresses(f.At("addresses"), subset.Addresses)
				validateAddresses(f.At("notReadyAddresses"), subset.NotReadyAddresses)
				for f, port := range check.Each(f.At("ports"), subset.Ports) {
					f.At("name").RequireIf(port.Name == "" && len(subset.Ports) > 1, "")
					f.At("name").EmptyOr(port.Name, check.DNSLabel)
					f.At("port").Port(port.Port)
					check.RequireOneOf(f.At("protocol"), port.Protocol, check.Protocols()...)
					f.At("appProtocol").NilOr(port.AppProtocol, check.LabelKey)
				}
			}
		},
		Warnings: func(e T) (warnings []string) {
			for f, subset := range check.Each(check.Root().At("subsets"), e.Subsets) {
				for f, address := range check.Each(f.At("addresses"), subset.Addresses) {
					warnings = append(warnings, f.At("ip").AddressWarnings(address.IP)...)
				}
				for f, address := range check.Each(f.At("notReadyAddresses"), subset.NotReadyAddresses) {
					warnings = append(warnings, f.At("ip").AddressWarnings(address.IP)...)
				}
			}
			return warnings
		},
		Columns: []registry.Column[T]{registry.Text("Endpoints", targets), registry.Age[T]()},
	}
}

func validateAddresses(f *check.Field, addresses []corev1.EndpointAddress) {
	for f, address := range check.Each(f, addresses) {
		f.At("ip").EndpointIP(address.IP)
		f.At("hostname").EmptyOr(address.Hostname, check.DNSLabel)
		f.At("nodeName").NilOr(address.NodeName, check.DNSSubdomain)
	}
}

func targets(e *corev1.Endpoints) string {
	if len(e.Subsets) == 0 {
		return cell.None
	}
	var all []string
	for _, subset := range e.Subsets {
		ips := cell.Map(subset.Addresses, func(address corev1.EndpointAddress) string { return address.IP })
		if len(subset.Ports) == 0 {
			all = append(all, ips...)
		}
		for _, port := range subset.Ports {
			all = append(all, cell.Map(ips, func(ip string) string { return net.JoinHostPort(ip, strconv.Itoa(int(port.Port))) })...)
		}
	}
	return cell.First(all)
}

// EndpointSlices declares EndpointSlice.
func EndpointSlices() registry.Declaration {
	type T = *discoveryv1.EndpointSlice
	return registry.Kind[T]{
		GroupVersion: discoveryv1.SchemeGroupVersion, Plural: "endpointslices", Namespaced: true,
		Default: func(slice T) {
			for i := range slice.Ports {
				fill.Nil(&slice.Ports[i].Name, "")
				fill.Nil(&slice.Ports[i].Protocol, corev1.ProtocolTCP)
			}
		},
		Prune: func(slice T) {
			for i := range slice.Endpoints {
				slice.Endpoints[i].DeprecatedTopology = nil
			}
		},
		PruneLast: true, Validate: validateSlice,
		Gated: func() []gated.Field {
			return []gated.Field{gated.Fields[discoveryv1.EndpointHints](features.PreferSameTrafficDistribution, "forNodes")}
		},
		Warnings: func(slice T) (warnings []string) {
			if slice.AddressType == discoveryv1.AddressTypeFQDN {
				return []string{"spec.addressType: FQDN endpoints are deprecated"}
			}
			for f, endpoint := range check.Each(check.Root().At("endpoints"), slice.Endpoints) {
				for f, text := range check.Each(f.At("addresses"), endpoint.Addresses) {
					warnings = append(warnings, f.AddressWarnings(*text)...)
				}
			}
			return warnings
		},
		ValidateUpdate: func(root *check.Field, slice, old T) {
			root.At("addressType").Immutable(slice.AddressType, old.AddressType)
		},
		NewGeneration: func(slice, old T) bool {
			return !maps.Equal(slice.Labels, old.Labels) || check.Differ(slice.Ports, old.Ports) || check.Differ(slice.Endpoints, old.Endpoints)
		},
		Columns: []registry.Column[T]{
			registry.Text("AddressType", func(slice T) string { return string(slice.AddressType) }),
			registry.Text("Ports", func(slice T) string {
				return cmp.Or(cell.First(cell.Map(slice.Ports, func(port discoveryv1.EndpointPort) string {
					return cell.Optional(port.Port, cell.Optional(port.Name, "*"))
				})), cell.Unset)
			}),
			registry.Text("Endpoints", func(slice T) string {
				var all []string
				for _, endpoint := range slice.Endpoints {
					all = append(all, endpoint.Addresses...)
				}
				return cmp.Or(cell.First(all), cell.Unset)
			}),
			registry.Age[T](),
		},
	}
}

func validateSlice(root *check.Field, slice *discoveryv1.EndpointSlice) {
	check.RequireOneOf(root.At("addressType"), slice.AddressType, discoveryv1.AddressTypeFQDN, discoveryv1.AddressTypeIPv4, discoveryv1.AddressTypeIPv6)
	root.At("endpoints").MaxItems(len(slice.Endpoints), 1000)
	for f, endpoint := range check.Each(root.At("endpoints"), slice.Endpoints) {
		f.At("addresses").RequireIf(len(endpoint.Addresses) == 0, "must contain at least 1 address")
		f.At("addresses").MaxItems(len(endpoint.Addresses), 100)
		list := f.At("addresses")
		for f, text := range check.Each(list, endpoint.Addresses) {
			switch slice.AddressType {
			case discoveryv1.AddressTypeFQDN:
				f.Add(validation.IsFullyQualifiedDomainName(f.Path(), *text)...)
			case discoveryv1.AddressTypeIPv4, discoveryv1.AddressTypeIPv6:
				if address := f.EndpointIP(*text); address.IsValid() && address.Is4() != (slice.AddressType == discoveryv1.AddressTypeIPv4) {
					list.Invalid(*text, "must be an "+string(slice.AddressType)+" address")
				} else if address.Is6() && address.String() != *text {
					f.Invalid(*text, fmt.Sprintf("must be in canonical form (%q)", address))
				}
			}
		}
		f.At("nodeName").NilOr(endpoint.NodeName, check.DNSSubdomain)
		f.At("hostname").NilOr(endpoint.Hostname, check.DNSLabel)
		if hints := endpoint.Hints; hints != nil {
			validateHints(f.At("hints.forZones"), cell.Map(hints.ForZones, func(z discoveryv1.ForZone) string { return z.Name }), check.LabelValue)
			validateHints(f.At("hints.forNodes"), cell.Map(hints.ForNodes, func(n discoveryv1.ForNode) string { return n.Name }), check.DNSSubdomain)
		}
	}
	root.At("ports").MaxItems(len(slice.Ports), 20000)
	var names check.Seen[string]
	for f, port := range check.Each(root.At("ports"), slice.Ports) {
		f.At("name").EmptyOr(ptr.Deref(port.Name, ""), check.DNSLabel)
		names.Unique(f.At("name"), ptr.Deref(port.Name, ""))
		check.NilOrOneOf(f.At("protocol"), port.Protocol, check.Protocols()...)
		f.At("appProtocol").NilOr(port.AppProtocol, check.LabelKey)
	}
}

func validateHints(f *check.Field, names []string, format check.Format) {
	f.MaxItems(len(names), 8)
	var seen check.Seen[string]
	for f, name := range check.Each(f, names) {
		seen.Unique(f.At("name"), *name)
		f.At("name").Is(*name, format)
	}
}
