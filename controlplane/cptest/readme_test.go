package cptest_test

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
		pods, err := cp.Client().CoreV1().Pods("default").List(t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName=node-0"})
		if err != nil || len(pods.Items) != 1 || pods.Items[0].DeletionTimestamp == nil {
			t.Fatalf("node-0's pod is not terminating: %v", err)
		}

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
