package cli

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net"

	"github.com/minicp-dev/minicp/cmd/minicp/internal/configfile"
)

// A stored cluster keeps its port, so that is below the range that kernels assign from. A port in that
// range could go to any program's listener or outgoing connection while the cluster is down.
const firstLastingPort, lastingPorts = 20_000, 10_000

// choosePort gives a stored cluster the port that it last had, unless another is asked for.
func (o *upOptions) choosePort() error {
	host := cmp.Or(o.config.BindAddress, configfile.Defaults().BindAddress)
	switch {
	case o.ephemeral:
	case !o.given.Has("port") && o.record.Port != 0:
		o.config.Port = o.record.Port
		// If no port at all works, Start reports what is wrong with the address.
		if !canListen(host, o.record.Port) && canListen(host, 0) {
			return fmt.Errorf("port %d, which %s had last time, is taken: free it, or move the cluster with --port (0 is any that is free)", o.record.Port, o.cluster)
		}
	case o.config.Port == 0:
		o.config.Port = lastingPort(host)
	}
	return nil
}

// lastingPort returns a free port that the kernel will not assign, or 0 if it finds none.
func lastingPort(host string) int {
	for range 100 {
		if port := firstLastingPort + rand.IntN(lastingPorts); canListen(host, port) {
			return port
		}
	}
	return 0
}

func canListen(host string, port int) bool {
	ip := net.ParseIP(host)
	if ip == nil {
		return false
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: ip, Port: port})
	return err == nil && listener.Close() == nil
}
