package cptest

import (
	"context"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/internal/etcd"
	"github.com/minicp-dev/minicp/controlplane/internal/harness"
)

// Template is a cluster that is set up once, and copied for each test. It is safe under t.Parallel.
type Template struct {
	config  controlplane.Config
	prepare func(*Cluster)

	once  sync.Once
	store *etcd.Store // nil if preparing failed
	state harness.State
	// webhooks has the certificate that the prepared webhook configurations trust, and the address that they name.
	webhooks *Webhooks
}

// NewTemplate returns a template, usually for a package-level variable. prepare installs CRDs, webhooks
// and fixtures. It runs once, in the first test that uses the template.
func NewTemplate(config controlplane.Config, prepare func(cp *Cluster)) *Template {
	return &Template{config: config, prepare: prepare}
}

func (p *Template) ensurePrepared(t testing.TB) {
	t.Helper()
	p.once.Do(func() {
		store := etcd.NewStore()
		cp := start(t, p.config, harness.Options{Store: store, SaveTo: &p.state}, &running{})
		p.prepare(cp)
		cp.Settle()
		cp.must("closing the template's cluster", func(context.Context) error { return cp.cluster.Close() })
		p.store, p.webhooks = store.Clone(), cp.webhooks
	})
	if p.store == nil {
		t.Fatal("the template could not be prepared: see the first test that used it")
	}
}

// Start is the package's Start, for a cluster that begins as a copy of the template.
func (p *Template) Start(t testing.TB) *Cluster {
	t.Helper()
	p.ensurePrepared(t)
	return p.copy(t, nil)
}

// Bubble is the package's Bubble, for a cluster that begins as a copy of the template.
func (p *Template) Bubble(t *testing.T, test func(t *testing.T, cp *Cluster)) {
	t.Helper()
	p.ensurePrepared(t)
	inBubble(t, func(t *testing.T, b *bubble) *Cluster { return p.copy(t, b) }, test)
}

func (p *Template) copy(t testing.TB, b *bubble) *Cluster {
	t.Helper()
	state := p.state
	if b != nil {
		// In a bubble the cluster has no clock of its own, so the bubble's catches up with the template's.
		time.Sleep(state.Offset)
		state.Offset = 0
	}
	return start(t, p.config, harness.Options{Store: p.store.Clone(), From: &state}, &running{bubble: b, template: p})
}

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// redirectWebhooks opens a listener for the copy's webhooks, and sends it the calls that are addressed to the template's.
func (p *Template) redirectWebhooks(c *Cluster, dial dialFunc) dialFunc {
	c.t.Helper()
	if p.webhooks == nil {
		return dial
	}
	own := &Webhooks{c: c, certificatePEM: p.webhooks.certificatePEM, keyPEM: p.webhooks.keyPEM}
	c.must("setting up webhooks", own.listen)
	c.webhooks = own
	from, to := p.webhooks.Listener.Addr().String(), own.Listener.Addr().String()
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		if address == from {
			address = to
		}
		return dial(ctx, network, address)
	}
}
