package operator

import (
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/minicp-dev/minicp/controlplane/cptest"
)

// A bubble needs a *testing.T, so this test doubles as the benchmark: go test -run Day -count 10 -v.
func TestADayWithElevenPods(t *testing.T) {
	withOperator(t, func(t *testing.T, cp *cptest.Cluster, admin client.Client) {
		must(t, admin.Create(t.Context(), database(11, 0)))
		cp.WaitReady("database/orders")
		cp.Advance(24 * time.Hour)
		if version := keyVersion(cp); version != 24 {
			t.Errorf("the key has version %d, want 24", version)
		}
	})
}
