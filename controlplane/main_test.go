package controlplane

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/minicp-dev/minicp/controlplane/internal/pki"
	"github.com/minicp-dev/minicp/internal/mutation"
)

// TestMain fails the package if any test's cluster leaves a goroutine behind.
func TestMain(m *testing.M) {
	mutation.Detect(true)
	klog.SetLogger(logr.Discard())
	goleak.VerifyTestMain(m,
		// The CRD server sleeps a second before it lets go of a changed definition's storage.
		goleak.IgnoreAnyFunction("k8s.io/apiextensions-apiserver/pkg/apiserver.(*crdHandler).tearDown"),
		goleak.IgnoreAnyFunction("k8s.io/apiextensions-apiserver/pkg/apiserver.(*crdHandler).tearDown.func1"),
		goleak.IgnoreAnyFunction("k8s.io/klog/v2.(*flushDaemon).run.func1"),
	)
}

// testCluster is a cluster with what most tests need of it.
type testCluster struct {
	*Cluster
	kubernetes.Interface
	t       *testing.T
	ctx     context.Context
	dynamic dynamic.Interface
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// got is for calls that only a broken cluster fails.
func got[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

func start(t *testing.T, config Config) *testCluster {
	t.Helper()
	cluster, err := Start(t.Context(), config)
	must(t, err)
	return wrap(t, cluster)
}

func wrap(t *testing.T, cluster *Cluster) *testCluster {
	t.Cleanup(func() { must(t, cluster.Close()) })
	return &testCluster{cluster, got(kubernetes.NewForConfig(cluster.RESTConfig())), t, t.Context(), got(dynamic.NewForConfig(cluster.RESTConfig()))}
}

// given applies manifests, and waits for all that follows from them.
func (c *testCluster) given(manifests string) {
	c.t.Helper()
	must(c.t, c.ApplyYAML(c.ctx, manifests))
	must(c.t, c.Settle(c.ctx))
}

func (c *testCluster) pod(name string) *corev1.Pod {
	return got(c.CoreV1().Pods("default").Get(c.ctx, name, metav1.GetOptions{}))
}

func (c *testCluster) pods() []corev1.Pod {
	return got(c.CoreV1().Pods("default").List(c.ctx, metav1.ListOptions{})).Items
}

func (c *testCluster) raw(path string) ([]byte, error) {
	return c.CoreV1().RESTClient().Get().AbsPath(path).DoRaw(c.ctx)
}

// as returns a client without the administrator's certificate.
func (c *testCluster) as(change func(*rest.Config)) kubernetes.Interface {
	config := rest.AnonymousClientConfig(c.RESTConfig())
	change(config)
	return got(kubernetes.NewForConfig(config))
}

// serveService serves as the Service default/hook. It returns the route to it, and its CA in base64.
func serveService(t *testing.T, handler http.HandlerFunc) (routes map[string]string, ca string) {
	authority := got(pki.NewAuthority("test"))
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{got(authority.Serving("hook.default.svc")).TLS()}, ClientAuth: tls.RequestClientCert}
	server.StartTLS()
	t.Cleanup(server.Close)
	return map[string]string{"default/hook": server.Listener.Addr().String()}, base64.StdEncoding.EncodeToString(authority.CertificatePEM)
}

const web = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 6
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: app, image: nginx}]}
`

const widgets = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: widgets, kind: Widget}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {size: {type: integer, default: 1}}}}}
`
