package operator

import (
	"context"
	"errors"
	"net/http"
	"os"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/cptest"
)

const operatorUser = "system:serviceaccount:operator:operator"

func TestMain(m *testing.M) {
	cptest.Quiet()
	ctrl.SetLogger(logr.Discard())
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// template has the CRD, the RBAC rules and the webhook configuration. They are installed once, for all tests.
var template = cptest.NewTemplate(controlplane.Config{Nodes: 3}, func(cp *cptest.Cluster) { cp.Webhooks("config") })

var scheme = func() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(errors.Join(clientgoscheme.AddToScheme(scheme), AddToScheme(scheme)))
	return scheme
}()

// handlersOnly keeps controller-runtime's webhook server from opening a port of its own.
type handlersOnly struct{ webhook.Server }

func (handlersOnly) Start(context.Context) error { return nil }

// managerOptions opens no socket, as a bubble requires.
func managerOptions() ctrl.Options {
	return ctrl.Options{Scheme: scheme, Metrics: metricsserver.Options{BindAddress: "0"}, Controller: config.Controller{SkipNameValidation: new(true)}}
}

func adminOf(t *testing.T, cp *cptest.Cluster) client.Client {
	admin, err := client.New(cp.RESTConfig(), client.Options{Scheme: scheme})
	must(t, err)
	return admin
}

// startOperator runs the operator under its own RBAC until the test ends.
func startOperator(t *testing.T, cp *cptest.Cluster, options ctrl.Options, more ...func(ctrl.Manager) error) {
	mux := http.NewServeMux()
	options.WebhookServer = handlersOnly{webhook.NewServer(webhook.Options{WebhookMux: mux})}
	manager, err := ctrl.NewManager(cp.ServiceAccount("operator", "operator"), options)
	must(t, err)
	for _, setup := range append(more, Setup) {
		must(t, setup(manager))
	}
	cp.Webhooks().Serve(mux)

	stopped := make(chan error)
	go func() { stopped <- manager.Start(t.Context()) }()
	t.Cleanup(func() { must(t, <-stopped) })
}

// withOperator runs a test in a bubble with a cluster of its own and the operator.
func withOperator(t *testing.T, test func(t *testing.T, cp *cptest.Cluster, admin client.Client)) {
	t.Parallel()
	template.Bubble(t, func(t *testing.T, cp *cptest.Cluster) {
		startOperator(t, cp, managerOptions())
		test(t, cp, adminOf(t, cp))
	})
}
