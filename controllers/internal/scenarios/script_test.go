package scenarios

import (
	"context"
	"flag"
	"path/filepath"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/minicp-dev/minicp/controlplane"
)

var (
	kubeconfig = flag.String("cluster", "", "kubeconfig of a throwaway cluster with nodes node-0 to node-2, to run the scripts on in place of minicp")
	patience   = flag.Duration("patience", 2*time.Minute, "how long one command of a script may take")
)

// session is one script's cluster and namespace.
type session struct {
	// own is nil when the scripts run on another cluster.
	own       *controlplane.Cluster
	typed     kubernetes.Interface
	dynamic   dynamic.Interface
	namespace string
}

type sessionKey struct{}

func TestScripts(t *testing.T) {
	t.Parallel()
	runScripts(t, false)
}

// An audit log moves the built-in components' writes from the direct path to HTTP, which must change nothing.
func TestAuditedScripts(t *testing.T) {
	if *kubeconfig != "" || testing.Short() {
		t.Skip("this repeats TestScripts on minicp's other write path")
	}
	t.Parallel()
	runScripts(t, true)
}

func runScripts(t *testing.T, audit bool) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			var config controlplane.Config
			if audit {
				config.AuditLog = filepath.Join(env.WorkDir, "audit.log")
			}
			return setUp(env, config)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"apply": command((*script).apply), "patch": command((*script).patch), "delete": command((*script).delete),
			"bind": command((*script).bind), "evict": command((*script).evict), "own": command((*script).adopt), "undo": command((*script).undo),
			"await": command((*script).await), "check": command((*script).check), "event": command((*script).event),
			"read": command((*script).read), "advance": command((*script).advance), "node": command((*script).node),
		},
		Condition: func(name string) (bool, error) { return name == "minicp" && *kubeconfig == "", nil },
	})
}

func setUp(env *testscript.Env, own controlplane.Config) (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), *patience)
	defer cancel()
	s := &session{namespace: "script-" + rand.String(6)}
	var config *rest.Config
	if *kubeconfig != "" {
		config, err = clientcmd.BuildConfigFromFlags("", *kubeconfig)
	} else if s.own, err = controlplane.Start(ctx, own); err == nil {
		config = s.own.RESTConfig()
		env.Defer(func() { _ = s.own.Close() })
	}
	if err != nil {
		return err
	}
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	s.typed, s.dynamic = kubernetes.NewForConfigOrDie(config), dynamic.NewForConfigOrDie(config)
	env.Values[sessionKey{}] = s
	env.Setenv("NS", s.namespace)

	namespaces := s.typed.CoreV1().Namespaces()
	if _, err = namespaces.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}}, metav1.CreateOptions{}); err != nil {
		return err
	}
	if s.own == nil {
		env.Defer(func() { _ = namespaces.Delete(context.Background(), s.namespace, metav1.DeleteOptions{}) })
	}
	accounts := target{resource: s.dynamic.Resource(corev1.SchemeGroupVersion.WithResource("serviceaccounts")).Namespace(s.namespace), name: "default"}
	_, err = accounts.await(ctx, "{.metadata.name}", func(lines []string) bool { return len(lines) == 1 })
	return err
}

// script is one command at work.
type script struct {
	*session
	ts  *testscript.TestScript
	ctx context.Context
}

// command adapts a method. After "!" it must fail, and its error is the stderr.
func command(run func(*script, []string) error) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		ctx, cancel := context.WithTimeout(context.Background(), *patience)
		defer cancel()
		switch err := run(&script{ts.Value(sessionKey{}).(*session), ts, ctx}, args); {
		case !negated:
			ts.Check(err)
		case err == nil:
			ts.Fatalf("unexpected success")
		default:
			_, _ = ts.Stderr().Write([]byte(err.Error() + "\n"))
		}
	}
}
