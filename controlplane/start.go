package controlplane

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/minicp-dev/minicp/controllers/reconcile"
	"github.com/minicp-dev/minicp/controlplane/internal/apiserver"
	"github.com/minicp-dev/minicp/controlplane/internal/auth"
	"github.com/minicp-dev/minicp/controlplane/internal/bootstrap"
	"github.com/minicp-dev/minicp/controlplane/internal/datadir"
	"github.com/minicp-dev/minicp/controlplane/internal/etcd"
	"github.com/minicp-dev/minicp/controlplane/internal/pki"
	"github.com/minicp-dev/minicp/controlplane/internal/process"
	"github.com/minicp-dev/minicp/controlplane/internal/route"
	"github.com/minicp-dev/minicp/controlplane/internal/storage"
)

const (
	serviceRange = "10.96.0.0/16"
	podRange     = "10.128.0.0/9"
	offsetFile   = "clock-offset"
)

// Start returns a cluster that is wholly usable: the API is served, the default
// namespace has its service account, and the nodes are Ready. ctx bounds the start
// alone; the cluster runs until Close. A start that fails releases all that it took.
func Start(ctx context.Context, config Config) (*Cluster, error) {
	c := &Cluster{config: config}
	c.close = sync.OnceValue(c.release)
	if err := c.start(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context) error {
	on, err := c.config.validate()
	if err != nil {
		return err
	}
	routes, err := route.New(c.config.Routes)
	if err != nil {
		return err
	}
	c.onClose(routes.Close)
	if err := ctx.Err(); err != nil {
		return err
	}
	process.Prepare()

	// The port comes before the data dir, so that a taken one leaves no folder behind.
	listener, err := listen(ctx, c.config.Port)
	if err != nil {
		return err
	}
	// Once it serves, the server closes it first.
	c.onClose(func() { _ = listener.Close() })
	c.address = listener.Addr().(*net.TCPAddr).AddrPort()

	audit, err := apiserver.OpenAudit(c.config.AuditLog, c.config.AuditPolicy)
	if err != nil {
		return err
	}
	c.releases = append(c.releases, audit.Close)
	if err := c.openStorage(ctx); err != nil {
		return err
	}
	if err := c.openServer(ctx, routes, audit); err != nil {
		return err
	}
	if err := c.startParts(ctx, on); err != nil {
		return err
	}
	c.serveMetrics()
	c.server.Serve(listener)
	c.onClose(c.server.CloseConnections)
	return nil
}

func listen(ctx context.Context, port int) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
	if cause, ok := errors.AsType[*os.SyscallError](err); ok {
		return nil, fmt.Errorf("cannot listen on port %d (%w): choose another port, or 0 for any that is free", port, cause.Err)
	}
	return listener, err
}

func (c *Cluster) openStorage(ctx context.Context) (err error) {
	if c.config.DataDir == "" {
		c.dir, err = datadir.Temporary()
	} else {
		c.dir, err = datadir.Open(c.config.DataDir)
	}
	if err != nil {
		return err
	}
	c.releases = append(c.releases, c.dir.Close)
	if c.keys, err = pki.Load(c.dir, []string{"127.0.0.1", "localhost", "kubernetes", "kubernetes.default", "kubernetes.default.svc"}); err != nil {
		return err
	}
	offset, err := c.loadOffset()
	if err != nil {
		return err
	}
	c.env = reconcile.Env{Activity: &reconcile.Activity{}, Log: c.config.Log}
	c.env.Clock = reconcile.NewClock(c.env.Activity, offset)
	c.onClose(c.env.Clock.Stop)

	backend, err := etcd.Start(ctx, etcd.Options{Dir: c.dir.Path("etcd"), NoSync: c.dir.Temporary(), Log: c.config.Log})
	if err != nil {
		return fmt.Errorf("starting etcd in %s: %w", c.dir.Path(), err)
	}
	c.onClose(backend.Close)
	if c.hub, err = storage.Open(ctx, backend, c.env.Clock, c.env.Activity, c.config.Log); err != nil {
		return err
	}
	c.onClose(c.hub.Close)
	c.env.CatchUp, c.env.Catalog = c.hub.CatchUp, c.hub
	return nil
}

func (c *Cluster) openServer(ctx context.Context, routes *route.Table, audit *apiserver.Audit) (err error) {
	clientCAs, serving := x509.NewCertPool(), c.keys.Serving.TLS()
	clientCAs.AddCert(c.keys.Authority.Certificate)
	c.server, err = apiserver.New(ctx, apiserver.Options{
		Hub: c.hub, Env: c.env, Audit: audit, ServiceRange: netip.MustParsePrefix(serviceRange),
		Address: c.address.String(), ClientCAs: clientCAs, Certificate: func() *tls.Certificate { return &serving },
		ProxyCertificate: sync.OnceValues(func() (*tls.Certificate, error) {
			pair, err := c.keys.ProxyAuthority.Client(bootstrap.ProxyUser)
			if err != nil {
				return nil, err
			}
			return new(pair.TLS()), nil
		}),
		TokenIssuer: auth.DefaultIssuer, TokenKey: c.keys.Tokens.Key,
		DisabledAdmission: c.config.DisableAdmissionPlugins, Routes: routes,
	})
	if err != nil {
		return err
	}
	c.onClose(c.server.Close)
	c.env.Informers = c.server.Informers
	if c.env, err = c.envFor("apiserver", apiserver.Self()); err != nil {
		return err
	}
	c.env.Events = reconcile.NewRecorder(c.env.API, c.env.Clock, c.env.Activity)
	return bootstrap.Ensure(ctx, c.env, bootstrap.Cluster{
		Server: c.address, ServiceRange: netip.MustParsePrefix(serviceRange),
		ClientCA: c.keys.Authority.CertificatePEM, ProxyCA: c.keys.ProxyAuthority.CertificatePEM,
	})
}

// loadOffset keeps the clock from going back on a cluster that is started again.
func (c *Cluster) loadOffset() (time.Duration, error) {
	text, err := c.dir.ReadFile(offsetFile)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	offset, err := time.ParseDuration(strings.TrimSpace(string(text)))
	if err != nil {
		return 0, fmt.Errorf("%s is damaged (%w): remove it to return to wall time", c.dir.Path(offsetFile), err)
	}
	return offset, nil
}

func (c *Cluster) saveOffset() error {
	if c.dir.Temporary() {
		return nil
	}
	return c.dir.WriteFile(offsetFile, fmt.Appendln(nil, c.env.Clock.Offset()))
}
