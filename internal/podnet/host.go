package podnet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"sync"
	"syscall"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/memnet"
)

// Host is the network as one pod, or a client outside the pods, sees it.
type Host struct {
	network *Network
	address netip.Addr
	pod     *corev1.Pod // nil outside the pods
	// outside is set unless a pod does the dialling.
	outside bool
	dns     DNSConfig
}

// controlPlaneAddress is where connections from outside the pods come from.
var controlPlaneAddress = netip.AddrFrom4([4]byte{10, 0, 0, 1})

// In returns a pod's view. The pod must have its address.
func (n *Network) In(pod *corev1.Pod) Host {
	return Host{network: n, address: addressOf(pod), pod: pod, dns: n.dnsConfig(pod)}
}

// Outside returns the view of a test or of the API server. Short names are looked up in the namespace.
func (n *Network) Outside(namespace string) Host {
	return Host{network: n, address: controlPlaneAddress, outside: true, dns: n.clusterDNS(namespace)}
}

// Forward connects to a port on a pod's localhost, as port-forward does.
func (n *Network) Forward(ctx context.Context, pod *corev1.Pod, port int32) (memnet.HalfCloser, error) {
	h := n.In(pod)
	h.outside = true
	conn, err := h.Dial(ctx, "tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(int(port))))
	stream, _ := conn.(memnet.HalfCloser)
	return stream, err
}

func parse(network, address string) (host string, port Port, err error) {
	switch network {
	case "tcp", "tcp4":
		port.Protocol = corev1.ProtocolTCP
	case "udp", "udp4":
		port.Protocol = corev1.ProtocolUDP
	default:
		return "", port, net.UnknownNetworkError(network)
	}
	host, text, err := net.SplitHostPort(address)
	if err != nil {
		return "", port, err
	}
	number, err := strconv.ParseUint(cmp.Or(text, "0"), 10, 16)
	if err != nil {
		return "", port, &net.AddrError{Err: "invalid port", Addr: text}
	}
	port.Number = uint16(number)
	return host, port, nil
}

// bind takes a port of the pod's address. A listener on localhost can be reached only from the pod itself.
func (h Host) bind(network, address string, protocol corev1.Protocol, open func(netip.AddrPort) binding) (release func(), err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("listen %s %s: %w", network, address, err)
		}
	}()
	host, port, err := parse(network, address)
	if err != nil {
		return nil, err
	} else if port.Protocol != protocol {
		return nil, net.UnknownNetworkError(network)
	}
	addresses, err := h.LookupHost(cmp.Or(host, "0.0.0.0"))
	if err != nil {
		return nil, err
	}
	wanted := addresses[0]
	if !wanted.IsUnspecified() && !wanted.IsLoopback() && wanted != h.address {
		return nil, os.NewSyscallError("bind", syscall.EADDRNOTAVAIL)
	}
	return h.network.bind(socket{h.address, port}, func(at netip.AddrPort) *binding {
		b := open(at)
		b.loopbackOnly = wanted.IsLoopback()
		return &b
	})
}

type listener struct {
	*memnet.Listener
	release func()
}

func (l listener) Close() error {
	l.release()
	return l.Listener.Close()
}

// Listen is net.Listen on the pod's address.
func (h Host) Listen(network, address string) (net.Listener, error) {
	return h.listen(network, address, false)
}

// ListenForOutside is Listen for a port that leads to a real socket. To pods it seems to have no program.
func (h Host) ListenForOutside(network, address string) (net.Listener, error) {
	return h.listen(network, address, true)
}

func (h Host) listen(network, address string, leadsOut bool) (net.Listener, error) {
	var l listener
	release, err := h.bind(network, address, corev1.ProtocolTCP, func(at netip.AddrPort) binding {
		l.Listener = memnet.Listen(net.TCPAddrFromAddrPort(at))
		return binding{stream: l.Listener, leadsOut: leadsOut}
	})
	if err != nil {
		return nil, err
	}
	l.release = sync.OnceFunc(func() {
		release()
		h.network.OnChange()
	})
	h.network.OnChange()
	return l, nil
}

// Dial is net.Dialer.DialContext. A TCP connection is a memnet.HalfCloser.
func (h Host) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := h.dial(ctx, network, address)
	if _, complete := errors.AsType[*net.OpError](err); err != nil && !complete {
		err = &net.OpError{Op: "dial", Net: network, Addr: textAddress{network, address}, Err: err}
	}
	return conn, err
}

type textAddress struct{ network, text string }

func (a textAddress) Network() string { return a.network }

func (a textAddress) String() string { return a.text }

func (h Host) dial(ctx context.Context, network, address string) (net.Conn, error) {
	host, port, err := parse(network, address)
	if err != nil {
		return nil, err
	}
	addresses, err := h.LookupHost(cmp.Or(host, "127.0.0.1"))
	if err != nil {
		return nil, err
	}
	var target *binding
	for _, candidate := range addresses {
		if target, err = h.route(ctx, socket{candidate, port}); err != nil {
			continue
		}
		to := netip.AddrPortFrom(candidate, port.Number)
		if port.Protocol == corev1.ProtocolUDP {
			return h.dialPackets(to, target)
		}
		h.network.mu.Lock()
		from := netip.AddrPortFrom(h.address, h.network.ephemeralPort())
		h.network.mu.Unlock()
		return target.stream.Dial(ctx, net.TCPAddrFromAddrPort(from), net.TCPAddrFromAddrPort(to))
	}
	return nil, err
}
