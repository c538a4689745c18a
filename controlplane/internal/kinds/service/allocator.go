package service

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
	"github.com/minicp-dev/minicp/internal/seed"
)

// The range of node ports. The lowest form the static band, which is allocated last because users pick from it.
const (
	firstNodePort   = 30000
	lastNodePort    = 32767
	staticNodePorts = 86
)

// allocator gives one Service its address and node ports.
type allocator struct {
	svc  *corev1.Service
	seed *seed.Source
	// ranges lists the ranges of cluster IPs, the default one first.
	ranges iter.Seq[netip.Prefix]
	family corev1.IPFamily
	// dryRun follows Kubernetes, which then makes up an address and skips some checks.
	dryRun bool
	// reserve reserves a value unless another Service has it.
	reserve func(allocation) bool
}

// allocation is an address or a node port.
type allocation struct {
	address netip.Addr
	port    int32
}

func allocationsOf(svc *corev1.Service) (allocations []allocation) {
	if address, err := netip.ParseAddr(svc.Spec.ClusterIP); err == nil {
		allocations = append(allocations, allocation{address: address})
	}
	for _, port := range append(nodePorts(svc), svc.Spec.HealthCheckNodePort) {
		if port != 0 {
			allocations = append(allocations, allocation{port: port})
		}
	}
	return allocations
}

// run fills in a new Service, or an update of old.
func (a allocator) run(old *corev1.Service) error {
	svc, root := a.svc, check.Root()
	f := root.At("spec")
	if old != nil {
		keepAllocations(svc, old)
	} else if svc.Spec.ClusterIP != "" && len(svc.Spec.ClusterIPs) == 0 {
		svc.Spec.ClusterIPs = []string{svc.Spec.ClusterIP}
	}
	for _, step := range []func(*check.Field, *corev1.Service) error{a.families, a.address, a.ports} {
		if err := step(f, old); len(root.Errors()) > 0 {
			return apierrors.NewInvalid(schema.GroupKind{Kind: "Service"}, svc.Name, root.Errors())
		} else if err != nil {
			return apierrors.NewInternalError(err)
		}
	}
	if old != nil && hasNodePorts(svc) {
		// Kubernetes finds this before validation does, and answers 500.
		var seen check.Seen[string]
		for _, port := range svc.Spec.Ports {
			if key := fmt.Sprintf("{%s %d}", port.Protocol, port.NodePort); port.NodePort != 0 && seen.Repeated(key) {
				return errors.New("duplicate nodePort: " + key)
			}
		}
	}
	return nil
}

// families settles the IP families. The cluster has one.
func (a allocator) families(f *check.Field, old *corev1.Service) error {
	spec := &a.svc.Spec
	if !hasClusterIP(a.svc) {
		return nil
	}
	if validateClusterIPs(f, a.svc); len(f.Errors()) > 0 {
		return nil
	}
	// Such a Service never gets a cluster IP or endpoints, so it may have any family.
	free := headless(a.svc) && len(spec.Selector) == 0
	if old != nil && old.Spec.IPFamilyPolicy != nil {
		fill.Nil(&spec.IPFamilyPolicy, *old.Spec.IPFamilyPolicy)
	} else if free {
		fill.Nil(&spec.IPFamilyPolicy, corev1.IPFamilyPolicyRequireDualStack)
	}
	fill.Nil(&spec.IPFamilyPolicy, corev1.IPFamilyPolicySingleStack)
	policy, single := *spec.IPFamilyPolicy, *spec.IPFamilyPolicy == corev1.IPFamilyPolicySingleStack
	if single && old != nil && len(spec.IPFamilies) > 1 && slices.Equal(spec.IPFamilies, old.Spec.IPFamilies) {
		spec.IPFamilies = spec.IPFamilies[:1]
	}
	f.At("ipFamilyPolicy").InvalidIf(single && max(len(spec.ClusterIPs), len(spec.IPFamilies)) > 1, policy,
		"must be 'RequireDualStack' or 'PreferDualStack' when multiple IP families are specified")
	for i, text := range spec.ClusterIPs {
		if address, err := netip.ParseAddr(text); err == nil && i >= len(spec.IPFamilies) {
			f.At("clusterIPs").Index(i).InvalidIf(familyOf(address) != a.family, spec.ClusterIPs, string(familyOf(address))+" is not configured on this cluster")
			spec.IPFamilies = append(spec.IPFamilies, familyOf(address))
		}
	}
	if len(f.Errors()) > 0 {
		return nil
	}
	if len(spec.IPFamilies) == 0 {
		spec.IPFamilies = []corev1.IPFamily{a.family}
	}
	if free {
		for _, family := range []corev1.IPFamily{corev1.IPv4Protocol, corev1.IPv6Protocol} {
			if !single && !slices.Contains(spec.IPFamilies, family) {
				spec.IPFamilies = append(spec.IPFamilies, family)
			}
		}
		return nil
	}
	f.At("ipFamilyPolicy").InvalidIf(policy == corev1.IPFamilyPolicyRequireDualStack, policy, "this cluster is not configured for dual-stack services")
	for f, family := range check.Each(f.At("ipFamilies"), spec.IPFamilies) {
		f.InvalidIf(*family != a.family, *family, "not configured on this cluster")
	}
	return nil
}

func (a allocator) address(f *check.Field, old *corev1.Service) error {
	spec := &a.svc.Spec
	if !hasClusterIP(a.svc) || headless(a.svc) || old != nil && hasClusterIP(old) {
		return nil
	}
	if wanted, err := netip.ParseAddr(spec.ClusterIP); err == nil {
		problem := "the provided network does not match the current range"
		for prefix := range a.ranges {
			if a.dryRun && !prefix.Contains(wanted) {
				problem = fmt.Sprintf("the provided IP (%s) is not in the valid range. The range of valid IPs is %s", wanted, prefix)
			} else if a.dryRun || prefix.Contains(wanted) && wanted != prefix.Addr() && prefix.Contains(wanted.Next()) {
				if a.dryRun || a.reserve(allocation{address: wanted}) {
					return nil
				}
				problem = "provided IP is already allocated"
			}
		}
		f.At("clusterIPs").Invalid(spec.ClusterIPs, fmt.Sprintf("failed to allocate IP %s: %s", wanted, problem))
		return nil
	}
	for prefix := range a.ranges {
		if a.dryRun {
			spec.ClusterIP, spec.ClusterIPs = prefix.Addr().String(), []string{prefix.Addr().String()}
			return nil
		}
		size := 1 << min(prefix.Addr().BitLen()-prefix.Bits(), 24)
		// The first and last are the network's own, and the second is the API server's.
		for offset := range a.candidates(size-3, min(max(16, size/16), 256)-1) {
			if address := addOffset(prefix.Addr(), uint32(offset+2)); a.reserve(allocation{address: address}) {
				spec.ClusterIP, spec.ClusterIPs = address.String(), []string{address.String()}
				return nil
			}
		}
	}
	return errors.New("failed to allocate a serviceIP: range is full")
}

func addOffset(address netip.Addr, n uint32) netip.Addr {
	octets := address.AsSlice()
	tail := octets[len(octets)-4:]
	binary.BigEndian.PutUint32(tail, binary.BigEndian.Uint32(tail)+n)
	address, _ = netip.AddrFromSlice(octets)
	return address
}

// candidates yields every offset below size: first the dynamic band [low, size) from a random start, then the static band.
func (a allocator) candidates(size, low int) iter.Seq[int] {
	return func(yield func(int) bool) {
		high := max(size-low, 0)
		start := a.seed.IntN(high+1, a.svc.Namespace, a.svc.Name)
		for i := range size {
			n := size - 1 - i
			if i < high {
				n = low + (start+i)%high
			}
			if !yield(n) {
				return
			}
		}
	}
}

func (a allocator) ports(f *check.Field, old *corev1.Service) error {
	spec := &a.svc.Spec
	if !hasNodePorts(a.svc) {
		return nil
	}
	for i := range spec.Ports {
		port := &spec.Ports[i]
		if port.NodePort == 0 && !getsNodePorts(a.svc) {
			continue
		}
		for _, other := range spec.Ports {
			if old == nil && other.Port == port.Port { // the protocols of one port share a node port
				fill.Zero(&port.NodePort, other.NodePort)
			}
		}
		if err := a.port(f.At("ports").Index(i).At("nodePort"), &port.NodePort); err != nil || len(f.Errors()) > 0 {
			return err
		}
	}
	if !hasHealthPort(a.svc) || old != nil && hasHealthPort(old) {
		return nil
	}
	f = f.At("healthCheckNodePort")
	f.InvalidIf(slices.Contains(nodePorts(a.svc), spec.HealthCheckNodePort), spec.HealthCheckNodePort, "provided port is already allocated")
	return a.port(f, &spec.HealthCheckNodePort)
}

func (a allocator) port(f *check.Field, port *int32) error {
	if *port != 0 {
		if !a.dryRun && (*port < firstNodePort || *port > lastNodePort) {
			f.Invalid(*port, fmt.Sprintf("provided port is not in the valid range. The range of valid ports is %d-%d", firstNodePort, lastNodePort))
		} else if !a.reserve(allocation{port: *port}) {
			f.Invalid(*port, "provided port is already allocated")
		}
		return nil
	}
	if a.dryRun {
		// Kubernetes makes one up: the successor of the Service's last port, or one past the range.
		ports := append([]int32{lastNodePort + 1}, nodePorts(a.svc)...)
		*port = cmp.Or(ports[len(ports)-1]+1, 1)
		return nil
	}
	for offset := range a.candidates(lastNodePort-firstNodePort+1, staticNodePorts) {
		if next := (allocation{port: int32(firstNodePort + offset)}); !slices.Contains(allocationsOf(a.svc), next) && a.reserve(next) {
			*port = next.port
			return nil
		}
	}
	return errors.New("failed to allocate a nodePort: range is full")
}
