package cli

import (
	"bytes"
	"os/exec"
	"path/filepath"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/kubeletsim"
)

func TestASnapshotUnderLoadHoldsAllEarlierWritesAndTheProbeState(t *testing.T) {
	t.Parallel()
	from, to := t.TempDir(), t.TempDir()
	snapshot := func(verb, dir string) {
		if messages, err := exec.Command("minicp", "snapshot", verb, filepath.Join(from, "snapshot"), "--data-dir", filepath.Join(dir, "data")).CombinedOutput(); err != nil {
			t.Errorf("%s: %v: %s", verb, err, messages)
		}
	}
	p := launch(t, from, "-f", "testdata/soak.yaml")
	client, earlier := p.ready(), &ledger{services: map[string]string{}}
	probed := converged(t, client, "web", 3)
	pod := must(client.CoreV1().Pods("default").Get(t.Context(), "probed-ready", metav1.GetOptions{}))(t)
	earlier.write(t, client, 1, func() {})
	(&ledger{services: map[string]string{}}).write(t, client, 1, func() { snapshot("save", from) })
	p.kill()

	snapshot("restore", to)
	if state := must(kubeletsim.ReadProbeState(filepath.Join(to, "data", "probes.db")))(t); !bytes.Contains(state, []byte(pod.UID)) {
		t.Errorf("the probe state lacks pod %s: %s", pod.UID, state)
	}
	client = launch(t, to).ready()
	earlier.check(t, client)
	if now := converged(t, client, "web", 3); now != probed {
		t.Errorf("the probed pods went from\n%sto\n%s", probed, now)
	}
}
