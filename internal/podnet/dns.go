package podnet

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Domain is the cluster's DNS domain.
const Domain = "cluster.local"

// Record is a DNS resource record. Value is as dig prints it.
type Record struct{ Name, Type, Value string }

// maxAliases bounds a chain of ExternalName Services.
const maxAliases = 8

// LookupHost is the resolver of a C library: it tries an address, /etc/hosts and then DNS.
func (h Host) LookupHost(name string) (addresses []netip.Addr, _ error) {
	if address, err := netip.ParseAddr(name); err == nil {
		return []netip.Addr{address.Unmap()}, nil
	}
	for _, entry := range h.hosts() {
		if address, err := netip.ParseAddr(entry.IP); err == nil && slices.Contains(entry.Hostnames, name) {
			return []netip.Addr{address}, nil
		}
	}
	records, err := h.Query(name, "A", true)
	for _, record := range records {
		if address, err := netip.ParseAddr(record.Value); err == nil {
			addresses = append(addresses, address)
		}
	}
	if len(addresses) > 0 {
		return addresses, nil
	}
	return nil, cmp.Or(err, notFound(name, nil))
}

func notFound(name string, cause error) error {
	text := "no such host"
	if cause != nil {
		text += ": " + cause.Error()
	}
	return &net.DNSError{UnwrapErr: cause, Err: text, Name: name, IsNotFound: true}
}

// Query asks the cluster's DNS for the records of one type: A, SRV, PTR or CNAME. If an alias leads out of the cluster,
// it returns the alias and an error.
func (h Host) Query(name, kind string, search bool) ([]Record, error) {
	name = strings.ToLower(name)
	absolute := strings.TrimSuffix(name, ".")
	if !h.dns.cluster {
		return nil, notFound(name, ErrOutside)
	}
	candidates := []string{absolute}
	if search && absolute == name {
		for _, domain := range h.dns.Searches {
			candidates = append(candidates, name+"."+domain)
		}
	}
	for _, candidate := range candidates {
		if records := h.network.records(candidate); len(records) > 0 {
			return h.network.followAliases(records, kind)
		}
	}
	return nil, h.network.missing(absolute)
}

func (n *Network) followAliases(records []Record, kind string) (answer []Record, _ error) {
	for records[0].Type == "CNAME" && kind != "CNAME" && len(answer) < maxAliases {
		answer = append(answer, records[0])
		target := strings.TrimSuffix(records[0].Value, ".")
		if records = n.records(target); len(records) == 0 {
			return answer, n.missing(target)
		}
	}
	return append(answer, slices.DeleteFunc(records, func(r Record) bool { return r.Type != kind })...), nil
}

// missing tells a name that the cluster lacks from one that the world outside may have.
func (n *Network) missing(name string) error {
	last := name[strings.LastIndexByte(name, '.')+1:]
	inCluster := last == name || last == "svc" || strings.HasSuffix(name, "."+Domain) || n.namespaces.Get("", last) != nil
	if parts := strings.Split(name, "."); inCluster || len(parts) == 2 && slices.ContainsFunc(n.services.List(), func(s *corev1.Service) bool { return s.Name == last }) {
		return notFound(name, nil)
	}
	return notFound(name, ErrOutside)
}

// records returns all that a full name has.
func (n *Network) records(name string) []Record {
	if reversed, ok := strings.CutSuffix(name, ".in-addr.arpa"); ok {
		octets := strings.Split(reversed, ".")
		slices.Reverse(octets)
		return n.pointers(name, strings.Join(octets, "."))
	}
	if rest, ok := strings.CutSuffix(name, ".pod."+Domain); ok {
		dashed, _, _ := strings.Cut(rest, ".")
		if address, err := netip.ParseAddr(strings.ReplaceAll(dashed, "-", ".")); err == nil {
			return []Record{{name, "A", address.String()}}
		}
	}
	rest, ok := strings.CutSuffix(name, ".svc."+Domain)
	parts := strings.Split(rest, ".")
	if !ok || len(parts) < 2 {
		return nil
	}
	if service := n.services.Get(parts[len(parts)-1], parts[len(parts)-2]); service != nil {
		return n.serviceRecords(name, service, parts[:len(parts)-2])
	}
	return nil
}

func nameOf(service *corev1.Service) string {
	return service.Name + "." + service.Namespace + ".svc." + Domain
}

// hostname is an endpoint's label below its Service's name.
func (e Endpoint) hostname(service *corev1.Service) string {
	if e.Pod != nil && e.Pod.Spec.Hostname != "" && e.Pod.Spec.Subdomain == service.Name {
		return e.Pod.Spec.Hostname
	}
	return strings.ReplaceAll(e.Address.String(), ".", "-")
}

// serviceRecords answers for a Service itself, for HOST before its name, or for _PORT._PROTOCOL.
func (n *Network) serviceRecords(name string, service *corev1.Service, prefix []string) (records []Record) {
	headless := service.Spec.ClusterIP == corev1.ClusterIPNone
	switch {
	case service.Spec.Type == corev1.ServiceTypeExternalName:
		if len(prefix) == 0 {
			records = append(records, Record{name, "CNAME", strings.TrimSuffix(service.Spec.ExternalName, ".") + "."})
		}
		return records
	case len(prefix) == 0 && !headless:
		records = append(records, Record{name, "A", service.Spec.ClusterIP})
	case len(prefix) <= 1:
		for _, e := range n.endpoints(service, nil) {
			if len(prefix) == 0 || prefix[0] == e.hostname(service) {
				records = append(records, Record{name, "A", e.Address.String()})
			}
		}
	}
	for _, port := range service.Spec.Ports {
		switch {
		case len(prefix) > 0 && !slices.Equal(prefix, []string{"_" + port.Name, "_" + strings.ToLower(string(port.Protocol))}):
		case headless:
			for _, e := range n.endpoints(service, &port) {
				records = append(records, Record{name, "SRV", fmt.Sprintf("0 100 %d %s.%s.", e.Port.Number, e.hostname(service), nameOf(service))})
			}
		default:
			records = append(records, Record{name, "SRV", fmt.Sprintf("0 100 %d %s.", port.Port, nameOf(service))})
		}
	}
	return records
}

func (n *Network) pointers(name, address string) (records []Record) {
	for _, service := range n.services.List() {
		if service.Spec.ClusterIP == address {
			return []Record{{name, "PTR", nameOf(service) + "."}}
		}
		for _, e := range n.endpoints(service, nil) {
			if e.Address.String() == address {
				records = append(records, Record{name, "PTR", e.hostname(service) + "." + nameOf(service) + "."})
			}
		}
	}
	return records
}
