package controlplane

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/minicp-dev/minicp/controlplane/internal/apiserver"
	"github.com/minicp-dev/minicp/controlplane/internal/bootstrap"
	"github.com/minicp-dev/minicp/controlplane/internal/dump"
	"github.com/minicp-dev/minicp/controlplane/internal/etcd"
	"github.com/minicp-dev/minicp/controlplane/internal/faults"
	"github.com/minicp-dev/minicp/controlplane/internal/harness"
	"github.com/minicp-dev/minicp/controlplane/internal/history"
	"github.com/minicp-dev/minicp/controlplane/internal/pki"
	"github.com/minicp-dev/minicp/controlplane/internal/route"
	"github.com/minicp-dev/minicp/controlplane/internal/storage"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/datadir"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/memnet"
	"github.com/minicp-dev/minicp/internal/upgrade"
	"github.com/minicp-dev/minicp/kubeletsim"
	"github.com/minicp-dev/minicp/kubeletsim/containers"
	"github.com/minicp-dev/minicp/scheduler"
)

// Cluster is a running cluster. Its methods are safe for concurrent use.
type Cluster struct {
	config    Config
	address   netip.AddrPort
	listener  net.Listener
	harness   harness.Options
	faults    *faults.Injector
	history   *history.Recorder // nil if switched off
	routes    *route.Table
	inherited *restartState // nil unless this is a restart
	keepsDir  bool          // set by Restart
	dir       *datadir.Dir
	keys      *pki.Cluster
	backend   etcd.Backend
	hub       *storage.Hub
	server    *apiserver.Server
	env       component.Env // the API server's own
	system    *bootstrap.Reconciler
	scheduler *scheduler.Scheduler
	fleet     *kubeletsim.Fleet
	programs  *containers.Programs
	runtime   *containers.Runtime
	// inCluster takes the connections of pods to the API server.
	inCluster *memnet.Listener
	warnings  []string
	imported  *dump.Import // nil unless this start loaded objects

	running   context.Context
	advancing sync.Mutex
	releases  []func() error
	close     func() error
}

// RESTConfig returns a new client configuration for the cluster's administrator,
// without a rate limit.
func (c *Cluster) RESTConfig() *rest.Config {
	admin := c.keys.Admin.Current()
	config := &rest.Config{Host: c.url(), QPS: -1, TLSClientConfig: rest.TLSClientConfig{
		CAData:   slices.Clone(c.keys.Authority.CertificatePEM),
		CertData: slices.Clone(admin.CertificatePEM), KeyData: slices.Clone(admin.KeyPEM),
	}}
	if bubble := c.harness.Bubble; bubble != nil {
		// A Proxy also keeps client-go from putting the transport in its process-wide cache, which would outlive the bubble.
		config.Dial, config.Proxy, config.WrapTransport = bubble.Dial, http.ProxyURL(nil), upgrade.Through(bubble.Dial)
		// client-go pings an HTTP/2 connection every 30 s, which would be a sixth of the cost of a simulated day.
		config.NextProtos = []string{"http/1.1"}
	}
	return config
}

func (c *Cluster) url() string { return "https://" + c.address.String() }

// serverCA is the PEM that clients check the server with.
func (c *Cluster) serverCA() []byte {
	if given := c.config.overrides.servingPEM; given != nil {
		return given
	}
	return c.keys.Authority.CertificatePEM
}

// Kubeconfig returns the same as RESTConfig, as a kubeconfig whose cluster, user
// and current context have the given name.
func (c *Cluster) Kubeconfig(name string) *clientcmdapi.Config {
	return kube.Kubeconfig(name, c.RESTConfig())
}

// Now is the cluster's time: wall time plus all that it has been advanced by.
func (c *Cluster) Now() time.Time { return c.env.Clock.Now() }

// Settle returns once the built-in components have nothing left to do at the present time.
func (c *Cluster) Settle(ctx context.Context) error {
	ctx, cancel := c.whileRunning(ctx)
	defer cancel()
	c.wake(component.WatchdogSpan)
	return c.env.Settle(ctx)
}

// Advance moves the cluster's clock forward, stopping at each deadline on the way
// until the built-in components have acted on it.
func (c *Cluster) Advance(ctx context.Context, d time.Duration) error {
	if d < 0 {
		return fmt.Errorf("cannot advance by %s: the clock only moves forward", d)
	}
	ctx, cancel := c.whileRunning(ctx)
	defer cancel()
	if c.harness.Bubble != nil {
		return c.sleep(ctx, d)
	}
	c.advancing.Lock()
	defer c.advancing.Unlock()
	return errors.Join(c.env.Advance(ctx, d), c.saveOffset())
}

// whileRunning ends a caller's context when the cluster is closed.
func (c *Cluster) whileRunning(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	closed := func() { cancel(errors.New("the cluster has been closed")) }
	unlink := context.AfterFunc(c.running, closed)
	if c.running.Err() != nil {
		closed()
	}
	return ctx, func() {
		unlink()
		cancel(nil)
	}
}

// Warnings lists the problems that did not fail the start, such as a damaged probe checkpoint.
func (c *Cluster) Warnings() []string { return slices.Clone(c.warnings) }

// LogFile is the path of the log file in the cluster's data dir.
func (c *Cluster) LogFile() string { return c.dir.Path(datadir.LogFile) }

// Close stops the cluster at once, open watches included, and releases all that
// it took. It may be called more than once.
func (c *Cluster) Close() error { return c.close() }

// onClose adds a clean-up step. Close runs them in reverse order.
func (c *Cluster) onClose(release func()) {
	c.releases = append(c.releases, func() error {
		release()
		return nil
	})
}

func (c *Cluster) release() (err error) {
	for _, release := range slices.Backward(c.releases) {
		err = errors.Join(err, release())
	}
	return err
}
