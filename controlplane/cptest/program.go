package cptest

import (
	"context"
	"net"
	"net/http"

	"github.com/minicp-dev/minicp/kubeletsim/program"
)

// Run makes a function stand in for the images that match a pattern, in which * stands for any text. A later call wins over an earlier
// one. The function runs on a goroutine of its own for each start of a container, so it must not fail the test with Fatal.
func (c *Cluster) Run(imagePattern string, run program.Func) {
	c.t.Helper()
	c.must("adding a program", func(context.Context) error { return c.cluster.Run(imagePattern, run) })
}

// Dial connects to a pod's address, a Service or a cluster DNS name, as a pod in the namespace would. Give it to the code
// under test in place of net.Dialer.DialContext. It returns its errors, and may be called from any goroutine.
func (c *Cluster) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return c.current.Load().DialFrom(ctx, c.namespace, network, address)
}

// HTTPClient returns a client that connects with Dial.
func (c *Cluster) HTTPClient() *http.Client {
	return &http.Client{Transport: &http.Transport{DialContext: c.Dial, DisableKeepAlives: true}}
}
