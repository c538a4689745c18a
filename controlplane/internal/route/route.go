// Package route decides where calls to a Service go. Nothing listens behind a
// cluster address, so they go to a process on the user's machine, to a simulated answer, or nowhere.
package route

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apiserver/pkg/util/webhook"
	"k8s.io/client-go/rest"
)

// Table maps NAMESPACE/SERVICE to HOST:PORT, and owns the connections to webhooks.
type Table struct {
	// WrapTransport, if set, wraps the transport of each admission webhook's client.
	WrapTransport func(http.RoundTripper) http.RoundTripper
	// AnyCA is any valid certificate, in PEM, for the clients that never connect.
	AnyCA []byte

	routes  map[string]string
	lenient *leniency // nil in a strict cluster

	mu          sync.Mutex
	connections map[*connection]struct{} // nil once closed
}

// New checks the routes.
func New(routes map[string]string) (*Table, error) {
	for _, service := range slices.Sorted(maps.Keys(routes)) {
		namespace, name, _ := strings.Cut(service, "/")
		host, port, err := net.SplitHostPort(routes[service])
		number, _ := strconv.Atoi(port)
		if validation.IsDNS1123Label(namespace) != nil || validation.IsDNS1123Label(name) != nil ||
			err != nil || host == "" || validation.IsValidPortNum(number) != nil {
			return nil, fmt.Errorf("bad route %q: write NAMESPACE/SERVICE=HOST:PORT, such as system/webhook=127.0.0.1:9443", service+"="+routes[service])
		}
	}
	return &Table{routes: maps.Clone(routes), connections: map[*connection]struct{}{}}, nil
}

// ResolveEndpoint implements webhook.ServiceResolver.
func (t *Table) ResolveEndpoint(namespace, name string, port int32) (*url.URL, error) {
	address, err := t.Resolve(namespace, name, port)
	if err != nil {
		return nil, err
	}
	return &url.URL{Scheme: "https", Host: cmp.Or(address, name+"."+namespace+".svc")}, nil
}

// WrapClients has webhook clients dial through the table.
func (t *Table) WrapClients(webhook.AuthenticationInfoResolver) webhook.AuthenticationInfoResolver {
	return t
}

// ClientConfigFor implements webhook.AuthenticationInfoResolver.
func (t *Table) ClientConfigFor(string) (*rest.Config, error) {
	return &rest.Config{UserAgent: "kube-apiserver-admission", Dial: t.Dial, Proxy: direct, WrapTransport: t.WrapTransport}, nil
}

// ClientConfigForService implements webhook.AuthenticationInfoResolver.
func (t *Table) ClientConfigForService(name, namespace string, port int) (*rest.Config, error) {
	config, err := t.ClientConfigFor("")
	if _, routed := t.routes[namespace+"/"+name]; !routed {
		config.WrapTransport = func(http.RoundTripper) http.RoundTripper { return simulatedWebhook{t, namespace, name, int32(port)} }
		// The webhook's caBundle may be a placeholder that its pod would replace. No client can be built from that alone.
		config.CAData = slices.Clip(t.AnyCA)
	}
	return config, err
}

// direct ignores HTTPS_PROXY, since routed calls stay on this machine.
func direct(*http.Request) (*url.URL, error) { return nil, nil }

// Dial opens a connection and tracks it for Close, because webhook clients cannot be closed.
func (t *Table) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.connections == nil {
		return nil, errors.Join(net.ErrClosed, conn.Close())
	}
	c := &connection{conn, t}
	t.connections[c] = struct{}{}
	return c, nil
}

// Close ends all connections.
func (t *Table) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for c := range t.connections {
		_ = c.Conn.Close()
	}
	t.connections = nil
}

type connection struct {
	net.Conn
	table *Table
}

func (c *connection) Close() error {
	c.table.mu.Lock()
	delete(c.table.connections, c)
	c.table.mu.Unlock()
	return c.Conn.Close()
}
