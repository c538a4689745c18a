package node

import (
	"cmp"
	"encoding/binary"
	"net/netip"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/reconcile"
	"github.com/minicp-dev/minicp/internal/recorder"
)

// nodeMaskSize is the prefix length of a node's pod CIDR.
const nodeMaskSize = 24

// NewIPAM returns the controller that allocates each node a pod CIDR from cluster.
func NewIPAM(env component.Env, cluster netip.Prefix) component.Runnable {
	nodes := informer.CacheOf[*corev1.Node](env.Informers.Core().V1().Nodes())
	pool := newPool(cluster)
	withoutCIDR := nodes.Index("without-range", func(node *corev1.Node) []string {
		if node.Spec.PodCIDR != "" {
			return nil
		}
		return []string{""}
	})
	// All nodes share one key, so that a single plan picks distinct CIDRs and writes them concurrently.
	r := reconcile.NewRunner(env, reconcile.Options{Workers: 1}, func(time.Time, struct{}) reconcile.Plan {
		return planCIDRs(pool, withoutCIDR(""))
	})
	nodes.OnChange(func(old, current *corev1.Node) {
		if old != nil && current != nil && old.Spec.PodCIDR == current.Spec.PodCIDR {
			return
		}
		if old != nil {
			pool.count(old.Spec.PodCIDRs, -1)
		}
		if current != nil {
			pool.count(current.Spec.PodCIDRs, 1)
		}
		r.Add(struct{}{})
	})
	return r
}

func planCIDRs(pool *pool, waiting []*corev1.Node) (p reconcile.Plan) {
	// Shorter names first, so that node-10 follows node-9.
	slices.SortFunc(waiting, func(a, b *corev1.Node) int {
		return cmp.Or(cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
	})
	free := pool.free(len(waiting))
	for i, node := range waiting {
		if i >= len(free) {
			p.Record(recorder.Normal(node, "CIDRNotAvailable", "Node %s status is now: CIDRNotAvailable", node.Name))
			continue
		}
		next := *node
		next.Spec.PodCIDR, next.Spec.PodCIDRs = free[i].String(), []string{free[i].String()}
		write := reconcile.Update(&next)
		write.Isolated = true
		p.Add(write)
	}
	return p
}

// pool counts the nodes that use each CIDR, keyed by the CIDR's leading bits. A CIDR counts as used once the cache
// shows it on a node, and the runner waits for the cache between plans.
type pool struct {
	first, size uint32

	mu      sync.Mutex
	holders map[uint32]int
	cursor  uint32
}

func newPool(cluster netip.Prefix) *pool {
	p := &pool{holders: map[uint32]int{}}
	if cluster.Addr().Is4() && cluster.Bits() <= nodeMaskSize {
		p.first, p.size = spanOf(cluster)
	}
	return p
}

func spanOf(prefix netip.Prefix) (first, size uint32) {
	return binary.BigEndian.Uint32(prefix.Masked().Addr().AsSlice()) >> (32 - nodeMaskSize), 1 << max(nodeMaskSize-prefix.Bits(), 0)
}

func (p *pool) count(cidrs []string, by int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, cidr := range cidrs {
		prefix, err := netip.ParsePrefix(cidr)
		if err != nil || !prefix.Addr().Is4() {
			continue
		}
		first, size := spanOf(prefix)
		for n := max(first, p.first); n < min(first+size, p.first+p.size); n++ {
			p.holders[n] += by
			if p.holders[n] == 0 {
				delete(p.holders, n)
			}
		}
	}
}

// free returns up to n unused CIDRs. It searches round-robin, so a CIDR that was just released is reused last.
func (p *pool) free(n int) (ranges []netip.Prefix) {
	p.mu.Lock()
	defer p.mu.Unlock()
	start := p.cursor
	for i := uint32(0); i < p.size && len(ranges) < n; i++ {
		offset := (start + i) % p.size
		if bits := p.first + offset; p.holders[bits] == 0 {
			if len(ranges) == 0 {
				p.cursor = offset
			}
			ranges = append(ranges, netip.PrefixFrom(netip.AddrFrom4([4]byte{byte(bits >> 16), byte(bits >> 8), byte(bits), 0}), nodeMaskSize))
		}
	}
	return ranges
}
