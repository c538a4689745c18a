package operator

import (
	"context"
	"net/http"
	"os"
	"testing"

	"github.com/go-logr/logr"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/runtime"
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

// handlersOnly keeps controller-runtime's webhook server from opening a port of its own.
type handlersOnly struct{ webhook.Server }

func (handlersOnly) Start(context.Context) error { return nil }

// start runs the operator under its own RBAC in a new cluster, and returns the administrator's client.
func start(t *testing.T, nameBackup func(*Database, *batchv1.Job)) (*cptest.Cluster, client.Client) {
	t.Parallel()
	cp := cptest.Start(t, controlplane.Config{Nodes: 3})
	hooks, mux := cp.Webhooks("config"), http.NewServeMux()

	scheme := runtime.NewScheme()
	must(t, clientgoscheme.AddToScheme(scheme))
	must(t, AddToScheme(scheme))
	manager, err := ctrl.NewManager(cp.ServiceAccount("operator", "operator"), ctrl.Options{
		Scheme: scheme, Metrics: metricsserver.Options{BindAddress: "0"}, Controller: config.Controller{SkipNameValidation: new(true)},
		WebhookServer: handlersOnly{webhook.NewServer(webhook.Options{WebhookMux: mux})},
	})
	must(t, err)
	must(t, setup(manager, nameBackup))
	hooks.Serve(mux)

	stopped := make(chan error)
	go func() { stopped <- manager.Start(t.Context()) }()
	t.Cleanup(func() { must(t, <-stopped) })
	admin, err := client.New(cp.RESTConfig(), client.Options{Scheme: scheme})
	must(t, err)
	return cp, admin
}
