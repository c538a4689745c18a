package kubeletsim

import (
	"math/rand/v2"
	"net/netip"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	nodeRange = "10.0.0.0/10"
	// fallbackRange is for pods whose node has no pod CIDR, or has used it up.
	fallbackRange = "10.64.0.0/11"
)

// addresses allocates unique IP addresses to pods and nodes.
type addresses struct {
	mu    sync.Mutex
	taken map[netip.Addr]struct{}
	of    map[types.UID]netip.Addr
	// last is the address most recently allocated from each range, so that a freed one is not reused at once.
	last map[string]netip.Addr
}

func newAddresses() *addresses {
	return &addresses{taken: map[netip.Addr]struct{}{}, of: map[types.UID]netip.Addr{}, last: map[string]netip.Addr{
		// Start at a random offset, so that several fleets on one cluster are unlikely to collide.
		fallbackRange: netip.AddrFrom4([4]byte{10, 64 + byte(rand.N(32)), byte(rand.N(256)), 0}),
	}}
}

func (a *addresses) podChanged(old, pod *corev1.Pod) {
	if pod == nil {
		a.set(old.UID, "")
	} else if address := pod.Status.PodIP; address != "" && !pod.Spec.HostNetwork && (old == nil || old.Status.PodIP != address) {
		a.set(pod.UID, address)
	}
}

// set records an owner's address. An empty or invalid text releases the address that the owner had.
func (a *addresses) set(owner types.UID, text string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.taken, a.of[owner])
	delete(a.of, owner)
	if address, err := netip.ParseAddr(text); err == nil {
		a.taken[address], a.of[owner] = struct{}{}, address
	}
}

// assign returns the owner's address. If it has none, it allocates one from cidr, or else from fallbackRange.
func (a *addresses) assign(owner types.UID, cidr string) string {
	a.mu.Lock()
	defer a.mu.Unlock()
	address, ok := a.of[owner]
	if !ok {
		address, ok = a.next(cidr)
		if !ok {
			address, _ = a.next(fallbackRange)
		}
		a.taken[address], a.of[owner] = struct{}{}, address
	}
	return address.String()
}

func (a *addresses) next(cidr string) (netip.Addr, bool) {
	prefix, err := netip.ParsePrefix(cidr)
	if err != nil {
		return netip.Addr{}, false
	}
	// The first two addresses are the network's and the gateway's, and the last is for broadcast.
	gateway, address := prefix.Masked().Addr().Next(), a.last[cidr]
	for wraps := 0; wraps < 3; {
		address = address.Next()
		if !prefix.Contains(address.Next()) || !gateway.Less(address) {
			address, wraps = gateway, wraps+1
		} else if _, taken := a.taken[address]; !taken {
			a.last[cidr] = address
			return address, true
		}
	}
	return netip.Addr{}, false
}
