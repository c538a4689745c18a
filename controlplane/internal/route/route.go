// Package route decides where the API server's calls to a Service go: to a process on the user's machine, to a program in a
// pod, to a simulated answer, or nowhere.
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
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apiserver/pkg/util/webhook"
	"k8s.io/client-go/rest"

	"github.com/minicp-dev/minicp/controlplane/internal/pki"
	"github.com/minicp-dev/minicp/internal/podnet"
)

// Table maps NAMESPACE/SERVICE to HOST:PORT, and owns the connections to webhooks.
type Table struct {
	// WrapTransport, if set, wraps the transport of each admission webhook's client.
	WrapTransport func(http.RoundTripper) http.RoundTripper
	// Dialer opens connections.
	Dialer func(ctx context.Context, network, address string) (net.Conn, error)
	// OnChange, if set, is called when a Service may have another backend.
	OnChange func()
	// Network is nil until the cluster has its pods.
	Network *podnet.Network

	routes  atomic.Pointer[map[string]Route]
	lenient *leniency // nil in a strict cluster

	mu          sync.Mutex
	connections map[*connection]struct{} // nil once closed
}

// Route is where one Service's calls go.
type Route struct {
	// Meta is that of the route as an API object.
	Meta    metav1.ObjectMeta
	Address string
}

// IsService reports whether text is NAMESPACE/NAME.
func IsService(text string) bool {
	namespace, name, _ := strings.Cut(text, "/")
	return validation.IsDNS1123Label(namespace) == nil && validation.IsDNS1123Label(name) == nil
}

// IsAddress reports whether text is HOST:PORT.
func IsAddress(text string) bool {
	host, port, err := net.SplitHostPort(text)
	number, _ := strconv.Atoi(port)
	return err == nil && host != "" && validation.IsValidPortNum(number) == nil
}

// New checks the routes, which it names NAME.NAMESPACE.
func New(routes map[string]string) (*Table, error) {
	t := &Table{Dialer: new(net.Dialer).DialContext, connections: map[*connection]struct{}{}}
	t.routes.Store(&map[string]Route{})
	for _, service := range slices.Sorted(maps.Keys(routes)) {
		if !IsService(service) || !IsAddress(routes[service]) {
			return nil, fmt.Errorf("bad route %q: write NAMESPACE/SERVICE=HOST:PORT, such as system/webhook=127.0.0.1:9443", service+"="+routes[service])
		}
		namespace, name, _ := strings.Cut(service, "/")
		t.Add(service, Route{metav1.ObjectMeta{Name: name + "." + namespace}, routes[service]})
	}
	return t, nil
}

// All returns the routes by Service. Do not change the result.
func (t *Table) All() map[string]Route { return *t.routes.Load() }

// Add sets a Service's route.
func (t *Table) Add(service string, route Route) {
	t.edit(func(routes map[string]Route) { routes[service] = route })
}

// Remove deletes a Service's route.
func (t *Table) Remove(service string) {
	t.edit(func(routes map[string]Route) { delete(routes, service) })
}

func (t *Table) edit(change func(map[string]Route)) {
	t.mu.Lock()
	routes := maps.Clone(t.All())
	change(routes)
	t.routes.Store(&routes)
	t.mu.Unlock()
	t.Changed()
}

// Changed says that a Service may have another backend.
func (t *Table) Changed() {
	if t.OnChange != nil {
		t.OnChange()
	}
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
	config.Wrap(func(routed http.RoundTripper) http.RoundTripper {
		return serviceTransport{t, namespace, name, int32(port), routed}
	})
	if _, routed := t.All()[namespace+"/"+name]; !routed && err == nil {
		// The webhook's caBundle may be a placeholder that its pod would replace. No client can be built from that alone.
		config.CAData, err = unusableCA()
	}
	return config, err
}

// unusableCA returns a valid certificate whose key has been discarded, so trusting it admits nobody.
var unusableCA = sync.OnceValues(func() ([]byte, error) {
	authority, err := pki.NewAuthority("minicp-unused")
	if err != nil {
		return nil, err
	}
	return slices.Clip(authority.CertificatePEM), nil
})

// direct ignores HTTPS_PROXY, since routed calls stay on this machine.
func direct(*http.Request) (*url.URL, error) { return nil, nil }

// Dial opens a connection and tracks it for Close, because webhook clients cannot be closed.
func (t *Table) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	dial := t.Dialer
	if host, port, _ := net.SplitHostPort(address); strings.HasSuffix(host, podSuffix) {
		dial, address = t.Network.Outside("").Dial, net.JoinHostPort(strings.TrimSuffix(host, podSuffix), port)
	}
	conn, err := dial(ctx, network, address)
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
