package check

import (
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	netutils "k8s.io/utils/net"

	"github.com/minicp-dev/minicp/internal/features"
)

// Port checks a port number.
func (f *Field) Port(port int32) { Between(f, port, 1, 65535) }

// PortOrName checks a port that may be given by name.
func (f *Field) PortOrName(port intstr.IntOrString) {
	if port.Type == intstr.Int {
		f.Port(port.IntVal)
	} else {
		f.Is(port.StrVal, validation.IsValidPortName)
	}
}

// Protocols are the protocols that a port may have.
func Protocols() []corev1.Protocol {
	return []corev1.Protocol{corev1.ProtocolSCTP, corev1.ProtocolTCP, corev1.ProtocolUDP}
}

// IP checks an address, and returns it if it is valid.
func (f *Field) IP(value string) netip.Addr {
	addr, err := netip.ParseAddr(value)
	if err == nil && !addr.Is4In6() && addr.Zone() == "" {
		return addr
	}
	if errs := validation.IsValidIPForLegacyField(f.Path(), value, strictAddresses(), nil); len(errs) > 0 {
		f.Add(errs...)
		return netip.Addr{}
	}
	addr, _ = netip.AddrFromSlice(netutils.ParseIPSloppy(value))
	return addr.Unmap()
}

// strictAddresses tells whether ambiguous forms, such as 010.0.0.1 or 10.0.0.1/8, are errors or only get warnings.
func strictAddresses() bool { return features.Enabled(features.StrictIPCIDRValidation) }

// CIDR checks a range of addresses, and returns it if it is valid.
func (f *Field) CIDR(value string) netip.Prefix {
	if errs := validation.IsValidCIDRForLegacyField(f.Path(), value, strictAddresses(), nil); len(errs) > 0 {
		f.Add(errs...)
		return netip.Prefix{}
	}
	return LaxCIDR(value)
}

// LaxCIDR parses a range in any form that a version accepts. The result is not valid if that fails.
func LaxCIDR(value string) netip.Prefix {
	_, network, _ := netutils.ParseCIDRSloppy(value)
	prefix, _ := netip.ParsePrefix(network.String())
	return prefix
}

// AddressWarnings returns the warnings for an address or a range that is accepted in an ambiguous form.
func (f *Field) AddressWarnings(value string) (warnings []string) {
	if addr, err := netip.ParseAddr(value); err == nil && addr.Is4() {
		return nil
	} else if netutils.ParseIPSloppy(value) != nil {
		warnings = validation.GetWarningsForIP(f.Path(), value)
	} else if _, _, err := netutils.ParseCIDRSloppy(value); err == nil {
		warnings = validation.GetWarningsForCIDR(f.Path(), value)
	}
	if !features.Since(35) {
		for i := range warnings {
			warnings[i] = strings.Replace(warnings[i], " is invalid: ", " will be considered invalid in a future Kubernetes release: ", 1)
		}
	}
	return warnings
}

// ServiceName is the format of a Service's name.
func ServiceName(name string) []string {
	if features.Enabled(features.RelaxedServiceNameValidation) {
		return DNSLabel(name)
	}
	return validation.IsDNS1035Label(name)
}

// EndpointIP checks an address that means the same on every node, and returns it if it parses.
func (f *Field) EndpointIP(value string) netip.Addr {
	addr := f.IP(value)
	switch {
	case addr.IsUnspecified():
		f.Invalid(value, "may not be unspecified ("+value+")")
	case addr.IsLoopback():
		f.Invalid(value, "may not be in the loopback range (127.0.0.0/8, ::1/128)")
	case addr.IsLinkLocalUnicast():
		f.Invalid(value, "may not be in the link-local range (169.254.0.0/16, fe80::/10)")
	case addr.IsLinkLocalMulticast():
		f.Invalid(value, "may not be in the link-local multicast range (224.0.0.0/24, ff02::/10)")
	}
	return addr
}

// OnePerFamily checks a list of addresses or ranges that holds one, or one of each IP family.
func (f *Field) OnePerFamily(values []string) {
	if len(values) > 2 || len(values) == 2 && strings.Contains(values[0], ":") == strings.Contains(values[1], ":") {
		f.Invalid(values, "may specify no more than one IP for each IP family")
	}
}

// NotIP checks that a host name is not an IP address.
func (f *Field) NotIP(host string) {
	f.InvalidIf(netutils.ParseIPSloppy(host) != nil, host, "must be a DNS name, not an IP address")
}
