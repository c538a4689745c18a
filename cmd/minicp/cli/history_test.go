package cli

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/minicp-dev/minicp/cmd/minicp/internal/ui"
	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/cptest"
)

// The test runs itself again, as a test that fails, and then runs the command which that prints.
func TestAFailedTestsHistoryBecomesAPage(t *testing.T) {
	const failVariable = "MINICP_TEST_FAIL"
	if os.Getenv(failVariable) != "" {
		cptest.Start(t, controlplane.Config{}).ApplyYAML(`{apiVersion: v1, kind: ConfigMap, metadata: {name: evidence}}`)
		t.Fatal("failing on purpose")
	}
	t.Parallel()
	dir := t.TempDir()
	failing := exec.Command(must(os.Executable())(t), "-test.run=^"+t.Name()+"$", "-test.artifacts", "-test.outputdir="+dir)
	failing.Env = append(os.Environ(), failVariable+"=1")
	output, err := failing.CombinedOutput()
	printed := regexp.MustCompile(`minicp history --from (.*) --html (\S+)`).FindStringSubmatch(string(output))
	if err == nil || printed == nil || !strings.HasPrefix(printed[1], dir) {
		t.Fatalf("the test ends with %v, and prints:\n%s", err, output)
	}
	render := exec.Command("minicp", "history", "--from", printed[1], "--html", printed[2])
	render.Dir = dir
	if output, err := render.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	_, data, _ := strings.Cut(string(must(os.ReadFile(filepath.Join(dir, printed[2])))(t)), `<script id="history" type="application/json">`)
	var saved ui.SavedHistory
	if err := json.NewDecoder(strings.NewReader(data)).Decode(&saved); err != nil {
		t.Fatal(err)
	}
	if !slices.ContainsFunc(saved.Timeline.Lanes, func(lane *ui.Lane) bool { return lane.Name == "evidence" }) {
		t.Errorf("the page's lanes are %+v", saved.Timeline.Lanes)
	}
}
