package operator

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/minicp-dev/minicp/controlplane/cptest"
	"github.com/minicp-dev/minicp/kubeletsim/program"
)

// member stands in for the database's image. After a request for /corrupt it steps down, and fails its probe.
func member(ctx context.Context, c *program.Container) error {
	var primary, corrupt atomic.Bool
	c.HandleExec("db", func(context.Context, *program.Process) error {
		if corrupt.Load() {
			return errors.New("the data is corrupt")
		}
		return nil
	})
	mux := http.NewServeMux()
	mux.HandleFunc("POST /promote", func(http.ResponseWriter, *http.Request) { primary.Store(true) })
	mux.HandleFunc("/corrupt", func(http.ResponseWriter, *http.Request) { corrupt.Store(true) })
	mux.HandleFunc("/primary", func(w http.ResponseWriter, _ *http.Request) {
		if !primary.Load() || corrupt.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	return c.Serve(ctx, fmt.Sprint(":", adminPort), mux)
}

func TestAnotherMemberTakesOver(t *testing.T) {
	t.Parallel()
	template.Bubble(t, func(t *testing.T, cp *cptest.Cluster) {
		cp.Run("example.com/db", member)
		startOperator(t, cp, managerOptions(), func(manager ctrl.Manager) error { return SetupFailover(manager, cp.HTTPClient()) })
		ask := func(name, path string) bool {
			pod := cptest.Await(cp, "pod/"+name, func(*corev1.Pod) bool { return true })
			response, err := cp.HTTPClient().Get(fmt.Sprintf("http://%s:%d%s", pod.Status.PodIP, adminPort, path))
			must(t, err)
			must(t, response.Body.Close())
			return response.StatusCode == http.StatusOK
		}
		expectPrimary := func(want string) {
			t.Helper()
			cptest.Await(cp, "database/orders", func(db *Database) bool { return db.Status.Primary == want })
			cp.Settle()
			for _, name := range []string{"orders-0", "orders-1", "orders-2"} {
				if is := ask(name, "/primary"); is != (name == want) {
					t.Errorf("%s should be the primary, but %s says %t", want, name, is)
				}
			}
		}
		must(t, adminOf(t, cp).Create(t.Context(), database(3, 0)))
		cp.WaitReady("database/orders")
		expectPrimary("orders-0")

		ask("orders-0", "/corrupt")
		cp.Advance(time.Minute)
		expectPrimary("orders-1")
	})
}
