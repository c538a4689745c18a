package podnet

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/memnet"
)

// A datagram socket drops what arrives while it has this many waiting.
const (
	maxWaitingPackets = 64
	maxPacketBytes    = 65507
)

type packet struct {
	data []byte
	from net.Addr
}

// packetConn is a UDP socket.
type packetConn struct {
	host    Host
	local   netip.AddrPort
	packets chan packet
	release func()
	// remote and peer are set in a socket from Dial.
	remote net.Addr
	peer   *packetConn

	// Each packet is announced by a byte from other to waker, whose Read gives the socket its deadlines and Close.
	waker, other *memnet.Conn
}

// ListenPacket is net.ListenPacket on the pod's address.
func (h Host) ListenPacket(network, address string) (net.PacketConn, error) {
	c, err := h.listenPacket(network, address)
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (h Host) listenPacket(network, address string) (c *packetConn, err error) {
	c = &packetConn{host: h, packets: make(chan packet, maxWaitingPackets)}
	c.waker, c.other = memnet.Pipe(nil, nil)
	c.release, err = h.bind(network, address, corev1.ProtocolUDP, func(at netip.AddrPort) binding {
		c.local = at
		return binding{packets: c}
	})
	return c, err
}

func (h Host) dialPackets(to netip.AddrPort, target *binding) (net.Conn, error) {
	c, err := h.listenPacket("udp", ":0")
	if err != nil {
		return nil, err
	}
	c.remote, c.peer = net.UDPAddrFromAddrPort(to), target.packets
	return c, nil
}

func (c *packetConn) send(data []byte, to *packetConn) (int, error) {
	if len(data) > maxPacketBytes {
		return 0, syscall.EMSGSIZE
	}
	if to != nil {
		select {
		case to.packets <- packet{slices.Clone(data), c.LocalAddr()}:
			_, _ = to.other.Write([]byte{0})
		default:
		}
	}
	return len(data), nil
}

func (c *packetConn) WriteTo(data []byte, address net.Addr) (int, error) {
	to, err := netip.ParseAddrPort(address.String())
	if err != nil {
		return 0, err
	}
	at := socket{to.Addr(), Port{corev1.ProtocolUDP, to.Port()}}
	// A reply goes straight to the socket that asked.
	target := c.host.network.lookup(at)
	if target == nil || target.loopbackOnly {
		target, _ = c.host.route(context.Background(), at)
	}
	return c.send(data, ptr.Deref(target, binding{}).packets)
}

func (c *packetConn) ReadFrom(into []byte) (int, net.Addr, error) {
	if _, err := c.waker.Read(make([]byte, 1)); err != nil {
		return 0, nil, err
	}
	p := <-c.packets
	return copy(into, p.data), p.from, nil
}

func (c *packetConn) Read(into []byte) (int, error) {
	n, _, err := c.ReadFrom(into)
	return n, err
}

func (c *packetConn) Write(data []byte) (int, error) { return c.send(data, c.peer) }

func (c *packetConn) Close() error {
	c.release()
	return c.waker.Close()
}

func (c *packetConn) LocalAddr() net.Addr { return net.UDPAddrFromAddrPort(c.local) }

func (c *packetConn) RemoteAddr() net.Addr { return c.remote }

func (c *packetConn) SetDeadline(t time.Time) error { return c.SetReadDeadline(t) }

func (c *packetConn) SetReadDeadline(t time.Time) error { return c.waker.SetReadDeadline(t) }

// SetWriteDeadline does nothing, because a write never blocks.
func (*packetConn) SetWriteDeadline(time.Time) error { return nil }
