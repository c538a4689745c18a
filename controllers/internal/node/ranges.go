package node

import (
	"encoding/binary"
	"net/netip"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/controllers/reconcile"
)

// rangeBits is the prefix length of a node's range.
const rangeBits = 24

// NewRanges returns the controller that gives each node a pod CIDR out of cluster.
func NewRanges(env reconcile.Env, cluster netip.Prefix) reconcile.Part {
	nodes := reconcile.CacheOf[*corev1.Node](env.Informers.Core().V1().Nodes())
	pool := newPool(cluster)
	r := reconcile.NewRunner(env, reconcile.Options{Workers: 1}, func(_ time.Time, name string) (p reconcile.Plan) {
		node := nodes.Get("", name)
		if node == nil || node.Spec.PodCIDR != "" {
			return p
		}
		free, ok := pool.next()
		if !ok {
			p.Record(reconcile.Normal(node, "CIDRNotAvailable", "Node %s status is now: CIDRNotAvailable", name))
			return p
		}
		next := *node
		next.Spec.PodCIDR, next.Spec.PodCIDRs = free.String(), []string{free.String()}
		p.Add(reconcile.Update(&next))
		return p
	})
	nodes.OnChange(func(old, current *corev1.Node) {
		if old != nil && current != nil && old.Spec.PodCIDR == current.Spec.PodCIDR {
			return
		}
		if old != nil {
			pool.count(old.Spec.PodCIDRs, -1)
		}
		if current != nil {
			if pool.count(current.Spec.PodCIDRs, 1); current.Spec.PodCIDR == "" {
				r.Add(current.Name)
			}
		}
	})
	return r
}

// pool counts the nodes that hold each range, by the range's leading bits. A range
// is taken once a node shows it, which the one worker waits for.
type pool struct {
	first, size uint32

	mu      sync.Mutex
	holders map[uint32]int
	cursor  uint32
}

func newPool(cluster netip.Prefix) *pool {
	p := &pool{holders: map[uint32]int{}}
	if cluster.Addr().Is4() && cluster.Bits() <= rangeBits {
		p.first, p.size = spanOf(cluster)
	}
	return p
}

func spanOf(prefix netip.Prefix) (first, size uint32) {
	return binary.BigEndian.Uint32(prefix.Masked().Addr().AsSlice()) >> (32 - rangeBits), 1 << max(rangeBits-prefix.Bits(), 0)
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
			if p.holders[n] += by; p.holders[n] == 0 {
				delete(p.holders, n)
			}
		}
	}
}

// next finds a free range. It goes round, so that one just freed is the last to be used again.
func (p *pool) next() (none netip.Prefix, _ bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for range p.size {
		if n := p.first + p.cursor; p.holders[n] == 0 {
			return netip.PrefixFrom(netip.AddrFrom4([4]byte{byte(n >> 16), byte(n >> 8), byte(n), 0}), rangeBits), true
		}
		p.cursor = (p.cursor + 1) % p.size
	}
	return none, false
}
