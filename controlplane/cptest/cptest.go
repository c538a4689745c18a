// Package cptest gives a test a Kubernetes cluster of its own, in the test's
// process. Its methods fail the test instead of returning errors, so call them
// from the test's goroutine.
//
// Objects are named as kubectl names them, such as "deployment/web", and are
// looked for in the default namespace unless In says otherwise.
package cptest

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/internal/harness"
)

const (
	// operationTimeout bounds calls that only a broken cluster would not finish, so that
	// a stuck test fails with the call's name before go test times out.
	operationTimeout = 2 * time.Minute
	defaultTimeout   = 30 * time.Second
)

// Cluster is a cluster that lasts as long as its test.
type Cluster struct {
	*running
	t         testing.TB
	namespace string
	timeout   time.Duration
	grace     time.Duration
}

// running is the state shared by a Cluster and its copies from In, Within, WithGrace and For.
type running struct {
	cluster *controlplane.Cluster
	// current is cluster, for other goroutines than the test's.
	current atomic.Pointer[controlplane.Cluster]
	client  kubernetes.Interface
	dynamic dynamic.Interface
	// observer is the identity that waits use, so that faults injected for "admin" do not affect them.
	observer *rest.Config

	// bubble is nil outside a bubble.
	bubble *bubble
	// template is what the cluster was started from, if anything.
	template *Template
	webhooks *Webhooks // the latest

	log       *logTail
	behaviors atomic.Int64 // how many Behave has made
}

// Start starts a cluster, and closes it when the test ends. It is safe under t.Parallel.
func Start(t testing.TB, config controlplane.Config) *Cluster {
	t.Helper()
	return start(t, config, harness.Options{}, &running{})
}

func start(t testing.TB, config controlplane.Config, options harness.Options, state *running) *Cluster {
	t.Helper()
	state.log = &logTail{}
	c := &Cluster{running: state, t: t, namespace: metav1.NamespaceDefault, timeout: defaultTimeout}
	if options.Store != nil && (config.DataDir != "" || len(config.Etcd.Servers) > 0) {
		t.Fatal("a cluster in a bubble or from a template keeps its objects in memory: leave DataDir and Etcd out of its Config")
	}
	if state.bubble != nil && config.NoHistory {
		t.Fatal("a bubble needs the history to tell when controllers are idle: leave NoHistory out of its Config")
	}
	dial := new(net.Dialer).DialContext
	if c.bubble != nil {
		options.Bubble, options.Observe, dial = &c.bubble.network, c.bubble.observe, c.bubble.network.Dial
	}
	if options.Dial = dial; c.template != nil {
		options.Dial = c.template.redirectWebhooks(c, dial)
	}
	if config.Log.IsZero() {
		config.Log = funcr.New(c.log.keep, funcr.Options{})
	}
	c.must("starting the cluster", func(ctx context.Context) (err error) {
		if c.cluster, err = controlplane.Start(harness.NewContext(ctx, options), config); err != nil {
			return err
		}
		c.current.Store(c.cluster)
		t.Cleanup(c.close)
		if c.observer, err = c.cluster.UserConfig("cptest", "system:masters"); err != nil {
			return err
		}
		if c.dynamic, err = dynamic.NewForConfig(c.RESTConfig()); err != nil {
			return err
		}
		c.client, err = kubernetes.NewForConfig(c.RESTConfig())
		return err
	})
	return c
}

// Quiet discards what Kubernetes' libraries log. They log to klog, which belongs
// to the whole process: call Quiet from TestMain, before any test runs.
func Quiet() { klog.SetLoggerWithOptions(logr.Discard(), klog.ContextualLogger(true)) }

func (c *Cluster) close() {
	if c.t.Failed() {
		c.saveHistory()
	}
	if err := c.cluster.Close(); err != nil {
		c.t.Errorf("closing the cluster: %v", err)
	}
	if lines := c.log.String(); c.t.Failed() && lines != "" {
		c.t.Logf("the cluster's last log lines:\n%s", lines)
	}
}

func (c *Cluster) must(doing string, do func(context.Context) error) {
	c.t.Helper()
	// Not the test's context, which has ended by the time that its cleanups run.
	ctx, cancel := context.WithTimeout(context.Background(), operationTimeout)
	defer cancel()
	if err := do(ctx); err != nil {
		c.t.Fatalf("%s: %v", doing, err)
	}
}

// In returns the same cluster, looking for objects in another namespace.
func (c *Cluster) In(namespace string) *Cluster {
	view := *c
	view.namespace = namespace
	return &view
}

// Within returns the same cluster, with waits that give up after d instead of 30 seconds.
func (c *Cluster) Within(d time.Duration) *Cluster {
	view := *c
	view.timeout = d
	return &view
}

// WithGrace returns the same cluster, with a WaitReady that tolerates a blocker for
// d instead of about a second: the test's own controller may be about to remove it.
func (c *Cluster) WithGrace(d time.Duration) *Cluster {
	view := *c
	view.grace = d
	return &view
}

// For returns the same cluster, with failures that go to a subtest.
func (c *Cluster) For(t testing.TB) *Cluster {
	view := *c
	view.t = t
	return &view
}

// RESTConfig returns a new client configuration for the cluster's administrator.
func (c *Cluster) RESTConfig() *rest.Config { return c.cluster.RESTConfig() }

// Client returns the administrator's client.
func (c *Cluster) Client() kubernetes.Interface { return c.client }

// Apply applies the manifests in files and directories, CRDs and namespaces first.
// When it returns, the CRDs are served.
func (c *Cluster) Apply(paths ...string) {
	c.t.Helper()
	c.must("applying", func(ctx context.Context) error { return c.cluster.Apply(ctx, paths...) })
}

// ApplyYAML is Apply for manifests written in the test.
func (c *Cluster) ApplyYAML(manifests string) {
	c.t.Helper()
	c.must("applying", func(ctx context.Context) error { return c.cluster.ApplyYAML(ctx, manifests) })
}

// Advance moves the cluster's clock forward, and settles. In a bubble that is the clock of the test's own controllers too.
func (c *Cluster) Advance(d time.Duration) {
	c.t.Helper()
	if c.bubble != nil && d >= 0 {
		c.pass(d)
		return
	}
	c.must("advancing the clock", func(ctx context.Context) error { return c.cluster.Advance(ctx, d) })
}

// Now is the cluster's time.
func (c *Cluster) Now() time.Time { return c.cluster.Now() }

// Restart stops the whole cluster and starts it again on the same data and
// address. Clients keep working, but their watches end.
func (c *Cluster) Restart() {
	c.t.Helper()
	c.must("restarting the cluster", func(ctx context.Context) error {
		next, err := c.cluster.Restart(ctx)
		if err != nil {
			return err
		}
		c.cluster = next
		c.current.Store(next)
		// The client may not have noticed yet that its connection is gone. It retries a read, but no write.
		return c.client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	})
}

// Inject makes the API server fail some requests, until the fault is removed or used up.
func (c *Cluster) Inject(fault controlplane.Fault) (injection controlplane.Injection) {
	c.t.Helper()
	c.must("injecting", func(ctx context.Context) (err error) {
		injection, err = c.cluster.Inject(fault)
		if err == nil && c.bubble != nil {
			// This resumes the heartbeats, which the fault may be meant for.
			err = c.cluster.Advance(ctx, 0)
		}
		return err
	})
	return injection
}
