package controlplane

import (
	"cmp"
	"context"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/minicp-dev/minicp/controlplane/internal/apiserver"
	"github.com/minicp-dev/minicp/controlplane/internal/auth"
	"github.com/minicp-dev/minicp/controlplane/internal/bootstrap"
	"github.com/minicp-dev/minicp/controlplane/internal/emulation"
	"github.com/minicp-dev/minicp/controlplane/internal/faults"
	"github.com/minicp-dev/minicp/controlplane/internal/harness"
	"github.com/minicp-dev/minicp/controlplane/internal/history"
	"github.com/minicp-dev/minicp/controlplane/internal/manifest"
	"github.com/minicp-dev/minicp/controlplane/internal/pki"
	"github.com/minicp-dev/minicp/controlplane/internal/process"
	"github.com/minicp-dev/minicp/controlplane/internal/route"
	"github.com/minicp-dev/minicp/controlplane/internal/storage"
	"github.com/minicp-dev/minicp/controlplane/internal/streams"
	"github.com/minicp-dev/minicp/internal/activity"
	"github.com/minicp-dev/minicp/internal/clock"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/datadir"
	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/health"
	"github.com/minicp-dev/minicp/internal/memnet"
	"github.com/minicp-dev/minicp/internal/metrics"
	"github.com/minicp-dev/minicp/internal/podlimit"
	"github.com/minicp-dev/minicp/internal/podnet"
	"github.com/minicp-dev/minicp/internal/recorder"
	"github.com/minicp-dev/minicp/kubeletsim/containers"
)

const (
	serviceRange = "10.96.0.0/16"
	podRange     = "10.128.0.0/9"
	offsetFile   = "clock-offset"
)

// Start returns a cluster that is ready for use: the API is served, the default
// namespace has its service account, and the nodes are Ready. ctx bounds the start
// alone; the cluster runs until Close. A start that fails releases all that it took.
func Start(ctx context.Context, config Config) (*Cluster, error) {
	c := &Cluster{config: config, harness: harness.From(ctx), faults: &faults.Injector{}, programs: &containers.Programs{}}
	for _, p := range config.Programs {
		if err := c.programs.Add(p.Image, p.Run); err != nil {
			return nil, err
		}
	}
	if !config.NoHistory {
		c.history = history.New()
	}
	return c.open(ctx)
}

func (c *Cluster) open(ctx context.Context) (*Cluster, error) {
	c.close = sync.OnceValue(c.release)
	if left := c.inherited; left != nil {
		c.takeListener(left.listener)
		c.takeDir(left.dir)
	}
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
	gates, warnings, err := c.config.resolveFeatures()
	if err != nil {
		return err
	}
	if c.warnings = warnings; c.harness.Simulation != nil {
		// A twin has no say in the version, and must not fail in a process whose clusters have chosen one.
		gates = *features.Current()
	}
	var initial []manifest.Object
	if c.harness.From == nil {
		if initial, err = c.config.initialObjects(); err != nil {
			return err
		}
		if err := c.prepareImport(ctx, initial); err != nil {
			return err
		}
	}
	routes, err := route.New(c.config.Routes)
	if err != nil {
		return err
	}
	c.onClose(routes.Close)
	if c.routes != nil {
		// This is a restart.
		for service, r := range c.routes.All() {
			routes.Add(service, r)
		}
	}
	if c.routes = routes; c.harness.Dial != nil {
		routes.Dialer = c.harness.Dial
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := emulation.Adopt(gates); err != nil {
		return err
	}
	process.Prepare()
	bootstrap.Preload()

	// The port comes before the data dir, so that a taken one leaves no directory behind.
	if c.listener == nil {
		if err := c.listen(ctx); err != nil {
			return err
		}
	}
	audit, err := apiserver.OpenAudit(c.config.AuditLog, c.config.AuditPolicy)
	if err != nil {
		return err
	}
	c.releases = append(c.releases, audit.Close)
	if err := c.openStorage(ctx); err != nil {
		return err
	}
	if err := c.saveVersion(); err != nil {
		return err
	}
	if err := c.openServer(ctx, routes, audit); err != nil {
		return err
	}
	c.stopUnserved(on)
	if err := c.startComponents(ctx, on); err != nil {
		return err
	}
	c.serveMetrics()
	c.serveMode()
	c.serveSnapshots()
	c.serveHostRuns()
	c.server.Serve(c.listener, c.inCluster)
	c.onClose(c.server.CloseConnections)
	if initial = c.withoutImported(initial); len(initial) > 0 {
		if err := c.Batch(ctx, func() error { return apply(ctx, c.RESTConfig(), initial) }); err != nil {
			return err
		}
	}
	for _, fault := range c.config.Faults {
		c.faults.Add(fault)
	}
	return nil
}

func (c *Cluster) listen(ctx context.Context) error {
	if bubble := c.harness.Bubble; bubble != nil {
		c.takeListener(bubble.Listen(uint16(cmp.Or(c.config.Port, 6443))))
		return nil
	}
	if c.harness.Simulation != nil {
		c.takeListener(new(memnet.Loopback).Listen(6443))
		return nil
	}
	address := net.JoinHostPort(cmp.Or(c.config.BindAddress, "127.0.0.1"), strconv.Itoa(c.config.Port))
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if cause, ok := errors.AsType[*os.SyscallError](err); ok {
		return fmt.Errorf("cannot listen on %s (%w): choose another port or address, or port 0 for any that is free", address, cause.Err)
	} else if err != nil {
		return err
	}
	c.takeListener(listener)
	return nil
}

func (c *Cluster) takeListener(listener net.Listener) {
	// Once it serves, the server closes it first.
	c.onClose(func() { _ = listener.Close() })
	bound := listener.Addr().(*net.TCPAddr).AddrPort()
	host := bound.Addr().Unmap()
	if host.IsUnspecified() {
		host = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	c.listener, c.address = listener, netip.AddrPortFrom(host, bound.Port())
}

func (c *Cluster) takeDir(dir *datadir.Dir) {
	c.dir = dir
	c.releases = append(c.releases, func() error {
		if c.keepsDir {
			return nil
		}
		return dir.Close()
	})
}

func (c *Cluster) openDir() (err error) {
	var dir *datadir.Dir
	switch {
	case c.dir != nil:
		return nil
	case c.config.DataDir == "":
		dir, err = datadir.Temporary()
	default:
		dir, err = datadir.Open(c.config.DataDir)
	}
	if err == nil {
		c.takeDir(dir)
	}
	return err
}

func (c *Cluster) openStorage(ctx context.Context) (err error) {
	if err := c.openDir(); err != nil {
		return err
	}
	if c.harness.From != nil && c.inherited == nil {
		if err := c.adoptState(c.harness.From); err != nil {
			return err
		}
	}
	names := []string{"127.0.0.1", c.address.Addr().String(), "localhost", "kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc." + podnet.Domain,
		netip.MustParsePrefix(serviceRange).Addr().Next().String()}
	if c.keys, err = pki.Load(c.dir, append(slices.Compact(names), c.config.CertificateNames...)); err != nil {
		return err
	}
	offset, err := c.loadOffset()
	if err != nil {
		return err
	}
	c.env = component.Env{
		Activity: &activity.Counter{}, Log: c.config.Log, Health: &health.Monitor{}, Metrics: metrics.NewRegistry(),
		PodLimit: &podlimit.Counter{Max: podlimit.Max(c.config.PodLimit)},
	}
	c.env.Clock = clock.New(c.env.Activity, offset)
	c.onClose(c.env.Clock.Stop)
	if simulation := c.harness.Simulation; simulation != nil {
		c.env.Clock.Detach(simulation.Origin)
	}
	// A seeded cluster fires every timer at its own deadline.
	if c.harness.Bubble != nil && c.config.Seed == 0 {
		c.env.Clock.Lazy()
		c.wake(component.WatchdogSpan)
	}

	backend, err := c.openEtcd(ctx)
	if err != nil {
		return err
	}
	c.backend = backend
	c.onClose(backend.Close)
	if err := c.loadImport(ctx); err != nil {
		return err
	}
	if c.hub, err = storage.Open(ctx, backend, c.env.Clock, c.env.Activity, c.config.Log); err != nil {
		return err
	}
	c.onClose(c.hub.Close)
	c.hub.SkipsRepeatedBookmarks = c.harness.Bubble != nil
	if c.history != nil {
		c.hub.Record, c.env.Cause = c.history.RecordStored, &c.hub.Cause
	}
	c.env.CatchUp, c.env.Catalog = c.hub.CatchUp, c.hub
	return c.useSeed(ctx)
}

func (c *Cluster) openServer(ctx context.Context, routes *route.Table, audit *apiserver.Audit) (err error) {
	given, disabled := c.config.overrides, c.config.DisableAdmissionPlugins
	if c.config.APIOnly {
		disabled = append([]string{"ServiceAccount"}, disabled...)
	}
	clientPEM, clientCAs := slices.Concat(c.keys.Authority.CertificatePEM, given.clientCAs), x509.NewCertPool()
	clientCAs.AppendCertsFromPEM(clientPEM)
	serving := func() *tls.Certificate { return cmp.Or(given.serving, new(c.keys.Serving.Current().TLS())) }
	services := cmp.Or(given.serviceRange, netip.MustParsePrefix(serviceRange))
	observe := c.observe
	if c.harness.Observe == nil {
		observe = nil
	}
	c.server, err = apiserver.New(ctx, apiserver.Options{
		Hub: c.hub, Env: c.env, Audit: audit, ServiceRange: services, Faults: c.faults, AllowAll: given.allowAll || c.harness.Simulation != nil,
		Address: c.address.String(), ClientCAs: clientCAs, Certificate: serving,
		ProxyCertificate: func() (*tls.Certificate, error) {
			pair, err := c.keys.ProxyAuthority.Client(bootstrap.ProxyUser)
			if err != nil {
				return nil, err
			}
			return new(pair.TLS()), nil
		},
		TokenIssuer: cmp.Or(given.issuer, auth.DefaultIssuer), TokenKey: cmp.Or[crypto.Signer](given.tokenKey, c.keys.Tokens.Key),
		RuntimeConfig: c.config.RuntimeConfig, DisabledAdmission: disabled, Routes: routes, Lenient: c.config.Lenient, Checks: c.readyChecks(),
		History: c.history, Observe: observe, Extra: append(c.controlAPI(), streams.Declarations(func() *containers.Runtime { return c.runtime })...),
	})
	if err != nil {
		return err
	}
	c.onClose(c.server.Close)
	if err := c.handleDamaged(ctx); err != nil {
		return err
	}
	c.hub.CompactEarlierRuns(ctx)
	c.env.Informers, c.env.Catalog, c.env.Aggregated = c.server.Informers, c.server.Aggregator.Catalog, c.server.Aggregator.Aggregated
	if c.env, err = c.envFor("apiserver", apiserver.Self()); err != nil {
		return err
	}
	c.env.Events = recorder.New(c.env.API, c.env.Clock, c.env.Activity)
	c.openRuntime()
	if simulation := c.harness.Simulation; simulation != nil {
		c.env.Events.Keep, simulation.Env = simulation.KeepEvent, c.env
	}
	c.system = bootstrap.New(c.env, bootstrap.Cluster{
		Server: c.address, ServiceRange: services, NoRoles: c.harness.Simulation != nil,
		ClientCA: clientPEM, ProxyCA: c.keys.ProxyAuthority.CertificatePEM,
	})
	for _, failure := range c.system.Ensure(ctx) {
		c.warnings = append(c.warnings, failure.Error())
	}
	return ctx.Err()
}

// loadOffset keeps the clock from going back on a cluster that is started again.
func (c *Cluster) loadOffset() (time.Duration, error) {
	if c.inherited != nil {
		return c.inherited.offset, nil
	}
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
