// Package podnet is the pod network: a table of listeners in memory, with the Services and DNS names that lead to them.
// It never opens a socket.
//
// For example, a pod in namespace shop dials db:5432. The search path gives db.shop.svc.cluster.local, whose address is
// the Service's. That is translated to the target port of one Ready pod, where a program has called Listen.
package podnet

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"

	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/memnet"
	"github.com/minicp-dev/minicp/internal/podstate"
)

// These two say that a real cluster may have had an answer.
var (
	// ErrNoProgram is the refusal of a connection by a pod whose image has no program to stand in for it.
	ErrNoProgram = fmt.Errorf("%w: the pod is simulated, and no program answers for it: give it a program or a PodBehavior with http replies", syscall.ECONNREFUSED)
	// ErrOutside is the error for a name or an address that is not the cluster's.
	ErrOutside = errors.New("minicp's pods reach nothing outside the cluster")
)

// Port is a port number with its protocol.
type Port struct {
	Protocol corev1.Protocol
	Number   uint16
}

// Config connects a Network to its cluster.
type Config struct {
	Informers informers.SharedInformerFactory
	Now       func() time.Time
	// APIServer is the listener behind the kubernetes Service.
	APIServer *memnet.Listener
	// OnChange is called when what answers for a Service may have changed.
	OnChange func()
}

// Network is one cluster's pod network.
type Network struct {
	Config
	// Answers returns nil if something in a pod listens on a port, and else why not. It may wait for a program that has
	// just started. Set it before the network is used.
	Answers func(ctx context.Context, pod *corev1.Pod, port Port) error

	pods       informer.Cache[*corev1.Pod]
	services   informer.Cache[*corev1.Service]
	slices     informer.Cache[*discoveryv1.EndpointSlice]
	nodes      informer.Cache[*corev1.Node]
	namespaces informer.Cache[*corev1.Namespace]
	// podsAt builds its index on first use.
	podsAt func() func(address string) []*corev1.Pod

	mu        sync.Mutex
	bound     map[socket]*binding
	balancers map[types.UID]*balancer
	lastPort  uint16
}

type socket struct {
	host netip.Addr
	Port
}

// binding is a listener or a datagram socket.
type binding struct {
	loopbackOnly bool
	// leadsOut is set for a listener that passes its connections on to a real socket. No pod may reach it.
	leadsOut bool
	stream   *memnet.Listener
	packets  *packetConn
}

// New returns a network in which nothing listens.
func New(config Config) *Network {
	core := config.Informers.Core().V1()
	n := &Network{
		Config: config, bound: map[socket]*binding{}, balancers: map[types.UID]*balancer{},
		pods: informer.CacheOf[*corev1.Pod](core.Pods()), services: informer.CacheOf[*corev1.Service](core.Services()),
		nodes: informer.CacheOf[*corev1.Node](core.Nodes()), namespaces: informer.CacheOf[*corev1.Namespace](core.Namespaces()),
		slices: informer.CacheOf[*discoveryv1.EndpointSlice](config.Informers.Discovery().V1().EndpointSlices()),
	}
	n.podsAt = sync.OnceValue(func() func(string) []*corev1.Pod {
		return n.pods.Index("podnet-address", func(pod *corev1.Pod) []string {
			if pod.Status.PodIP == "" || podstate.Finished(pod) {
				return nil
			}
			return []string{pod.Status.PodIP}
		})
	})
	n.services.OnChange(func(old, current *corev1.Service) {
		if current == nil {
			n.mu.Lock()
			defer n.mu.Unlock()
			delete(n.balancers, old.UID)
		}
	})
	return n
}

func addressOf(pod *corev1.Pod) netip.Addr {
	address, _ := netip.ParseAddr(pod.Status.PodIP)
	return address
}

// Bound reports whether something listens on a port of a pod's address.
func (n *Network) Bound(pod *corev1.Pod, port Port) bool {
	return n.lookup(socket{addressOf(pod), port}) != nil
}

func (n *Network) lookup(at socket) *binding {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.bound[at]
}

// ephemeralPort cycles through Linux's range. The lock is held.
func (n *Network) ephemeralPort() uint16 {
	const first, count = 32768, 28232
	n.lastPort = (n.lastPort + 1) % count
	return first + n.lastPort
}

// bind takes a port, or a free one for port 0, and returns the function that gives it back.
func (n *Network) bind(at socket, open func(netip.AddrPort) *binding) (release func(), _ error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if at.Number == 0 {
		at.Number = n.ephemeralPort()
	}
	if n.bound[at] != nil {
		return nil, os.NewSyscallError("bind", syscall.EADDRINUSE)
	}
	n.bound[at] = open(netip.AddrPortFrom(at.host, at.Number))
	return sync.OnceFunc(func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.bound, at)
	}), nil
}
