package podnet

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// DNSConfig is what a pod's resolv.conf says.
type DNSConfig struct {
	corev1.PodDNSConfig
	// cluster is set if the cluster's DNS is asked.
	cluster bool
}

// nodeNameserver is the one that a simulated node would use. The address is reserved for documentation.
const nodeNameserver = "192.0.2.53"

// Nameserver is the address of the cluster's DNS: the tenth of the Service range, as kubeadm has it.
func (n *Network) Nameserver() string {
	address := netip.AddrFrom4([4]byte{10, 96, 0, 1})
	if service := n.services.Get(metav1.NamespaceDefault, "kubernetes"); service != nil {
		address, _ = netip.ParseAddr(service.Spec.ClusterIP)
	}
	for range 9 {
		address = address.Next()
	}
	return address.String()
}

func (n *Network) clusterDNS(namespace string) DNSConfig {
	return DNSConfig{cluster: true, PodDNSConfig: corev1.PodDNSConfig{
		Nameservers: []string{n.Nameserver()}, Searches: []string{namespace + ".svc." + Domain, "svc." + Domain, Domain},
		Options: []corev1.PodDNSConfigOption{{Name: "ndots", Value: new("5")}},
	}}
}

func (n *Network) dnsConfig(pod *corev1.Pod) (config DNSConfig) {
	switch policy := pod.Spec.DNSPolicy; {
	case policy == corev1.DNSNone:
	case policy == corev1.DNSDefault || policy == corev1.DNSClusterFirst && pod.Spec.HostNetwork:
		config.Nameservers = []string{nodeNameserver}
	default:
		config = n.clusterDNS(pod.Namespace)
	}
	own := ptr.Deref(pod.Spec.DNSConfig, corev1.PodDNSConfig{})
	config.Nameservers, config.Searches = appendNew(config.Nameservers, own.Nameservers), appendNew(config.Searches, own.Searches)
	for _, option := range own.Options {
		config.Options = append(slices.DeleteFunc(config.Options, func(o corev1.PodDNSConfigOption) bool { return o.Name == option.Name }), option)
	}
	config.cluster = slices.Contains(config.Nameservers, n.Nameserver())
	return config
}

func appendNew(list, more []string) []string {
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

// DNS returns the resolver's configuration.
func (h Host) DNS() DNSConfig { return h.dns }

// ResolvConf is the content of /etc/resolv.conf.
func (h Host) ResolvConf() string {
	var text strings.Builder
	if len(h.dns.Searches) > 0 {
		fmt.Fprintln(&text, "search", strings.Join(h.dns.Searches, " "))
	}
	for _, server := range h.dns.Nameservers {
		fmt.Fprintln(&text, "nameserver", server)
	}
	var options []string
	for _, option := range h.dns.Options {
		options = append(options, strings.TrimSuffix(option.Name+":"+ptr.Deref(option.Value, ""), ":"))
	}
	if options != nil {
		fmt.Fprintln(&text, "options", strings.Join(options, " "))
	}
	return text.String()
}

// FQDN is the pod's full name if it has a subdomain, and else its short host name.
func (h Host) FQDN() string {
	if spec := &h.pod.Spec; spec.Subdomain != "" && spec.HostnameOverride == nil && !spec.HostNetwork {
		return h.shortName() + "." + spec.Subdomain + "." + h.pod.Namespace + ".svc." + Domain
	}
	return h.shortName()
}

// Hostname is what the pod's kernel would say.
func (h Host) Hostname() string {
	if ptr.Deref(h.pod.Spec.SetHostnameAsFQDN, false) {
		return h.FQDN()
	}
	return h.shortName()
}

func (h Host) shortName() string {
	if h.pod.Spec.HostNetwork {
		return h.pod.Spec.NodeName
	}
	name := cmp.Or(h.pod.Spec.Hostname, h.pod.Name)
	return ptr.Deref(h.pod.Spec.HostnameOverride, strings.TrimRight(name[:min(len(name), 63)], "-."))
}

// Address is the pod's.
func (h Host) Address() netip.Addr { return h.address }

func (h Host) hosts() []corev1.HostAlias {
	entries := []corev1.HostAlias{{IP: "127.0.0.1", Hostnames: []string{"localhost"}}, {IP: "::1", Hostnames: []string{"localhost", "ip6-localhost", "ip6-loopback"}}}
	if h.pod == nil {
		return entries
	}
	entries = append(entries, corev1.HostAlias{IP: h.address.String(), Hostnames: slices.Compact([]string{h.FQDN(), h.shortName()})})
	return append(entries, h.pod.Spec.HostAliases...)
}

// HostsFile is the content of /etc/hosts. Tools match on its first line.
func (h Host) HostsFile() string {
	var text strings.Builder
	if h.pod.Spec.HostNetwork {
		text.WriteString("# Kubernetes-managed hosts file (host network).\n")
	} else {
		text.WriteString("# Kubernetes-managed hosts file.\n")
	}
	entries := h.hosts()
	for i, entry := range entries {
		if i == len(entries)-len(h.pod.Spec.HostAliases) {
			text.WriteString("\n# Entries added by HostAliases.\n")
		}
		fmt.Fprintf(&text, "%s\t%s\n", entry.IP, strings.Join(entry.Hostnames, "\t"))
	}
	return text.String()
}
