package cptest_test

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/cptest"
)

func TestWebLeavesDeadNode(t *testing.T) {
	t.Parallel()
	cptest.Bubble(t, controlplane.Config{Nodes: 3}, func(t *testing.T, cp *cptest.Cluster) {
		// Start your controller here, with cp.RESTConfig(). It shares the cluster's clock.
		cp.Apply("testdata/web.yaml")  // three replicas, one on each node
		cp.WaitReady("deployment/web") // fails early, with the cause, if it never can be

		cp.Node("node-0").Stop()
		cp.Advance(10 * time.Minute) // takes milliseconds
		cp.WaitReady("deployment/web")

		mark := cp.Mark()
		cp.Advance(time.Hour)
		cp.AssertNoWrites(cptest.Filter{Object: "deployment/web", Owned: true, Since: mark})
	})
}

func TestManualShowsTheTestAbove(t *testing.T) {
	read := func(path string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return strings.ReplaceAll(string(text), "\r\n", "\n")
	}
	goBlock := regexp.MustCompile("(?s)```go\n(.*?)```")
	for _, page := range []string{"../../README.md", "../../docs/testing.md"} {
		if first := goBlock.FindStringSubmatch(read(page)); first == nil || !strings.Contains(read("readme_test.go"), first[1]) {
			t.Errorf("the first Go example in %s differs from TestWebLeavesDeadNode", page)
		}
	}
}
