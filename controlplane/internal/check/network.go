package check

import (
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	netutils "k8s.io/utils/net"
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
	f.Add(validation.IsValidIPForLegacyField(f.Path(), value, true, nil)...)
	return netip.Addr{}
}

// CIDR checks a range of addresses, and returns it if it is valid.
func (f *Field) CIDR(value string) netip.Prefix {
	if errs := validation.IsValidCIDRForLegacyField(f.Path(), value, true, nil); len(errs) > 0 {
		f.Add(errs...)
		return netip.Prefix{}
	}
	prefix, _ := netip.ParsePrefix(value)
	return prefix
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
