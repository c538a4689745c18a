package kubeletsim

import (
	"net/netip"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// addresses hands out pod addresses that no other pod has.
type addresses struct {
	mu    sync.Mutex
	last  netip.Addr
	taken map[string]types.UID
	of    map[types.UID]string
}

func newAddresses() *addresses {
	return &addresses{last: netip.AddrFrom4([4]byte{10, 128, 0, 1}), taken: map[string]types.UID{}, of: map[types.UID]string{}}
}

func (a *addresses) follow(old, pod *corev1.Pod) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if pod == nil {
		delete(a.taken, a.of[old.UID])
		delete(a.of, old.UID)
	} else if pod.Status.PodIP != "" {
		a.taken[pod.Status.PodIP], a.of[pod.UID] = pod.UID, pod.Status.PodIP
	}
}

func (a *addresses) assign(pod types.UID) string {
	a.mu.Lock()
	defer a.mu.Unlock()
	for a.of[pod] == "" {
		a.last = a.last.Next()
		if address := a.last.String(); a.taken[address] == "" {
			a.taken[address], a.of[pod] = pod, address
		}
	}
	return a.of[pod]
}
